"""Digest a table as it was encoded, so that every file format and backend gives the same digest."""

import hashlib
import json
import math
from collections.abc import Sequence

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import BLOCK
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data.dataset import Dataset
from gbdt_core.data.schema import Schema


def data_sha256(data: Dataset, pool: ThreadPool) -> str:
    """Return the digest of a whole table."""
    of_targets = digest_blocks(list(data.targets.arrays().values()), pool)
    return join_digests(data.schema, digest_blocks([data.values], pool), of_targets)


class BlockDigests:
    """A running digest for each block of `n_rows` rows, so that partitions can digest their own."""

    def __init__(self, n_rows: int, pool: ThreadPool) -> None:
        self._hashes = [hashlib.sha256() for _ in range(0, n_rows, BLOCK)]
        self._pool = pool

    def update(self, array: Floats | Ints, start: int = 0) -> None:
        """Add an array [row, ...] that holds the rows from `start` on."""

        def update_blocks(first: int, stop: int) -> None:
            for block in range(start // BLOCK + first, start // BLOCK + stop):
                rows = array[max(block * BLOCK - start, 0) : (block + 1) * BLOCK - start]
                self._hashes[block].update(np.ascontiguousarray(rows).reshape(-1).data)

        n_blocks = math.ceil((start % BLOCK + len(array)) / BLOCK)
        self._pool.run_in_chunks(update_blocks, n_blocks)

    def digest(self) -> bytes:
        """Return the digests of the blocks, end to end."""
        return b"".join(each.digest() for each in self._hashes)


def digest_blocks(arrays: Sequence[Floats | Ints | None], pool: ThreadPool) -> bytes:
    """Return the digest of each block of the arrays' rows, end to end."""
    parts = [part for part in arrays if part is not None]
    digests = BlockDigests(len(parts[0]), pool)
    for part in parts:
        digests.update(part)
    return digests.digest()


def join_digests(schema: Schema, of_values: bytes, of_targets: bytes) -> str:
    """Return the digest of a table, given those of the blocks of its values and its targets."""
    return hashlib.sha256(schema_text(schema).encode() + of_values + of_targets).hexdigest()


def schema_text(schema: Schema) -> str:
    """Spell out what a schema means. Released digests depend on this text, blanks included."""
    columns = [(column.name, column.type, column.levels) for column in schema.columns]
    return json.dumps([columns, schema.target.task, schema.target.classes])
