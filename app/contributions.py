"""Write a JSON answer that holds very many contributions.

Turning a float into text takes many times longer than finding it. But every contribution is the
value of some leaf, so each leaf is turned into text once, and that text is copied.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from starlette.responses import Response, StreamingResponse

from app.responses import JsonResponse, to_json
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.model import Model
from gbdt_core.model.forest import Forest

Texts = NDArray[np.bytes_]

_PIECE = 2**16  # contributions that are written at a time
_TEXT = np.dtype("S32")  # room for any float, its brackets and its comma


def are_many(n_contributions: int, forest: Forest) -> bool:
    """Whether `streamed` saves more than it costs."""
    return n_contributions > _PIECE + 2 * len(forest.nodes)


def streamed(answer: dict[str, Any], model: Model, values: Floats) -> Response:
    """`answer`, and as its last key the contributions to these encoded rows."""
    pieces = _pieces(to_json(answer), model, values, _node_texts(model.forest))
    return StreamingResponse(pieces, media_type=JsonResponse.media_type)


def warm_up() -> None:
    _joined(np.zeros(2, _TEXT), np.zeros(2, np.int64), np.arange(2))


async def _pieces(
    answer: bytes, model: Model, values: Floats, texts: Texts
) -> AsyncIterator[memoryview]:
    """On the event loop: a piece is written in less time than a thread takes to hand it over."""
    forest = model.forest
    lengths, step = np.strings.str_len(texts), _PIECE // forest.n_trees + 1
    yield memoryview(answer[:-1] + b',"contributions":[')
    for start in range(0, len(values), step):
        rows = np.ascontiguousarray(values[start : start + step])
        nodes = model.predictor.leaves(rows) + forest.tree_starts[:-1]
        by_output = nodes.reshape(len(rows), -1, forest.n_outputs).swapaxes(1, 2)
        piece = _joined(texts, lengths, by_output.ravel())
        yield piece if start + step < len(values) else piece[:-1]  # less the last comma
        await asyncio.sleep(0)
    yield memoryview(b"]}")


def _node_texts(forest: Forest) -> Texts:
    """Each node's value as it stands in `[a,b],` or, with several outputs, in `[[a,b],[c,d]],`."""
    trees, n_outputs = np.arange(forest.n_trees), forest.n_outputs
    n_opened, n_closed = np.array([trees < n_outputs, trees[::-1] < n_outputs], np.int64)
    n_opened[0] = n_closed[-1] = 1 if n_outputs == 1 else 2
    sizes = np.diff(forest.tree_starts)
    before = np.strings.multiply(b"[", n_opened).repeat(sizes)
    after = (np.strings.multiply(b"]", n_closed) + b",").repeat(sizes)
    numbers = np.array(to_json(forest.nodes["value"])[1:-1].split(b","))
    return np.asarray(before + numbers + after, _TEXT)


def _joined(texts: Texts, lengths: Ints, picks: Ints) -> memoryview:
    out = np.empty(len(picks) * _TEXT.itemsize, np.uint8)
    # A slot begins at every byte. Each text is copied whole, over the padding of the one before.
    slots: Texts = np.ndarray(len(out) - _TEXT.itemsize + 1, _TEXT, out, strides=1)
    return out.data[: _copy(texts, lengths, picks, slots)]


@kernel
def _copy(texts: Texts, lengths: Ints, picks: Ints, slots: Texts) -> int:
    at = 0
    for pick in picks:
        slots[at] = texts[pick]
        at += lengths[pick]
    return at
