"""Our own JSON file, which holds the stored form of a model."""

from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, Field

from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.any_model.stored import from_stored, to_stored
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.forecasting import ForecastModel
from gbdt_core.limits import Limits
from gbdt_core.model.fingerprint import fingerprint
from gbdt_core.model.formats.importing import Names, WrongFormatError, parse_json
from gbdt_core.model.sharing import without_rows

FORMAT_NAME = "gbdt-service"


class JsonOptions(BaseModel, extra="forbid"):
    """What a JSON file holds beside that which it takes to predict."""

    with_rows: bool = Field(
        False,
        description="For JSON: keep the training rows, targets, extremes and series' history.",
    )


def write_json(model: AnyModel, options: JsonOptions) -> bytes:
    """Return the stored form of a model as a JSON file."""
    if not options.with_rows:
        model = model.without_rows() if isinstance(model, ForecastModel) else without_rows(model)
    return orjson.dumps({"format": FORMAT_NAME, **to_stored(model)}, default=_to_list)


def read_json(data: bytes, names: Names, limits: Limits) -> AnyModel:
    """Return the model in a file that `write_json` wrote. It takes no `names`."""
    if names != Names():
        message = "Our own JSON names its target, features and classes. Leave those options out."
        raise GBDTError("invalid_option", message)
    too_deep = malformed(f"its report is nested more than {limits.max_nesting} deep")
    try:
        stored = parse_json(data)
    except ValueError as error:
        if str(error).startswith("recursion limit") and b'"report"' in data:
            raise too_deep from None
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT_NAME:
        raise WrongFormatError("our own JSON")
    if _is_deeper(stored.get("report"), limits.max_nesting):
        raise too_deep
    model = from_stored(stored)
    # The file may have been edited since its fingerprint was taken, so take it again.
    trees = tree_model(model)
    trees.report.provenance["fingerprint"] = fingerprint(
        trees.schema, trees.forest, trees.objective
    )
    return model


def _to_list(array: Any) -> Any:
    """Return an array as lists, with "inf", "-inf" and "nan" for the numbers that JSON lacks."""
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return array.tolist()
    cells = array.astype(object)
    cells[~finite] = array[~finite].astype(str)
    return cells.tolist()


def _is_deeper(value: object, levels: int) -> bool:
    """Say whether lists and dicts are nested more than `levels` deep in a value."""
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)
