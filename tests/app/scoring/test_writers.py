import asyncio
import json
import math

import numpy as np
import pytest

from app.scoring import writers
from gbdt_core.data import Encoded, as_table
from gbdt_core.limits import Limits


@pytest.mark.parametrize("shape", [(1, 30), (7, 2), (9, 2, 3), (12, 5)])
def test_a_streamed_array_is_the_same_json(monkeypatch, shape):
    monkeypatch.setattr(writers, "_PIECE_VALUES", 10)
    values = np.asfortranarray(np.random.default_rng(0).normal(size=shape))
    response = writers.json_response({"first": [], "last": values}, values.size)

    async def read():
        return b"".join([piece async for piece in response.body_iterator])

    assert asyncio.run(read()) == writers.to_json({"first": [], "last": values})


def test_a_kept_list_or_object_becomes_its_json_text():
    cells = [[1, 1e-7, 10**30, -math.inf, math.nan, None, True], {"nan": {"é": ['"inf"']}, "b": []}]
    table = as_table([{"k": cell} for cell in cells])
    frame = writers.answer_frame(
        table, Encoded(np.empty((2, 0))), {}, ["k"], writers.text_budget(Limits())
    )
    assert frame["k"].to_list() == [json.dumps(cell, ensure_ascii=False) for cell in cells]
