"""Compile kernels with Numba, with one set of options for all of them."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a serial function of arrays and scalars that releases the GIL.

    Kernels cannot allocate: a buffer is handed to them, or is `on_stack`. That lets us turn
    reference counting off, whose atomic updates make threads fight over the arrays they share.
    """
    return _compile(function, forceinline=False)


def inlined_kernel(function: F) -> F:
    """Compile a kernel that is copied into its callers, as a call would cost more than its work."""
    return _compile(function, forceinline=True)


def _compile(function: F, forceinline: bool) -> F:
    compiled = partial(
        numba.njit, function, nogil=True, error_model="numpy", forceinline=forceinline, _nrt=False
    )
    try:
        return cast(F, compiled(cache=True))
    except RuntimeError:  # Numba has found no folder that it may write to
        _warn_of_no_cache()
        return cast(F, compiled())


@cache
def _warn_of_no_cache() -> None:
    warnings.warn(
        "No folder for Numba's cache is writable, so the kernels are compiled at every start. "
        "Set NUMBA_CACHE_DIR to a folder that is.",
        stacklevel=1,
    )
