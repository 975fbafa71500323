"""Read and write the model files that users exchange. None of these formats can hold code.

To add a format, write a module with its reader or its writer, and add a line to `READERS` or to
`WRITERS`. The service's routes and the estimators take their choices from these tables.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from gbdt_core.any_model import AnyModel, json_file, tree_model
from gbdt_core.capabilities import check_export
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.model import Model
from gbdt_core.model.formats import lightgbm, lightgbm_writer, onnx, sql, xgboost
from gbdt_core.model.formats.importing import Names, WrongFormatError, check_size

# A reader raises `WrongFormatError` for a file in another format, and else only `GBDTError`.
READERS: dict[str, Callable[[bytes, Names, Limits], AnyModel]] = {
    "json": json_file.read_json,
    "lightgbm": lightgbm.read_lightgbm,
    "xgboost": xgboost.read_xgboost,
}
WRITERS: dict[str, Callable[..., bytes]] = {
    "json": json_file.write_json,
    "onnx": onnx.write_onnx,
    "sql": sql.write_sql,
    "lightgbm": lightgbm_writer.write_lightgbm,
}
# A writer that is listed here takes its options after the model.
_WRITER_OPTIONS: dict[str, type[BaseModel]] = {"json": json_file.JsonOptions, "sql": sql.SqlOptions}

if TYPE_CHECKING:  # a type checker cannot follow a computed Literal, but pydantic can
    ImportFormat = str
    ExportFormat = str
else:
    ImportFormat, ExportFormat = Literal[*READERS], Literal[*WRITERS]

_LARGEST_SUM = 1e300  # leaves room for the differences of sums that SHAP takes


def write_model(model: AnyModel, format: ExportFormat, **options: Any) -> bytes:
    """Return a model as the bytes of a file. `options` are those that the format takes."""
    _check_format(format, WRITERS)
    for name in options:
        _check_option(name, format)
    check_export(tree_model(model).schema.target.task, format)
    if format != "json":  # the other formats hold only trees
        model = tree_model(model)
    if format not in _WRITER_OPTIONS:
        return WRITERS[format](model)
    try:
        checked = _WRITER_OPTIONS[format].model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise GBDTError("invalid_option", f"{fault['loc'][0]}: {fault['msg']}.") from None
    return WRITERS[format](model, checked)


def read_model(
    data: bytes, format: ImportFormat, names: Names | None = None, limits: Limits = DEFAULT_LIMITS
) -> AnyModel:
    """Return the valid model in a file's bytes or, whatever else they hold, raise a `GBDTError`."""
    _check_format(format, READERS)
    # Extreme numbers may overflow while they are read. They are refused once the model is built.
    with np.errstate(all="ignore"):
        try:
            model = READERS[format](data, names or Names(), limits)
        except WrongFormatError as wanted:
            others = " or ".join(name for name in READERS if name != "json")
            remedy = f"Set format to the one that it has: json for our own, {others}."
            message = f"The file is not {wanted}, or not all of it. {remedy}"
            raise GBDTError("invalid_model", message) from None
        _check_limits(tree_model(model), limits)
    return model


def _check_format(format: str, known: Collection[str]) -> None:
    if format not in known:
        raise GBDTError("invalid_option", f'format is "{format}". Use one of {", ".join(known)}.')


def _check_option(name: str, format: str) -> None:
    """Refuse an option of an export that this format does not take."""
    formats = [each for each, options in _WRITER_OPTIONS.items() if name in options.model_fields]
    if format not in formats:
        remedy = f"Set format to {formats[0]}, or leave it out." if formats else "Leave it out."
        raise GBDTError("invalid_option", f"{name} does not apply to {format}. {remedy}")


def _check_limits(model: Model, limits: Limits) -> None:
    """Refuse a model that is too large, or whose numbers would overflow when added up."""
    forest = model.forest
    check_size(limits, "max_columns", len(model.schema.columns), "columns")
    check_size(limits, "max_classes", forest.n_outputs, "outputs")
    check_size(limits, "max_trees", forest.n_trees, "trees")
    check_size(limits, "max_nodes", len(forest.nodes), "nodes")
    check_size(limits, "max_leaves", (forest.max_tree_nodes + 1) // 2, "leaves in one tree")
    parts = (forest.base, *(forest.nodes[name] for name in ("value", "cover", "gain")))
    if not all(np.abs(part).sum() < _LARGEST_SUM for part in parts):
        raise malformed("its numbers are too large to add up")
