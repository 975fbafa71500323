"""Refuse the models for which LightGBM would give another answer.

Its trees compare a column's cells as they are given. It has no way to parse a cell, to compute an
input from several, or to add an offset.
"""

import numpy as np

from gbdt_core.data.reading import AnyReading, readings_of
from gbdt_core.data.table.cells import listed, shown
from gbdt_core.errors import GBDTError
from gbdt_core.features.known import IsKnown
from gbdt_core.model import Model
from gbdt_core.model.forest import Forest
from gbdt_core.model.formats.imported_model import MAX_CATEGORY_BYTES
from gbdt_core.model.formats.lightgbm import TINY
from gbdt_core.objectives.classification import BinarySquaredError
from gbdt_core.objectives.several import MultiGamma, MultiPoisson

# The reading options that change no real number and no level, or that `_check_column` looks into.
_KNOWN_OPTIONS = frozenset(
    {"is_flag", "missing_words", "decimal", "units", "currencies", "percent_columns"}
    | {"levels", "spelling", "other_codes", "missing_values", "missing_numbers"}
)


def check_model(model: Model, forest: Forest) -> None:
    """Refuse a model that the format cannot hold. `forest` is its own, less the unused inputs."""
    _check_objective(model)
    if model.schema.offset is not None:
        reason = f"The model adds the column {shown(model.schema.offset)} as its offset"
        raise _no_lightgbm(reason, "Train it without offset, or export it as onnx or sql.")
    for reading in readings_of(model.schema):
        _check_column(reading)
    _check_inputs(model, forest)
    if model.report.mode != "imported":  # other libraries write a split at 0 as one just beside it
        _check_thresholds(model, forest)


def check_set_size(n_bits: int) -> None:
    """Refuse a model whose category splits take `n_bits`, if that is too many to import again."""
    if n_bits > 8 * MAX_CATEGORY_BYTES:
        reason = f"The model has over {8 * MAX_CATEGORY_BYTES:,} category splits times levels"
        raise _no_lightgbm(reason, "Merge the rare levels, or train it with fewer trees.")


def _no_lightgbm(reason: str, remedy: str) -> GBDTError:
    message = f"{reason}, so it cannot be exported in LightGBM's format. {remedy}"
    return GBDTError("unsupported_model", message)


def _check_objective(model: Model) -> None:
    objective = model.objective
    if objective.link.name == "sort":
        reason = "The model sorts several quantiles so that they never cross"
        raise _no_lightgbm(reason, "Train a model for each quantile.")
    if isinstance(objective, BinarySquaredError):
        reason = "The model clips its probabilities to the range from 0 to 1"
        raise _no_lightgbm(reason, "Train it with loss=log_loss.")
    if isinstance(objective, MultiPoisson | MultiGamma):
        reason = "The model has several targets on the log scale"
        raise _no_lightgbm(reason, "Train a model for each target.")


def _check_column(reading: AnyReading) -> None:
    column = reading.column
    name = shown(column.name)
    if column.type == "text":
        reason = f"The model reads the text column {name}"
        raise _no_lightgbm(reason, "Train it with that column in ignore.")
    if column.type == "datetime":
        remedy = "Train it with that column in ignore, and with any parts that matter as numbers."
        raise _no_lightgbm(f"The model reads the dates in {name}", remedy)
    if column.type == "number" and reading.missing_values.numbers:
        reason = f"The model takes {listed(reading.missing_values.numbers)} in {name} for missing"
        remedy = "Leave such cells blank in the table, and train it without missing_values."
        raise _no_lightgbm(reason, remedy)
    if column.other_codes is not None:
        reason = f"The model does not know how many codes {name} has"
        raise _no_lightgbm(reason, "Import it again with level_order.")
    if unknown := reading.options - _KNOWN_OPTIONS:
        reason = f"The model reads the column {name} by the option {min(unknown)}"
        raise _no_lightgbm(reason, "Export it as json.")


def _check_inputs(model: Model, forest: Forest) -> None:
    """Refuse an input that is neither a column nor a function of one category's level."""
    columns = model.schema.columns
    names = []
    settings = set()
    for transform in forest.features.transforms:
        sources = [columns[j] for j in transform.sources]
        is_of_one_category = len(sources) == 1 and sources[0].type == "category"
        if transform.is_identity or (is_of_one_category and not transform.reads_text):
            continue
        names.append(transform.name(*(source.name for source in sources)))
        settings.add("holdout=random" if isinstance(transform, IsKnown) else "derived=none")
    if names:
        reason = f"The model's trees split on inputs that are not columns: {listed(names, 3)}"
        raise _no_lightgbm(reason, f"Train it with {' and '.join(sorted(settings))}.")


def _check_thresholds(model: Model, forest: Forest) -> None:
    """Refuse a split between numbers that LightGBM reads as zero."""
    splits = forest.nodes[forest.nodes["input"] >= 0]
    sizes = np.abs(splits["threshold"])
    for position in np.unique(splits["input"][(sizes > 0) & (sizes < TINY)]):
        column = model.schema.columns[forest.features[position].sources[0]]
        if column.type == "number":
            reason = f"The model tells apart numbers in {shown(column.name)} that are below 1e-35"
            raise _no_lightgbm(reason, "Train it on that column's logarithm, or in a smaller unit.")
