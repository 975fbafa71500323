"""All of a model's transforms together. Training, prediction and explanation go through here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.matrix import FlatMatrix, flatten, gather_columns
from gbdt_core.data import Column
from gbdt_core.data.text import Texts
from gbdt_core.errors import malformed
from gbdt_core.features.base import Fitted, TrainingRows, Transform
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.pairs import Pair
from gbdt_core.features.scores import KernelScore, LinearScore
from gbdt_core.features.target_statistics import MAX_OUTPUTS, LevelLookup
from gbdt_core.features.words import WordScore

TRANSFORMS: list[type[Transform]] = [Identity, CalendarPart, LevelLookup, WordScore]
TRANSFORMS += [Pair, LinearScore, KernelScore]

Fitter = Callable[[TrainingRows], Iterable[Fitted]]


class Features:
    """The fitted feature stage. Input `i` of the trees is the result of `transforms[i]`."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)
        # The columns to copy out: each input's first source, and then each set of several sources.
        places: dict[tuple[int, ...], slice] = {}
        columns, self._derived = [each.sources[0] for each in self.transforms], []
        self.word_scores: list[WordScore] = []
        for i, each in enumerate(self.transforms):
            if isinstance(each, WordScore):  # `with_word_scores` has put it in a column of its own
                self.word_scores.append(each)
                columns[i] = each.column
            elif not each.is_identity:
                if each.sources[1:] and each.sources not in places:
                    places[each.sources] = slice(len(columns), len(columns) + len(each.sources))
                    columns += each.sources
                self._derived.append((i, each.transform, places.get(each.sources, slice(i, i + 1))))
        self._columns = np.array(columns, np.int64)
        self._width = max(columns, default=-1) + 1
        # Whether the inputs are just the table's first columns.
        self.is_identity = not self._derived and columns == list(range(len(columns)))
        # Each input's number of levels, or -1 if it is a number.
        counts = [-1 if t.n_levels is None else t.n_levels for t in self.transforms]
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
        fitted = [each for fit in fitters for each in fit(rows) if allows(each[0])]
        features = cls(transform for transform, _ in fitted)
        values = features.with_word_scores(rows.data.values, {})
        if all(out_of_fold is None for _, out_of_fold in fitted):
            return features, features.transform(values)
        inputs = np.empty((len(fitted), len(values)))
        for cells, (each, out_of_fold) in zip(inputs, fitted, strict=True):
            cells[:] = cls([each]).transform(values)[:, 0] if out_of_fold is None else out_of_fold
        return features, inputs.T

    def width(self, n_columns: int) -> int:
        """Return how many columns encoded rows have, given how many the schema has."""
        return max([n_columns, *(each.column + 1 for each in self.word_scores)])

    def with_word_scores(self, values: Floats, texts: Mapping[int, Texts]) -> Floats:
        """Return encoded rows [row, column] with a further column for each word score, if any.

        Only such rows can be transformed. Each text is thus read once, however often it is scored.
        """
        if not self.word_scores:
            return values
        wider = np.full((self.width(values.shape[1]), len(values)), np.nan).T
        wider[:, : values.shape[1]] = values
        for each in self.word_scores:
            [j] = each.sources
            wider[:, each.column] = each.score(values[:, j], texts.get(j))
        return wider

    def transform(self, values: Floats) -> Floats:
        """Return the inputs [row, input] of encoded rows [row, column], which may be `values`."""
        if self.is_identity and values.shape[1] == len(self):
            return values
        return self.transform_flat(self.flatten(values), len(values))

    def flatten(self, values: Floats) -> FlatMatrix:
        """Flatten encoded rows for kernels, which check no bounds, unless they lack columns."""
        if values.shape[1] < self._width:
            raise ValueError(f"The forest reads {self._width} columns, not {values.shape[1]}.")
        return flatten(values)

    def transform_flat(self, values: FlatMatrix, n_rows: int) -> Floats:
        """Return the inputs [row, input] of a flattened matrix's first rows, in a new array."""
        cells = np.empty((len(self._columns), n_rows))
        gather_columns(*values, self._columns, cells)
        for i, transform, sources in self._derived:
            cells[i] = transform(cells[sources])
        return cells[: len(self.transforms)].T

    def players(self, n_columns: int) -> tuple[Ints, list[Transform]]:
        """Group the inputs as they are explained. Return each one's player, and the shared inputs.

        The first `n_columns` players are the columns, each with the inputs that read it alone. An
        input that reads several is a further player, whose effect its sources share.
        """
        shared = [each for each in self.transforms if each.sources[1:]]
        further = iter(range(n_columns, n_columns + len(shared)))
        found = [next(further) if t.sources[1:] else t.sources[0] for t in self.transforms]
        return np.array(found, np.int64), shared

    def describe_derived(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """List the inputs that `derived=none` rules out, given the names of the columns."""
        by_input = ((t, [names[j] for j in t.sources]) for t in self.transforms if t.label)
        return [{"kind": t.label, "input": t.name(*own), "sources": own} for t, own in by_input]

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
        for each in self.transforms:
            if not all(0 <= j < len(columns) for j in each.sources):
                raise malformed("an input has no column")
            if not each.fits(*(columns[j] for j in each.sources)):
                raise malformed(
                    f'an input does not fit the column "{columns[each.sources[0]].name}"'
                )
        spare = range(len(columns), len(columns) * (1 + MAX_OUTPUTS))
        if not all(each.column in spare for each in self.word_scores):
            raise malformed("a word score has no column of its own")
