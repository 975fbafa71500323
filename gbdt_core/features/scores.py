"""Smooth functions of many columns as inputs: a linear score, and a radial basis score.

Both read *terms*. A term is a number column or the indicator of one level, kept within bounds,
centred and scaled. A missing value is at the centre, and so is 0.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field

from gbdt_core.codegen.graph import DOUBLE, Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats, StoredFloats, StoredMatrix, aligned_zeros
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Column
from gbdt_core.features.base import Count, MainEffect, Transform

# The fields of a term. `SOURCE` counts among a score's sources; `LEVEL` is -1 for none.
SOURCE, LEVEL, LOW, HIGH, CENTRE, SCALE = range(6)
N_TERM_FIELDS = 6
_BLOCK_ROWS = 64
_TINY = 1e-100  # a smaller term counts as zero, since PostgreSQL refuses to underflow


class Score(Transform):
    """A function of `terms` [term, field] with some `weights`, learnt for one output."""

    def __init__(
        self, sources: tuple[int, ...], terms: Floats, weights: Floats, output: int
    ) -> None:
        self.sources = sources
        self.terms = terms
        self.weights = weights
        self.output = output

    @property
    def needed_sources(self) -> tuple[int, ...]:
        return ()

    def fits(self, *columns: Column) -> bool:
        kinds = (columns[int(source)].type for source in self.terms[:, SOURCE])
        return all(kind != "text" for kind in kinds)

    def name(self, *names: str) -> str:
        leading = [names[k] for k in np.argsort(-self.shares(), kind="stable")[:3]]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        output = f" for output {self.output}" if self.output else ""
        return f"{self.label} score of {', '.join(leading)}{more}{output}"

    def to_stored(self) -> dict[str, Any]:
        arrays = {"terms": self.terms, "weights": self.weights}
        return {"kind": self.label, "sources": list(self.sources), "output": self.output, **arrays}

    def _by_source(self, by_term: Floats) -> Floats:
        """Add up some numbers [term, ...] into [source, ...]."""
        sums = np.zeros((len(self.sources), *by_term.shape[1:]))
        np.add.at(sums, self.terms[:, SOURCE].astype(np.int64), by_term)
        return sums

    def _as_shares(self, sizes: Floats) -> Floats:
        """Return each source's share [source] of some sizes [term]."""
        by_source = self._by_source(sizes) + _TINY
        return np.asarray(by_source / by_source.sum())

    def _onnx_terms(self, graph: Graph, columns: tuple[str, ...]) -> str:
        source, level, low, high, centre, scale = self.terms.T
        cells = graph.add("Concat", *columns, axis=1)
        cells = graph.add("Gather", cells, source.astype(np.int64), axis=1)
        is_level = graph.add("Cast", graph.add("Equal", cells, level), to=DOUBLE)
        x = graph.add("Where", level < 0, cells, is_level)
        x = graph.add("Min", graph.add("Max", x, low), high)
        x = graph.add("Mul", graph.add("Sub", x, centre), scale)
        return graph.add("Where", graph.add("Equal", cells, cells), x, 0.0)

    def _sql_terms(self, query: Query, columns: tuple[str, ...]) -> list[str]:
        names = []
        for source, level, low, high, centre, scale in self.terms.tolist():
            cell = columns[int(source)]
            x = query.clip(cell, low, high)
            if level >= 0:
                x = f"CASE WHEN {cell} = {level:.0f} THEN 1 WHEN {cell} IS NOT NULL THEN 0 END"
            x = query.let(f"{x} - {query.number(centre)}")
            is_large = f"abs({x}) > {query.number(_TINY / scale)}"
            scaled = f"{x} * {query.number(scale)}"
            zero = query.number(0.0)
            names.append(query.let(f"CASE WHEN {is_large} THEN {scaled} ELSE {zero} END"))
        return names


class LinearScore(Score):
    """The sum of the terms, each times its weight [term]."""

    kinds = ("linear",)
    label = "linear"

    def transform(self, cells: Floats) -> Floats:
        scores = np.zeros(cells.shape[1])
        _add_linear(self.terms, self.weights, cells, scores)
        return scores

    def share_effects(self, effects: Floats, cells: Floats, main_effect: MainEffect) -> Floats:
        """Give each source its part times the local slope, and share the rest by the parts' sizes.

        The slope is damped where the parts cancel, since it would be huge there.
        """
        parts = self._by_source(self.weights[:, None] * term_values(self.terms, cells))
        total = parts.sum(axis=0)
        size = np.abs(parts).sum(axis=0)
        is_centre = size < _TINY
        size[is_centre] = 1.0
        slope = total / (total**2 + (size / 4) ** 2)
        shares = parts * slope + (1 - total * slope) * np.abs(parts) / size
        shares[:, is_centre] = self.shares()[:, None]
        return np.asarray(shares[:, None] * effects)

    def shares(self) -> Floats:
        return self._as_shares(np.abs(self.weights))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = _StoredScore.model_validate(stored)
        entry.check(len(entry.terms))
        return cls(entry.sources, entry.terms, entry.weights, entry.output)

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        return graph.add("MatMul", self._onnx_terms(graph, columns), self.weights[:, None])

    def to_sql(self, query: Query, *columns: str) -> str:
        pairs = zip(self._sql_terms(query, columns), self.weights.tolist(), strict=True)
        return query.sum([f"{term} * {query.number(weight)}" for term, weight in pairs])


class RadialScore(Score):
    """A sum of bumps, each 1 / (1 + squared distance)² around a centre, times its weight.

    `centres` [centre, term] are means of similar training rows. This radial basis function, the
    rational quadratic, takes only arithmetic, so every export computes it alike. Stored models and
    the manual call this input a kernel score.
    """

    kinds = ("kernel",)
    label = "kernel"

    def __init__(
        self, sources: tuple[int, ...], terms: Floats, weights: Floats, output: int, centres: Floats
    ) -> None:
        super().__init__(sources, terms, weights, output)
        self.centres = centres
        self._by_term = np.ascontiguousarray(centres.T)

    def transform(self, cells: Floats) -> Floats:
        return self._score(term_values(self.terms, cells))

    @property
    def shared_work(self) -> Hashable:
        """The bumps, which the scores of a model's outputs have in common."""
        return self.sources, self.terms.tobytes(), self.centres.tobytes()

    def transform_together(self, group: Sequence[Self]) -> Callable[[Floats], Floats]:
        weights = np.array([score.weights for score in group])
        return partial(self._transform_with, weights)

    def _transform_with(self, weights: Floats, cells: Floats) -> Floats:
        return self._scores(term_values(self.terms, cells), weights)

    def share_effects(self, effects: Floats, cells: Floats, main_effect: MainEffect) -> Floats:
        """Give each source what knowing it adds to the mean score, and share the rest by size.

        An unknown term lies one standard deviation above or below its mean among the centres. The
        mean itself would not do, since a bump there is far higher than it is on average.
        """
        terms = term_values(self.terms, cells)
        means, deviations = self.centres.mean(axis=0), self.centres.std(axis=0)
        by_term = np.tile(main_effect(self._score(terms)), (len(terms), 1, 1))
        for k in range(len(terms)):
            moved = terms.copy()
            for value in (means[k] - deviations[k], means[k] + deviations[k]):
                moved[k] = value
                by_term[k] -= main_effect(self._score(moved)) / 2
        parts = self._by_source(by_term)
        sizes = np.abs(parts) + _TINY
        rest = effects - parts.sum(axis=0)
        return np.asarray(parts + rest * (sizes / sizes.sum(axis=0)))

    def shares(self) -> Floats:
        return self._as_shares(self.centres.var(axis=0))

    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {"centres": self.centres}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = _StoredScore.model_validate(stored)
        centres = entry.centres
        if centres is None or centres.shape[1] != len(entry.terms) or not _is_modest(centres):
            raise ValueError("a kernel score's centres do not match its terms")
        entry.check(len(centres))
        return cls(entry.sources, entry.terms, entry.weights, entry.output, centres)

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        terms = self._onnx_terms(graph, columns)
        lengths = graph.add("ReduceSumSquare", terms, [1])
        distances = graph.add("Add", lengths, graph.add("MatMul", terms, -2 * self._by_term))
        widths = graph.add("Add", distances, 1 + (self.centres**2).sum(axis=1))
        bumps = graph.add("Div", 1.0, graph.add("Mul", widths, widths))
        return graph.add("MatMul", bumps, self.weights[:, None])

    def to_sql(self, query: Query, *columns: str) -> str:
        terms = self._sql_terms(query, columns)
        bumps = []
        length = query.sum([f"{term} * {term}" for term in terms])
        for centre, weight in zip(self.centres, self.weights.tolist(), strict=True):
            products = (f"{x} * {query.number(-2 * c)}" for x, c in zip(terms, centre, strict=True))
            width = " + ".join([length, query.number(1 + (centre**2).sum()), *products])
            bumps.append(f"{query.number(weight)} / power({width}, 2)")
        return query.sum(bumps)

    def _score(self, terms: Floats) -> Floats:
        return np.asarray(self._scores(terms, self.weights[None])[0])

    def _scores(self, terms: Floats, weights: Floats) -> Floats:
        """Return scores [score, row], given `terms` [term, row] and `weights` [score, centre]."""
        n_terms, n_rows = terms.shape
        scores = np.empty((len(weights), n_rows))
        if n_rows < _BLOCK_ROWS:
            _sum_bumps(terms, self._by_term, weights, np.empty(len(self.centres)), scores)
        else:
            block = aligned_zeros((n_terms + len(weights), _BLOCK_ROWS), np.float64)
            _sum_bumps_in_blocks(terms, self._by_term, weights, block, scores)
        return scores


class _StoredScore(BaseModel):
    sources: Annotated[tuple[Count, ...], Field(min_length=2)]
    output: Count
    terms: StoredMatrix
    weights: StoredFloats
    centres: StoredMatrix | None = None

    def check(self, n_weights: int) -> None:
        """Raise a ValueError unless the terms are safe to compute and have so many weights."""
        terms = self.terms
        if terms.shape[1] != N_TERM_FIELDS or len(self.weights) != n_weights or not n_weights:
            raise ValueError("a score's weights do not match its terms")
        has_sources = np.isin(terms[:, SOURCE], range(len(self.sources))).all()
        is_sound = _is_modest(terms) and _is_modest(self.weights) and (terms[:, SCALE] > 0).all()
        if not (has_sources and is_sound and len(set(self.sources)) == len(self.sources)):
            raise ValueError("a score's terms are out of range")


def _is_modest(numbers: Floats) -> bool:
    """Say whether all the numbers are so small that their products cannot overflow."""
    return bool((np.abs(numbers) < 1e120).all())


def term_values(terms: Floats, cells: Floats) -> Floats:
    """Return the values [term, row] of `terms`, given their sources' cells [source, row]."""
    values = np.empty((len(terms), cells.shape[1]))
    _fill_terms(terms, cells, values)
    return values


def bump_values(terms: Floats, centres: Floats) -> Floats:
    """Return the bumps [row, centre] of the terms' values [term, row] around some `centres`."""
    bumps = np.empty((terms.shape[1], len(centres)))
    _fill_bumps(np.ascontiguousarray(terms), np.ascontiguousarray(centres.T), bumps)
    return bumps


@kernel
def _term(term: Floats, cell: float) -> float:
    """Return the value of one term, given its source's cell."""
    x = cell if term[LEVEL] < 0 else 1.0 * (cell == term[LEVEL])
    value: float = (min(max(x, term[LOW]), term[HIGH]) - term[CENTRE]) * term[SCALE]
    return 0.0 if np.isnan(cell) else value


@kernel
def _fill_terms(terms: Floats, cells: Floats, values: Floats) -> None:
    for k in range(len(terms)):
        source = cells[int(terms[k, SOURCE])]
        for i in range(len(source)):
            values[k, i] = _term(terms[k], source[i])


@kernel
def _add_linear(terms: Floats, weights: Floats, cells: Floats, scores: Floats) -> None:
    for k in range(len(terms)):
        source = cells[int(terms[k, SOURCE])]
        for i in range(len(source)):
            scores[i] += weights[k] * _term(terms[k], source[i])


@kernel
def _bumps_of_row(terms: Floats, row: int, centres: Floats, bumps: Floats) -> None:
    """Write one row's `bumps` [centre], given the `centres` [term, centre]."""
    for c in range(len(bumps)):
        bumps[c] = 1.0
    for k in range(len(terms)):
        x = terms[k, row]
        along = centres[k]
        for c in range(len(bumps)):
            bumps[c] += (x - along[c]) ** 2
    for c in range(len(bumps)):
        bumps[c] = 1 / (bumps[c] * bumps[c])


@kernel
def _fill_bumps(terms: Floats, centres: Floats, bumps: Floats) -> None:
    for row in range(len(bumps)):
        _bumps_of_row(terms, row, centres, bumps[row])


@kernel
def _sum_bumps(
    terms: Floats, centres: Floats, weights: Floats, bumps: Floats, scores: Floats
) -> None:
    """Write `scores` [score, row], one row at a time. `bumps` has room for one row's."""
    for row in range(terms.shape[1]):
        _bumps_of_row(terms, row, centres, bumps)
        for score in range(len(scores)):
            total = 0.0
            for c in range(len(bumps)):
                total += weights[score, c] * bumps[c]
            scores[score, row] = total


@kernel
def _sum_bumps_in_blocks(
    terms: Floats, centres: Floats, weights: Floats, block: Floats, scores: Floats
) -> None:
    """Give the bits of `_sum_bumps` for many rows. `block` [term + score, row] is working room.

    The loops over a block's rows have a constant length, so that their sums stay in registers.
    """
    n_terms, n_rows = terms.shape
    bumps = on_stack(_BLOCK_ROWS, np.float64)
    totals = block[n_terms:]
    for first in range(0, n_rows, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, n_rows - first)
        for k in range(n_terms):
            source = terms[k][first:]
            for i in range(size):
                block[k, i] = source[i]
        for score in range(len(scores)):
            for i in range(_BLOCK_ROWS):
                totals[score, i] = 0.0
        for c in range(centres.shape[1]):
            for i in range(_BLOCK_ROWS):
                bumps[i] = 1.0
            for k in range(n_terms):
                centre = centres[k, c]
                for i in range(_BLOCK_ROWS):
                    bumps[i] += (block[k, i] - centre) ** 2
            for i in range(_BLOCK_ROWS):
                bumps[i] = 1 / (bumps[i] * bumps[i])
            for score in range(len(scores)):
                weight = weights[score, c]
                for i in range(_BLOCK_ROWS):
                    totals[score, i] += weight * bumps[i]
        for score in range(len(scores)):
            for i in range(size):
                scores[score, first + i] = totals[score, i]
