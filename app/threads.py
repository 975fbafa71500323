"""A pool of threads for each kind of long work, so that no kind waits behind another.

Starlette's own pool is left to short work, such as a query or a write to a file.
"""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread

P = ParamSpec("P")
T = TypeVar("T")


class Pool:
    """Runs up to `n_threads` calls at a time. The others wait their turn, and hold no thread."""

    def __init__(self, n_threads: int) -> None:
        self._limiter = CapacityLimiter(n_threads)

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        """Return the result of `work(*arguments)` from a thread."""
        return await to_thread.run_sync(work, *arguments, limiter=self._limiter)

    def route(self, function: Callable[P, T]) -> Callable[P, Awaitable[T]]:
        """Decorate a route that blocks, so that it runs in this pool."""

        @wraps(function)
        async def in_thread(*arguments: P.args, **keywords: P.kwargs) -> T:
            return await self.run(partial(function, *arguments, **keywords))

        return in_thread


PREDICTING = Pool(40)
LOADING = Pool(8)  # finds and reads the models that requests name
STORING = Pool(1)  # commits the predictions that have a `row_id`
# These two are small, since each busy thread takes turns at the interpreter with the predictions.
EXPLAINING = Pool(8)
ANALYSING = Pool(4)  # reports, evaluations, drift, outcomes, imports and exports
