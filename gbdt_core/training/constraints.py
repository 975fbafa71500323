"""What `monotone` and `interactions` ask of the user's columns, and so of the trees' inputs."""

from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Self

from gbdt_core.data import Schema
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.features import Features, Transform
from gbdt_core.params import Params
from gbdt_core.tree.features import Constraint

_MAX_SETS = 64  # of two columns or more: each is a bit


@dataclass(frozen=True)
class Constraints:
    """Each field is [column]. A column that is in no set interacts with no other."""

    monotone: tuple[int, ...]  # the direction, or 0
    sets: tuple[int, ...]  # one bit for each set of `interactions` that holds it

    @classmethod
    def from_params(cls, params: Params, schema: Schema) -> Self:
        """Return what the params ask for, or refuse them if they name an unfit column."""
        return cls(_directions(params, schema), _sets(params, schema))

    def allows(self, transform: Transform) -> bool:
        """Say whether an input's columns may all interact."""
        return len(transform.sources) == 1 or self._common_sets(transform) > 0

    def of(self, features: Features) -> list[Constraint]:
        """Return the constraint of each input."""
        n_columns = len(self.sets)
        constraints = []
        for position, transform in enumerate(features.transforms):
            source = transform.sources[0]
            direction = self.monotone[source] if transform.is_identity else 0
            # An input that reads several columns counts as a further column of its own.
            column = n_columns + position if len(transform.sources) > 1 else source
            constraints.append(Constraint(direction, self._common_sets(transform), column))
        return constraints

    def _common_sets(self, transform: Transform) -> int:
        return reduce(and_, (self.sets[j] for j in transform.sources))


def _directions(params: Params, schema: Schema) -> tuple[int, ...]:
    wanted = params.monotone or {}
    has_order = {column.name: column.has_order for column in schema.columns}
    for name in wanted:
        if not has_order.get(name):
            fault = (
                "a category, which has no order. List its levels, lowest first, in level_order"
                if name in has_order
                else "not a column in use. Name a number or date column"
            )
            message = f'monotone names "{name}", but that is {fault}.'
            raise GBDTError("invalid_option", message, name)
    return tuple(wanted.get(column.name, 0) for column in schema.columns)


def _sets(params: Params, schema: Schema) -> tuple[int, ...]:
    if params.interactions is None:
        return (1,) * len(schema.columns)
    given = [] if params.interactions == "none" else params.interactions
    bits = dict.fromkeys([*schema.offered, *(column.name for column in schema.columns)], 0)
    if unknown := [name for names in given for name in names if name not in bits]:
        message = f"interactions names {shown(unknown[0])}, which is not a column to learn from."
        raise GBDTError("invalid_option", f"{message} Take it out.", unknown[0][:200])
    sets = [names for names in given if len(names) > 1]
    if len(sets) > _MAX_SETS:
        message = f"interactions has {len(sets):,} sets, past the limit of {_MAX_SETS}. Merge some."
        raise GBDTError("invalid_option", message)
    for k, names in enumerate(sets):
        for name in names:
            bits[name] |= 1 << k
    return tuple(bits[column.name] for column in schema.columns)
