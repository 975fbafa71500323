"""Choose between the two kernels, allocate the answer, and share the rows among threads."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.matrix import FlatMatrix, flatten
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.pairs import Pair
from gbdt_core.features.scores import KernelScore, LinearScore
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.predict import blocks
from gbdt_core.model.predict.walk import TREES_AT_ONCE, plan_walk, walk

MIN_BLOCK_ROWS = 32
_ROWS_PER_THREAD = 4096
_CHUNK_CELLS = 1 << 16  # inputs are computed this many at a time, so that they stay in the cache
_NO_PARTS = np.empty((0, 0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class Predictor:
    """Scores encoded rows [row, column]. It may be called from several threads at once."""

    def __init__(self, forest: Forest) -> None:
        if not forest.features.is_identity:
            forest = forest.without_unused_inputs()
        self._forest = forest
        self._chunk_rows = (1 + _CHUNK_CELLS // (len(forest.features) + 1) // 1024) * 1024
        self._walk_plan = plan_walk(forest)
        self._n_outputs, self._n_rounds = forest.n_outputs, forest.n_rounds
        self._can_use_blocks = bool((np.diff(forest.tree_starts) < 2 * blocks.MAX_LEAVES).all())

    @cached_property
    def _block_plan(self) -> blocks.BlockPlan:
        return blocks.plan_blocks(self._forest)

    @cached_property
    def _on_used_columns(self) -> tuple[Ints, "Predictor"]:
        """The columns that the trees read, and a predictor for rows that have only those."""
        forest = self._forest.without_unused_inputs()
        inputs = forest.features.transforms
        if not all(each.is_identity for each in inputs):
            return np.arange(1 + max(max(each.sources) for each in inputs)), self
        narrow = Features(Identity(k, each.n_levels) for k, each in enumerate(inputs))
        used = np.array([each.sources[0] for each in inputs], np.int64)
        return used, Predictor(replace(forest, features=narrow))

    def score(
        self,
        values: Floats | SparseRows,
        n_rounds: int | None = None,
        contributions: bool = False,
        n_threads: int = 1,
        offset: Floats | None = None,
    ) -> tuple[Floats, Floats | None]:
        """Return raw scores [row, output] and, if asked, the trees' parts [row, output, round].

        `offset` is [row], or [row, output].
        """
        n_rounds = self._n_rounds if n_rounds is None else min(n_rounds, self._n_rounds)
        parts = np.empty((len(values), self._n_outputs, n_rounds)) if contributions else _NO_PARTS
        raw = self._run(values, n_rounds * self._n_outputs, parts, _NO_LEAVES, n_threads)
        raw += self._forest.base
        if offset is not None:
            raw += offset[:, None] if offset.ndim == 1 else offset
        return raw, parts if contributions else None

    def leaves(self, values: Floats | SparseRows) -> NDArray[np.int32]:
        """Return the leaf [row, tree] that each row ends in, counted from its tree's root."""
        leaves = np.empty((len(values), self._forest.n_trees), np.int32)
        self._run(values, self._forest.n_trees, _NO_PARTS, leaves, n_threads=1)
        return leaves

    def _run(
        self,
        values: Floats | SparseRows,
        n_trees: int,
        parts: Floats,
        leaves: NDArray[np.int32],
        n_threads: int,
    ) -> Floats:
        n_rows, features = len(values), self._forest.features
        raw = np.zeros((n_rows, self._n_outputs))
        if isinstance(values, SparseRows):
            used, narrow = self._on_used_columns
            for rows, chunk in values.columns(used).chunks():
                raw[rows] = narrow._run(chunk, n_trees, parts[rows], leaves[rows], n_threads)
            return raw
        in_blocks = n_rows >= MIN_BLOCK_ROWS and self._can_use_blocks
        score = self._predict_blocks if in_blocks else self._walk
        cells, row_step, column_step = features.flatten(values)
        if n_rows < MIN_BLOCK_ROWS and features.is_identity:  # one row counts microseconds
            score((cells, row_step, column_step), n_trees, raw, parts, leaves)
            return raw

        def score_rows(start: int, stop: int) -> None:
            step = n_rows if features.is_identity else self._chunk_rows
            for first in range(start, stop, step):
                rows = slice(first, min(first + step, stop))
                inputs = cells[first * row_step :], row_step, column_step
                if not features.is_identity:
                    inputs = flatten(features.transform_flat(inputs, rows.stop - first))
                score(inputs, n_trees, raw[rows], parts[rows], leaves[rows])

        run_in_chunks(score_rows, n_rows, n_threads, _ROWS_PER_THREAD)
        return raw

    def _walk(self, inputs: FlatMatrix, n_trees: int, *answers: NDArray[Any]) -> None:
        scratch = np.zeros(TREES_AT_ONCE + 1 + len(self._walk_plan.n_levels))
        walk(*self._walk_plan, *inputs, n_trees, scratch, *answers)

    def _predict_blocks(self, inputs: FlatMatrix, n_trees: int, *answers: NDArray[Any]) -> None:
        buffers = blocks.allocate_buffers(self._block_plan, self._n_outputs)
        blocks.predict_blocks(self._block_plan, *inputs, n_trees, *buffers, *answers)


def warm_up() -> None:
    """Compile the prediction kernels, or load them from the cache."""
    features = Features([CalendarPart(0, "hour"), LevelLookup(0, np.zeros(1))])
    score = (0, 0), np.zeros((1, 6)), np.zeros(1), 0
    derived = Pair(0, 0, "ratio"), LinearScore(*score), KernelScore(*score, np.zeros((1, 1)))
    Features([*features.transforms, *derived]).transform(np.zeros((1, 1)))
    leaf = np.zeros(1, NODE)
    leaf["input"] = -1
    predictor = Predictor(Forest.from_trees(features, np.zeros(1), [leaf], np.zeros(0, np.uint8)))
    for n_rows in (1, MIN_BLOCK_ROWS):
        predictor.score(np.zeros((n_rows, 1)))
