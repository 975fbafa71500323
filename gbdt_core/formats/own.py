"""Our own JSON: the stored form, with its arrays as lists."""

from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from gbdt_core.errors import malformed
from gbdt_core.formats.refusals import wrong_format
from gbdt_core.formats.stored import from_stored, to_stored
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.provenance import fingerprint

FORMAT_NAME = "gbdt-service"


def write_json(model: Model) -> bytes:
    return orjson.dumps({"format": FORMAT_NAME, **to_stored(model)}, default=_listed)


def read_json(data: bytes, limits: Limits) -> Model:
    try:
        stored = orjson.loads(data)
    except orjson.JSONDecodeError:
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT_NAME:
        raise wrong_format("our own JSON")
    if _is_deeper(stored.get("report"), limits.max_nesting):
        raise malformed(f"its report is nested more than {limits.max_nesting} deep")
    model = from_stored(stored)
    # The file may have been edited, and its fingerprint should not then vouch for it.
    digest = fingerprint(model.schema, model.forest, model.link)
    provenance = model.report.provenance | {"fingerprint": digest}
    return replace(model, report=replace(model.report, provenance=provenance))


def _listed(array: Any) -> Any:
    """JSON has no infinity and no NaN, so those go as the texts "inf", "-inf" and "nan"."""
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return array.tolist()
    cells = array.astype(object)
    cells[~finite] = array[~finite].astype(str)
    return cells.tolist()


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)
