"""A time limit on the wait for the next piece of a request's body."""

import asyncio
import time

from starlette.types import Message, Receive


class StallTimer:
    """Limits all waits of one event loop to the same number of `seconds`, with a single timer.

    `asyncio.timeout` would set a timer for each, which is a twentieth of a one-row prediction.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadlines: dict[asyncio.Task[object], float] = {}  # the earliest comes first
        self._timer: asyncio.TimerHandle | None = None

    async def wait_for(self, receive: Receive) -> Message:
        """Return the next message from `receive`, or raise `TimeoutError` if it is too late."""
        waiter = asyncio.current_task()
        assert waiter is not None
        self._deadlines[waiter] = time.monotonic() + self._seconds
        if self._timer is None:
            self._set_timer(self._seconds)
        try:
            return await receive()
        except asyncio.CancelledError:
            is_overdue = waiter not in self._deadlines
            if is_overdue and waiter.uncancel() == 0:  # nobody else has cancelled it
                raise TimeoutError from None
            raise
        finally:
            self._deadlines.pop(waiter, None)

    def _set_timer(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._cancel_overdue)

    def _cancel_overdue(self) -> None:
        """Cancel the waits that are past their deadline, and set the timer for the next one."""
        self._timer = None
        now = time.monotonic()
        for waiter, deadline in list(self._deadlines.items()):
            if deadline > now:
                self._set_timer(deadline - now)
                return
            del self._deadlines[waiter]
            waiter.cancel()
