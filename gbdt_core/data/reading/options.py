"""Find the reading options that a model has set for one of its columns.

Every field of `Column` and of `Schema` counts as such an option, unless it is listed here. So a new
field stops the exports and the shortcuts of the columns that have it, until they provide for it.
"""

from dataclasses import MISSING, fields

from gbdt_core.data.schema import Column, ColumnType, Schema

# These say which columns there are, or give rise to warnings or refusals, but change no value.
_NOT_OPTIONS = frozenset(
    {"low", "high", "has_missing", "is_ordered", "is_fraction"}
    | {"weight", "offset", "open_ended", "offered", "layout", "file_columns"}
    | {"absent_is_missing", "fills_merged_cells"}  # a file's reader has applied these already
)
# These hold for the whole table, but bear on one type of column.
_ONLY_FOR: dict[str, ColumnType] = {
    "decimal": "number",
    "spelling": "category",
    "date_order": "datetime",
    "timezone": "datetime",
    "latest_year": "datetime",
}


def options_of(schema: Schema, column: Column) -> frozenset[str]:
    """Return the names of the options that bear on a column and differ from their defaults."""
    options = set(_changed_fields(column))
    for name, value in _changed_fields(schema).items():
        if name == "notation":
            options.update(schema.notation)
        elif name == "percent_columns":
            if column.name in schema.percent_columns:
                options.add(name)
        elif not isinstance(value, dict) or column.name in value:  # a dict is keyed by column
            options.add(name)
    of_other_types = {name for name, kind in _ONLY_FOR.items() if kind != column.type}
    return frozenset(options - of_other_types)


def _changed_fields(record: Column | Schema) -> dict[str, object]:
    """Return the values, by name, of the fields that are options and are not at their defaults."""
    changed = {}
    for field in fields(record):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if default is MISSING or field.name in _NOT_OPTIONS:
            continue
        value = getattr(record, field.name)
        if value != default:
            changed[field.name] = value
    return changed
