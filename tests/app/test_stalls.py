import asyncio
import time
from functools import partial

import pytest

from app.stalls import StallTimer

NEVER = partial(asyncio.sleep, 1000)


def test_each_wait_gets_its_whole_time_and_then_ends():
    timer = StallTimer(0.05)

    async def stall(after):
        await asyncio.sleep(after)
        began = time.monotonic()
        with pytest.raises(TimeoutError):
            await timer.wait_for(NEVER)
        assert asyncio.current_task().cancelling() == 0
        return time.monotonic() - began

    async def prompt():
        message = await timer.wait_for(partial(asyncio.sleep, 0, "body"))
        await asyncio.sleep(0.1)  # the timer goes off meanwhile, and must leave this task alone
        return message

    async def together():
        return await asyncio.gather(prompt(), stall(0), stall(0.03), stall(0.15))

    message, *waited = asyncio.run(together())
    assert message == "body"
    assert min(waited) >= 0.05


def test_a_wait_that_another_cancels_stays_cancelled():
    async def cancel():
        task = asyncio.create_task(StallTimer(1000).wait_for(NEVER))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel())
