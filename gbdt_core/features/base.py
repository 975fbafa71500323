"""What a feature transform knows: its columns, its values, its name, and how it is written out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, Field

from gbdt_core.codegen.graph import Graph
from gbdt_core.codegen.sql import Query, no_sql
from gbdt_core.compute.arrays import Floats, Ints, StoredFloats
from gbdt_core.data import Column, Dataset
from gbdt_core.data.text import Texts
from gbdt_core.errors import GBDTError
from gbdt_core.objectives import Objective

Count = Annotated[int, Field(ge=0, lt=2**31)]
# Takes an input's values [row], and gives the mean raw scores [output, row] of rows of which only
# that input is known, up to a constant for each output.
MainEffect = Callable[[Floats], Floats]


@dataclass(frozen=True)
class TrainingRows:
    """All that transforms may be fitted on."""

    data: Dataset  # its targets have the weights that the trees are fitted by
    objective: Objective
    monotone: Sequence[int]  # each column's constraint, or 0; a transform must keep it or stay out
    seed: int
    # What a first forest's splits gained: on a column, or on two columns one after the other.
    gains: Mapping[tuple[int, ...], float] = field(default_factory=dict)
    # Gives a number [row] that each row shares with its copies, or None if there are none. It is a
    # function so that a training which learns no input from the labels never looks for them.
    copies: Callable[[], Ints | None] = lambda: None

    @property
    def fold_groups(self) -> Ints | None:
        """A number [row] shared by the rows that belong in one fold: a group, or else copies."""
        group = self.data.targets.group
        return self.copies() if group is None else group


class Transform(ABC):
    """Computes one input of the trees from one or several columns of an encoded table.

    Each kind also has a function that fits such transforms. It takes `TrainingRows`, and yields a
    `Fitted` pair for each input that it offers.
    """

    kinds: ClassVar[tuple[str, ...]]  # the values of `kind` under which it is stored
    is_identity: ClassVar[bool] = False  # whether the input is its column, unchanged
    reads_text: ClassVar[bool] = False  # whether it also reads its one source's texts
    sources: tuple[int, ...]  # the positions of the columns that it reads
    n_levels: int | None = None  # if it is set, the input is a category, and is split by sets
    label: str | None = None  # what `chosen.derived` calls its kind, if `derived=none` rules it out
    part: str | None = None  # the calendar part that a tree's split reports

    @abstractmethod
    def transform(self, cells: Floats) -> Floats:
        """Return the input [row], given its sources' cells [source, row]. NaN is missing."""

    @property
    def shared_work(self) -> Hashable:
        """A key that is equal for transforms of the same sources that are best computed at once."""
        return self

    def transform_together(self, group: Sequence[Self]) -> Callable[[Floats], Floats]:
        """Return a function from cells [source, row] to the inputs [transform, row] of a group.

        All of the group have this transform's `shared_work`.
        """
        return lambda cells: np.array([each.transform(cells) for each in group])

    def transform_texts(self, cells: Floats, texts: Texts) -> Floats:
        """Return the input [row], given its source's cells [1, row] and texts, if it `reads_text`.

        A category has texts only in the rows whose level is new. Where a column has none at all,
        `transform` is called instead.
        """
        return self.transform(cells)

    def word_weights(self, texts: Texts, row: int, output: int) -> dict[str, float]:
        """Return how far each word of a row's text pushes an output through this input."""
        return {}

    @property
    def needed_sources(self) -> tuple[int, ...]:
        """The sources without which the input counts as missing."""
        return self.sources

    def shares(self) -> Floats:
        """Return each source's share [source] of the gain of a split on this input."""
        return np.full(len(self.sources), 1 / len(self.sources))

    def share_effects(self, effects: Floats, cells: Floats, main_effect: MainEffect) -> Floats:
        """Divide the input's SHAP values [output, row] among its sources [source, output, row].

        `cells` [source, row] are those of the rows that are explained.
        """
        return self.shares()[:, None, None] * effects

    def with_typical(self, sample: Floats) -> Self:
        """Return the transform with what `share_effects` needs to know of typical rows.

        If it does not hold that yet, it learns it from the cells `sample` [source, row].
        """
        return self

    def by_level(self, n_levels: int) -> Floats:
        """Return the input for each level of its one source, a category, and lastly for a gap."""
        return self.transform(np.append(np.arange(n_levels), np.nan)[None])

    @abstractmethod
    def fits(self, *columns: Column) -> bool:
        """Say whether it can read sources of these types. A stored model is checked with this."""

    def name(self, *names: str) -> str:
        """Return what a rule calls the input, given the names of its sources."""
        return names[0]

    def show(self, threshold: float) -> str | None:
        """Put a threshold on the input into words, or return None if the number will do."""
        return None

    @abstractmethod
    def to_stored(self) -> dict[str, Any]:
        """Return its `kind` and its state, as built-ins and arrays."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Undo `to_stored`. Trust nothing, and raise a ValueError for what does not fit."""

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        """Add `transform` to a graph, and return the name of its result, doubles [row, 1].

        `columns` name the encoded sources, which are doubles [row, 1] too. A transform of one
        category needs no such method, since it is written as a table of its levels.
        """
        message = "The model has an input that ONNX cannot compute. Export it as json."
        raise GBDTError("unsupported_model", message)

    def to_sql(self, query: Query, *columns: str) -> str:
        """Return `transform` as an expression of a query, in which NULL is missing.

        `columns` name the encoded sources. As for ONNX, a transform of one category needs none.
        """
        reason = f'The model has an input of the kind "{self.kinds[0]}"'
        raise no_sql(reason, "Train it with derived=none.")


# A transform, and its out-of-fold values [row] for the training rows if it looked at their labels.
Fitted = tuple[Transform, Floats | None]


class StoredInput(BaseModel):
    """How a transform of a single column is stored."""

    source: Count
    kind: str
    n_levels: Count = 0
    lookup: StoredFloats | None = None
