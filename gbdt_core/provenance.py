"""Digests that say which data a model came from, and whether two models are the same."""

import hashlib
import json
from collections.abc import Iterable
from importlib.metadata import version

import numpy as np

from gbdt_core.arrays import Floats
from gbdt_core.forest import NODE, Forest
from gbdt_core.params import Link
from gbdt_core.scores import BLOCK
from gbdt_core.table import Dataset, Schema
from gbdt_core.threads import Team

VERSION = version("gbdt-service")


def fingerprint(schema: Schema, forest: Forest, link: Link) -> str:
    """The same for two models exactly when they hold the same trees over the same columns."""
    inputs = [(item.source, item.kind, item.n_levels) for item in forest.inputs]
    digest = hashlib.sha256(json.dumps([_names(schema), inputs, link]).encode())
    lookups = [item.lookup for item in forest.inputs if item.lookup is not None]
    fields = [forest.nodes[name] for name in NODE.names or ()]
    for array in (forest.base, forest.tree_starts, forest.category_bits, *lookups, *fields):
        digest.update(array.tobytes())
    return digest.hexdigest()


def data_sha256(data: Dataset, team: Team) -> str:
    """A digest of the table as it was read, so the same in every file format."""
    digests = [b""] * -(-len(data.y) // BLOCK)
    parts = (data.values, data.y, data.weight, data.offset, data.group, data.time)

    def digest_blocks(first: int, stop: int) -> None:
        for block in range(first, stop):
            rows = slice(block * BLOCK, (block + 1) * BLOCK)
            digests[block] = digest_block(part[rows] for part in parts if part is not None)

    team.share(digest_blocks, len(digests))
    return join_digests(data.schema, digests)


def digest_block(parts: Iterable[Floats]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).reshape(-1).data)
    return digest.digest()


def join_digests(schema: Schema, digests: Iterable[bytes]) -> str:
    return hashlib.sha256(json.dumps(_names(schema)).encode() + b"".join(digests)).hexdigest()


def _names(schema: Schema) -> list[object]:
    columns = [(column.name, column.type, column.levels) for column in schema.columns]
    return [columns, schema.target.task, schema.target.classes]
