"""Score rows with a forest: choose a kernel, allocate the answer, and share rows among threads.

`walk.py` takes one row at a time down each tree, which is quickest for a few rows. `blocks.py`
applies each split to many rows at once. *Columns* are those of the encoded table, and *inputs* are
what the trees split on, which `Features` computes from the columns.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.matrix import FlatMatrix, flatten
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.data import Encoded
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.pairs import Pair
from gbdt_core.features.scores import N_TERM_FIELDS, LinearScore, RadialScore
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.predict import blocks
from gbdt_core.model.predict.walk import TREES_AT_ONCE, plan_walk, walk

MIN_BLOCK_ROWS = 32
_ROWS_PER_THREAD = 4096
_CHUNK_CELLS = 1 << 16  # inputs are computed this many at a time, so that they stay in the cache
# These stand for a result that is not wanted. With None, Numba would compile each kernel again.
_NO_CONTRIBUTIONS = np.empty((0, 0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class Predictor:
    """Scores encoded rows. It may be called from several threads at once."""

    def __init__(self, forest: Forest) -> None:
        if not forest.features.is_identity:
            forest = forest.without_unused_inputs()
        self._forest = forest
        rows_that_fit = _CHUNK_CELLS // (len(forest.features) + 1)
        self._chunk_rows = (1 + rows_that_fit // 1024) * 1024  # a whole number of blocks
        self._walk_plan = plan_walk(forest)
        self._n_outputs, self._n_rounds = forest.n_outputs, forest.n_rounds
        nodes_per_tree = np.diff(forest.tree_starts)  # a tree of n leaves has 2n - 1 nodes
        self._can_use_blocks = bool((nodes_per_tree < 2 * blocks.MAX_LEAVES).all())

    @cached_property
    def _block_plan(self) -> blocks.BlockPlan:
        return blocks.plan_blocks(self._forest)

    @cached_property
    def _on_used_columns(self) -> tuple[Ints, "Predictor"]:
        """The columns that the trees read, and a predictor for rows that have only those."""
        forest = self._forest.without_unused_inputs()
        inputs = forest.features.transforms
        if not all(each.is_identity for each in inputs):
            # Derived inputs refer to columns by position, so only the last columns can be dropped.
            last_used = max(max(each.sources) for each in inputs)
            return np.arange(last_used + 1), self
        renumbered = Features(Identity(k, each.n_levels) for k, each in enumerate(inputs))
        used = np.array([each.sources[0] for each in inputs], np.int64)
        return used, Predictor(replace(forest, features=renumbered))

    def score(
        self,
        rows: Encoded,
        n_rounds: int | None = None,
        contributions: bool = False,
        n_threads: int = 1,
        offset: Floats | None = None,
    ) -> tuple[Floats, Floats | None]:
        """Return raw scores [row, output] and each tree's contribution [row, output, round].

        The contributions are None unless they are asked for. Only the first `n_rounds` are used, if
        that is given. `offset` [row] or [row, output] is added to the raw scores.
        """
        n_rounds = self._n_rounds if n_rounds is None else min(n_rounds, self._n_rounds)
        by_tree = _NO_CONTRIBUTIONS
        if contributions:
            by_tree = np.empty((len(rows.values), self._n_outputs, n_rounds))
        raw = self._run(rows, n_rounds * self._n_outputs, by_tree, _NO_LEAVES, n_threads)
        raw += self._forest.base
        if offset is not None:
            raw += offset[:, None] if offset.ndim == 1 else offset
        return raw, by_tree if contributions else None

    def leaves(self, rows: Encoded) -> NDArray[np.int32]:
        """Return the leaf [row, tree] that each row ends in, counted from its tree's root."""
        leaves = np.empty((len(rows.values), self._forest.n_trees), np.int32)
        self._run(rows, self._forest.n_trees, _NO_CONTRIBUTIONS, leaves, n_threads=1)
        return leaves

    def _run(
        self,
        rows: Encoded,
        n_trees: int,
        contributions: Floats,
        leaves: NDArray[np.int32],
        n_threads: int,
    ) -> Floats:
        """Return the sums [row, output] of the first `n_trees` trees, without the base value.

        `contributions` [row, output, round] and `leaves` [row, tree] are filled, unless empty.
        """
        values: Floats | SparseRows = rows.values
        n_rows = len(values)
        raw = np.zeros((n_rows, self._n_outputs))
        if isinstance(values, SparseRows):
            used, narrow_predictor = self._on_used_columns
            for chunk, dense in values.columns(used).chunks():
                raw[chunk] = narrow_predictor._run(
                    Encoded(dense), n_trees, contributions[chunk], leaves[chunk], n_threads
                )
            return raw

        features = self._forest.features
        if n_rows < MIN_BLOCK_ROWS:  # setting up blocks and threads would cost more than it saves
            inputs = features.flatten(values) if features.is_identity else self._inputs(rows)
            self._walk(inputs, n_trees, raw, contributions, leaves)
            return raw

        score = self._predict_blocks if self._can_use_blocks else self._walk
        inputs_between = self._inputs_in_chunks(rows)
        rows_per_chunk = n_rows if features.is_identity else self._chunk_rows

        def score_rows(start: int, stop: int) -> None:
            for first in range(start, stop, rows_per_chunk):
                chunk = slice(first, min(first + rows_per_chunk, stop))
                inputs = inputs_between(chunk.start, chunk.stop)
                score(inputs, n_trees, raw[chunk], contributions[chunk], leaves[chunk])

        run_in_chunks(score_rows, n_rows, n_threads, _ROWS_PER_THREAD)
        return raw

    def _inputs(self, rows: Encoded) -> FlatMatrix:
        return flatten(self._forest.features.transform(rows))

    def _inputs_in_chunks(self, rows: Encoded) -> Callable[[int, int], FlatMatrix]:
        """Return a function from `start` and `stop` to the inputs of those rows."""
        features = self._forest.features
        if features.is_identity:  # the kernels read the rows where they lie
            flat, row_step, column_step = features.flatten(rows.values)
            return lambda start, _: (flat[start * row_step :], row_step, column_step)
        transform = features.transform_in_chunks(rows)
        return lambda start, stop: flatten(transform(start, stop))

    def _walk(self, inputs: FlatMatrix, n_trees: int, *arrays_to_fill: NDArray[Any]) -> None:
        scratch = np.zeros(TREES_AT_ONCE + 1 + len(self._walk_plan.n_levels))
        walk(self._walk_plan, inputs, n_trees, scratch, *arrays_to_fill)

    def _predict_blocks(
        self, inputs: FlatMatrix, n_trees: int, *arrays_to_fill: NDArray[Any]
    ) -> None:
        buffers = blocks.allocate_buffers(self._block_plan)
        blocks.predict_blocks(self._block_plan, inputs, n_trees, buffers, *arrays_to_fill)


def warm_up() -> None:
    """Compile the prediction kernels, or load them from the cache."""
    features = Features([CalendarPart(0, "hour"), LevelLookup(0, np.zeros(1))])
    terms = np.zeros((1, N_TERM_FIELDS))
    derived = [
        Pair(0, 0, "ratio"),
        LinearScore((0, 0), terms, weights=np.zeros(1), output=0),
        RadialScore((0, 0), terms, weights=np.zeros(1), output=0, centres=np.zeros((1, 1))),
    ]
    for n_rows in (1, _ROWS_PER_THREAD):
        Features([*features.transforms, *derived]).transform(Encoded(np.zeros((n_rows, 1))))
    leaf = np.zeros(1, NODE)
    leaf["input"] = -1
    predictor = Predictor(Forest.from_trees(features, np.zeros(1), [leaf], np.zeros(0, np.uint8)))
    for n_rows in (1, MIN_BLOCK_ROWS):
        predictor.score(Encoded(np.zeros((n_rows, 1))))
