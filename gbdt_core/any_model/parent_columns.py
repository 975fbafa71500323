"""Keep a retraining from losing one of its parent's columns unnoticed."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.data import Table
from gbdt_core.data.table.cells import listed
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting import ForecastModel
from gbdt_core.training import TrainOptions

OptionsT = TypeVar("OptionsT", bound=TrainOptions)


@dataclass(frozen=True)
class ParentColumns:
    """The columns that a model learnt from, and the options by which they were selected."""

    used: list[str]
    columns: list[str] | None
    ignore: list[str] | None

    @classmethod
    def of(cls, model: AnyModel) -> Self:
        """Return those of a model of either kind."""
        if isinstance(model, ForecastModel):
            others = model.maker.others.describe()
            used = [*others["known_ahead"], *others["past_only"], *others["fixed"]]
        else:
            used = [column.name for column in model.schema.columns]
        options = tree_model(model).report.provenance.get("options", {})
        return cls(used, options.get("columns"), options.get("ignore"))


def options_for_table(options: OptionsT, table: Table, parent: ParentColumns) -> OptionsT:
    """Return a retraining's options without the parent's columns that its table lacks.

    The table is refused unless `ignore` or `columns` leaves each of those out.
    """
    if table.layout == "sparse":  # a column that no row mentions is still one of its columns
        return options
    positions = table.locate(parent.used)
    absent = [name for name, at in zip(parent.used, positions, strict=True) if at is None]
    if not absent:
        return options
    selected = set(absent if options.columns is None else options.columns)
    selected -= set(options.ignore or ())
    if wanted := [name for name in absent if name in selected]:
        message = (
            f"The table has no column {listed(wanted, 10)}, which the model learnt from. Add the "
            "column or correct its name. To train without it, name it in ignore."
        )
        raise GBDTError("missing_column", message, wanted[0])
    if options.ignore and set(options.ignore) <= set(absent):
        # To drop a column must not let in those that the parent was kept from.
        options = options.model_copy(update={"columns": parent.columns, "ignore": parent.ignore})
    return _without_columns(options, set(absent))


def _without_columns(options: OptionsT, names: Set[str]) -> OptionsT:
    """Return options in which no list or map of columns mentions any of `names`."""
    lists_and_maps = {"columns", "ignore", "types", "level_order", "known_ahead"}
    changes = _without(options.model_dump(include=lists_and_maps, exclude_none=True), names)
    constraints = options.params.model_dump(include={"monotone", "interactions"}, exclude_none=True)
    changes["params"] = options.params.model_copy(update=_without(constraints, names))
    return options.model_copy(update=changes)


def _without(options: dict[str, Any], names: Set[str]) -> dict[str, Any]:
    return {option: _pruned(value, names) for option, value in options.items()}


def _pruned(value: Any, names: Set[str]) -> Any:
    """Remove `names` from a map by column, a list of columns, or a list of such lists."""
    if isinstance(value, dict):
        return {name: each for name, each in value.items() if name not in names}
    if not isinstance(value, list):
        return value
    kept = [_pruned(each, names) for each in value if isinstance(each, list) or each not in names]
    return [each for each in kept if each != []]
