"""Compile kernels with Numba, with one set of options for all of them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a serial function of arrays and scalars that releases the GIL.

    Kernels cannot allocate: a buffer is handed to them, or is `on_stack`. That lets us turn
    reference counting off, whose atomic updates make threads fight over the arrays they share.
    """
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))
