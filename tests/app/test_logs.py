import asyncio
import json
import select
from contextlib import redirect_stderr
from types import SimpleNamespace

from app.telemetry.logs import log_soon


def test_the_lines_of_one_turn_are_written_in_order_and_whole():
    async def log_many():
        for number in range(200):
            log_soon("request", number=number)
        await asyncio.sleep(0)

    writes = []
    with redirect_stderr(SimpleNamespace(write=writes.append)):
        asyncio.run(log_many())
    entries = [json.loads(line) for text in writes for line in text.splitlines()]
    assert [entry["number"] for entry in entries] == list(range(200))
    assert len(writes) < 200
    assert max(map(len, writes)) <= select.PIPE_BUF
