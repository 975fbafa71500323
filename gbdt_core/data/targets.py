"""What a model is fitted to: each row's label, and the columns that go with it."""

from dataclasses import dataclass
from typing import Self

from gbdt_core.compute.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Targets:
    """Each field has one entry for each row, or is None if the table has no such column."""

    labels: Floats  # a number, a class's position, or the positive class's probability
    weight: Floats | None = None  # with a mean of 1
    offset: Floats | None = None  # added to the raw score
    group: Ints | None = None  # rows with the same number are held out together
    time: Floats | None = None  # the latest rows are held out

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints) -> Self:
        """Return the targets of the rows at these positions."""
        return type(self)(**{k: v[rows] for k, v in vars(self).items() if v is not None})
