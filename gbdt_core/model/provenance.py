"""Digests that say which data a model came from, and whether two models are the same."""

import hashlib
import json
from collections.abc import Sequence
from importlib.metadata import version
from itertools import product

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import BLOCK
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.params import Link

VERSION = version("gbdt-service")


def fingerprint(schema: Schema, forest: Forest, link: Link) -> str:
    """The same for two models exactly when they hold the same trees over the same columns."""
    inputs = [(item.source, item.kind, item.n_levels) for item in forest.inputs]
    digest = hashlib.sha256(json.dumps([_names(schema), inputs, link]).encode())
    lookups = [item.lookup for item in forest.inputs if item.lookup is not None]
    fields = [forest.nodes[name] for name in NODE.names or ()]
    for array in (forest.base, forest.tree_starts, forest.category_bits, *lookups, *fields):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


def data_sha256(data: Dataset, pool: ThreadPool) -> str:
    """A digest of the table as it was read, so the same in every file format."""
    labels = (data.y, data.weight, data.offset, data.group, data.time)
    return join_digests(
        data.schema, digest_blocks([data.values], pool), digest_blocks(labels, pool)
    )


def digest_blocks(arrays: Sequence[Floats | Ints | None], pool: ThreadPool) -> bytes:
    """The digests of each block of rows, end to end."""
    parts = [part for part in arrays if part is not None]
    digests = [hashlib.sha256() for _ in range(0, len(parts[0]), BLOCK)]

    def digest(first: int, stop: int) -> None:
        for block, part in product(range(first, stop), parts):
            rows = np.ascontiguousarray(part[block * BLOCK : (block + 1) * BLOCK])
            digests[block].update(rows.reshape(-1).data)

    pool.run_in_chunks(digest, len(digests))
    return b"".join(each.digest() for each in digests)


def join_digests(schema: Schema, of_values: bytes, of_labels: bytes) -> str:
    return hashlib.sha256(json.dumps(_names(schema)).encode() + of_values + of_labels).hexdigest()


def _names(schema: Schema) -> list[object]:
    columns = [(column.name, column.type, column.levels) for column in schema.columns]
    return [columns, schema.target.task, schema.target.classes]
