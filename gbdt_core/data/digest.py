"""A digest of a table as it was read, so the same for every file format and every backend."""

import hashlib
import json
from collections.abc import Sequence
from itertools import product

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import BLOCK
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data.dataset import Dataset
from gbdt_core.data.schema import Schema


def data_sha256(data: Dataset, pool: ThreadPool) -> str:
    """Return the digest of a whole table."""
    of_targets = digest_blocks(list(vars(data.targets).values()), pool)
    return join_digests(data.schema, digest_blocks([data.values], pool), of_targets)


def digest_blocks(arrays: Sequence[Floats | Ints | None], pool: ThreadPool) -> bytes:
    """Return the digest of each block of the arrays' rows, end to end."""
    parts = [part for part in arrays if part is not None]
    digests = [hashlib.sha256() for _ in range(0, len(parts[0]), BLOCK)]

    def digest(first: int, stop: int) -> None:
        for block, part in product(range(first, stop), parts):
            rows = np.ascontiguousarray(part[block * BLOCK : (block + 1) * BLOCK])
            digests[block].update(rows.reshape(-1).data)

    pool.run_in_chunks(digest, len(digests))
    return b"".join(each.digest() for each in digests)


def join_digests(schema: Schema, of_values: bytes, of_targets: bytes) -> str:
    """Return the digest of a table, given those of the blocks of its values and its targets."""
    return hashlib.sha256(schema_text(schema).encode() + of_values + of_targets).hexdigest()


def schema_text(schema: Schema) -> str:
    """Spell out what a schema means. Released digests depend on this text, blanks included."""
    columns = [(column.name, column.type, column.levels) for column in schema.columns]
    return json.dumps([columns, schema.target.task, schema.target.classes])
