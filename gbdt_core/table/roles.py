"""Which of a table's columns the options mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from gbdt_core.errors import GBDTError
from gbdt_core.table.cells import listed, shown
from gbdt_core.table.kinds import ColumnType
from gbdt_core.table.options import TableOptions
from gbdt_core.table.raw import Table


@dataclass(frozen=True)
class Roles:
    """The options' columns, by position in the table."""

    special: dict[str, int]  # target, weight, offset, group and time, where given
    features: list[int]
    types: dict[int, ColumnType]


def find_roles(table: Table, options: TableOptions) -> Roles:
    named = options.model_dump(include={"target", "weight", "offset", "group", "time"})
    named["target"] = table.target if options.target is None else options.target
    special: dict[str, int] = {}
    for role, name in named.items():
        if name is not None:
            [position] = table.require([name], f"named by {role}")
            taken = [other for other in special if special[other] == position]
            if taken and {role, taken[0]} != {"group", "time"}:
                message = f"Column {shown(name)} is both {taken[0]} and {role}. Choose one."
                raise GBDTError("invalid_option", message, name)
            special[role] = position
    if options.columns is not None and options.ignore is not None:
        raise GBDTError("invalid_option", "Give columns or ignore, not both.")
    left_out = {position for role, position in special.items() if role != "time"}
    left_out.update(table.require(options.ignore or [], "named by ignore"))
    wanted: Sequence[int] = range(len(table.names))
    if options.columns is not None:
        wanted = table.require(list(dict.fromkeys(options.columns)), "named by columns")
    types = options.types or {}
    declared = dict(zip(table.require(list(types), "named by types"), types.values(), strict=True))
    return Roles(special, [position for position in wanted if position not in left_out], declared)


def require_target(table: Table, roles: Roles) -> int:
    if "target" not in roles.special:
        message = f"Say which column to predict: set target to one of {listed(table.names, 20)}."
        raise GBDTError("missing_target", message)
    return roles.special["target"]


def offered_names(table: Table, roles: Roles, n_used: int) -> tuple[str, ...]:
    """A schema's `offered`: empty where it would only repeat the columns in use."""
    positions = range(table.n_unnamed) or roles.features
    is_same = n_used == len(positions) and list(positions) == roles.features
    if table.n_unnamed and not set(roles.features) <= set(positions):
        positions = roles.features
    return () if is_same else tuple(table.names[position] for position in positions)
