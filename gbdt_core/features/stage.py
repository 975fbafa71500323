"""All of a model's transforms together. Training, prediction and explanation go through here."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.matrix import FlatMatrix, flatten, gather_columns
from gbdt_core.data import Column, Encoded
from gbdt_core.errors import malformed
from gbdt_core.features.base import Fitted, TrainingRows, Transform
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.known import IsKnown
from gbdt_core.features.pairs import Pair
from gbdt_core.features.scores import LinearScore, RadialScore
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.features.words import WordScore

TRANSFORMS: list[type[Transform]] = [
    Identity,
    CalendarPart,
    LevelLookup,
    WordScore,
    Pair,
    LinearScore,
    RadialScore,
    IsKnown,
]

Fitter = Callable[[TrainingRows], Iterable[Fitted]]


class Features:
    """The fitted feature stage. Input `i` of the trees is the result of `transforms[i]`."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)
        # The positions of the inputs that read text.
        self._from_text = [i for i, each in enumerate(self.transforms) if each.reads_text]
        columns, self._from_cells = _plan_gathering(self.transforms)
        self._gathered_columns = np.array(columns, np.int64)
        self._n_columns = max(columns, default=-1) + 1
        # Whether the inputs are just the table's first columns.
        computes_inputs = bool(self._from_cells or self._from_text)
        self.is_identity = not computes_inputs and columns == list(range(len(columns)))
        # Each input's number of levels, or -1 if it is a number.
        counts = [-1 if each.n_levels is None else each.n_levels for each in self.transforms]
        self.n_levels: Ints = np.array(counts, np.int64)

    def __len__(self) -> int:
        return len(self.transforms)

    def __getitem__(self, index: int) -> Transform:
        return self.transforms[index]

    @classmethod
    def fit_transform(
        cls,
        fitters: Sequence[Fitter],
        rows: TrainingRows,
        allows: Callable[[Transform], bool] = lambda _: True,
    ) -> tuple[Self, Floats]:
        """Fit a stage, and return it with the training rows' inputs [row, input].

        An input that was learnt from the labels has its out-of-fold values there.
        """
        offered = (pair for fit in fitters for pair in fit(rows))
        fitted = [(transform, values) for transform, values in offered if allows(transform)]
        features = cls(transform for transform, _ in fitted)
        encoded = rows.data.encoded
        if all(out_of_fold is None for _, out_of_fold in fitted):
            return features, features.transform(encoded)
        inputs = np.empty((len(fitted), len(encoded.values)))
        for i, (transform, out_of_fold) in enumerate(fitted):
            if out_of_fold is None:
                inputs[i] = cls([transform]).transform(encoded)[:, 0]
            else:
                inputs[i] = out_of_fold
        return features, inputs.T

    def transform(self, rows: Encoded) -> Floats:
        """Return the inputs [row, input] of encoded rows. They may be the rows' own `values`."""
        if self.is_identity and rows.values.shape[1] == len(self):
            return rows.values
        return self.transform_in_chunks(rows)(0, len(rows.values))

    def transform_in_chunks(self, rows: Encoded) -> Callable[[int, int], Floats]:
        """Return a function from `start` and `stop` to those rows' inputs [row, input].

        Each result is a new array. The texts are read here, for all rows at once, because looking
        up a word's weight costs as much for one row as for all.
        """
        flat, row_step, column_step = self.flatten(rows.values)
        text_inputs = [(i, _text_input(self.transforms[i], rows)) for i in self._from_text]
        columns = self._gathered_columns

        def transform_chunk(start: int, stop: int) -> Floats:
            cells = np.empty((len(columns), stop - start))
            gather_columns(flat[start * row_step :], row_step, column_step, columns, cells)
            for i, transform, sources in self._from_cells:
                cells[i] = transform(cells[sources])
            for i, values in text_inputs:
                cells[i] = values[start:stop]
            return cells[: len(self.transforms)].T

        return transform_chunk

    @property
    def text_columns(self) -> list[int]:
        """The position of the column of each input that reads a text's words."""
        return [transform.sources[0] for transform in self.transforms if transform.reads_text]

    def without_texts(self, rows: Encoded) -> Encoded:
        """Return rows that have the same inputs in this stage, but hold no text.

        A model keeps its background so. Such rows are also quicker to score more than once.
        """
        readers = (self.transforms[i] for i in self._from_text)
        inputs: dict[Hashable, Floats] = {each: _text_input(each, rows) for each in readers}
        return Encoded(rows.values, rows.offset, text_inputs=inputs)

    def flatten(self, values: Floats) -> FlatMatrix:
        """Flatten values [row, column] for kernels, and refuse those that lack a column."""
        if values.shape[1] < self._n_columns:
            raise ValueError(f"The forest reads {self._n_columns} columns, not {values.shape[1]}.")
        return flatten(values)

    def players(self, n_columns: int) -> tuple[Ints, list[Transform]]:
        """Group the inputs as they are explained. Return each one's player, and the shared inputs.

        The first `n_columns` players are the columns, each with the inputs that read it alone. An
        input that reads several is a further player, whose effect its sources share.
        """
        players = np.empty(len(self), np.int64)
        shared: list[Transform] = []
        for i, transform in enumerate(self.transforms):
            if len(transform.sources) == 1:
                players[i] = transform.sources[0]
            else:
                players[i] = n_columns + len(shared)
                shared.append(transform)
        return players, shared

    def describe_derived(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """List the inputs that `derived=none` rules out, given the names of the columns."""
        derived = []
        for transform in self.transforms:
            if transform.label:
                sources = [names[j] for j in transform.sources]
                name = transform.name(*sources)
                derived.append({"kind": transform.label, "input": name, "sources": sources})
        return derived

    def to_stored(self) -> list[dict[str, Any]]:
        """Return the transforms as built-ins and arrays."""
        return [each.to_stored() for each in self.transforms]

    @classmethod
    def from_stored(cls, stored: list[dict[str, Any]]) -> Self:
        """Undo `to_stored`, or raise a ValueError."""
        by_kind = {kind: each for each in TRANSFORMS for kind in each.kinds}
        if not all(str(entry.get("kind")) in by_kind for entry in stored):
            raise ValueError(f"the kind of an input is not one of {', '.join(by_kind)}")
        return cls(by_kind[entry["kind"]].from_stored(entry) for entry in stored)

    def validate(self, columns: Sequence[Column]) -> None:
        """Refuse a stage from outside that cannot read a table with these columns."""
        for transform in self.transforms:
            if not all(0 <= j < len(columns) for j in transform.sources):
                raise malformed("an input has no column")
            sources = [columns[j] for j in transform.sources]
            if not transform.fits(*sources):
                raise malformed(f'an input does not fit the column "{sources[0].name}"')


# The position of an input or of several, their function, and where their sources were gathered.
_Step = tuple[int | Ints, Callable[[Floats], Floats], slice]


def _plan_gathering(transforms: Sequence[Transform]) -> tuple[list[int], list[_Step]]:
    """Return the columns to copy out of the rows, and the steps that turn the copies into inputs.

    First comes each input's first source, which the input then overwrites. Then comes each set of
    several sources, once for all the inputs that read it.
    """
    columns = [transform.sources[0] for transform in transforms]
    places: dict[tuple[int, ...], slice] = {}
    groups: dict[Hashable, list[int]] = {}
    for i, transform in enumerate(transforms):
        if not (transform.is_identity or transform.reads_text):
            groups.setdefault(transform.shared_work, []).append(i)
    steps: list[_Step] = []
    for group in groups.values():
        first = group[0]
        transform = transforms[first]
        sources = transform.sources
        if len(sources) > 1 and sources not in places:
            places[sources] = slice(len(columns), len(columns) + len(sources))
            columns += sources
        place = places.get(sources, slice(first, first + 1))
        if len(group) == 1:
            steps.append((first, transform.transform, place))
        else:
            together = transform.transform_together([transforms[i] for i in group])
            steps.append((np.array(group), together, place))
    return columns, steps


def _text_input(transform: Transform, rows: Encoded) -> Floats:
    """Return the input [row] of a transform that reads text."""
    if transform in rows.text_inputs:
        return rows.text_inputs[transform]
    [column] = transform.sources
    cells = np.ascontiguousarray(rows.values[:, column])[None]
    if column not in rows.texts:
        return transform.transform(cells)
    return transform.transform_texts(cells, rows.texts[column])
