"""Turn the notices of a training or a prediction into Python warnings."""

import warnings
from collections.abc import Iterable
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

from gbdt_core.errors import Notice


class GBDTWarning(UserWarning):
    """What the service would list under `warnings`."""


def warn(notices: Iterable[Notice]) -> None:
    """Issue each notice as a `GBDTWarning`, at the first line on the stack that is not ours."""
    for notice in notices:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        our_modules = list(takewhile(lambda name: name.startswith("gbdt_core."), modules))
        warnings.warn(notice.message, GBDTWarning, stacklevel=len(our_modules) + 1)
