"""What a loss compares scores with."""

from dataclasses import dataclass
from typing import Self

from gbdt_core.compute.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Labels:
    y: Floats
    weight: Floats | None = None
    offset: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | Bools) -> Self:
        weight, offset = (
            None if part is None else part[rows] for part in (self.weight, self.offset)
        )
        return type(self)(self.y[rows], weight, offset)
