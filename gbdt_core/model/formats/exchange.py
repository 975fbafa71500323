"""Models to and from the files that users exchange. None of these formats can hold code."""

from importlib.util import find_spec
from typing import Literal, get_args

import numpy as np

from gbdt_core.errors import GBDTError, malformed
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.model import Model
from gbdt_core.model.formats.foreign import Names, adopt
from gbdt_core.model.formats.lightgbm import read_lightgbm
from gbdt_core.model.formats.refusals import check_size
from gbdt_core.model.formats.stored import read_json, write_json
from gbdt_core.model.formats.xgboost import read_xgboost

ExportFormat = Literal["json", "onnx"]
ImportFormat = Literal["json", "lightgbm", "xgboost"]

_LARGEST_SUM = 1e300  # leaves room for differences of sums, as SHAP takes them


def write_model(model: Model, format: ExportFormat) -> bytes:
    _check_format(format, get_args(ExportFormat))
    if format == "json":
        return write_json(model)
    if find_spec("onnx") is None:
        message = 'ONNX export needs an extra. Install it with: pip install ".[onnx]"'
        raise GBDTError("missing_extra", message)
    from gbdt_core.model.formats.onnx import write_onnx

    return write_onnx(model)


def read_model(
    data: bytes, format: ImportFormat, names: Names | None = None, limits: Limits = DEFAULT_LIMITS
) -> Model:
    """Whatever the bytes are, the outcome is a sound model or a `GBDTError`."""
    _check_format(format, get_args(ImportFormat))
    names = names or Names()
    if format == "json" and names != Names():
        message = "Our own JSON names its target, features and classes. Leave those options out."
        raise GBDTError("invalid_option", message)
    # Wild numbers overflow on the way. They are refused once the model stands.
    with np.errstate(all="ignore"):
        if format == "json":
            model = read_json(data, limits)
        else:
            read = read_lightgbm if format == "lightgbm" else read_xgboost
            model = adopt(read(data, limits), names)
        _check_scale(model, limits)
    return model


def _check_format(format: str, known: tuple[str, ...]) -> None:
    if format not in known:
        raise GBDTError("invalid_option", f'format is "{format}". Use one of {", ".join(known)}.')


def _check_scale(model: Model, limits: Limits) -> None:
    forest = model.forest
    check_size(limits, "max_columns", len(model.schema.columns), "columns")
    check_size(limits, "max_classes", forest.n_outputs, "outputs")
    check_size(limits, "max_trees", forest.n_trees, "trees")
    check_size(limits, "max_nodes", len(forest.nodes), "nodes")
    most_leaves = (int(np.diff(forest.tree_starts).max(initial=0)) + 1) // 2
    check_size(limits, "max_leaves", most_leaves, "leaves in one tree")
    parts = (forest.base, *(forest.nodes[name] for name in ("value", "cover", "gain")))
    if not all(np.abs(part).sum() < _LARGEST_SUM for part in parts):
        raise malformed("its numbers are too large to add up")
