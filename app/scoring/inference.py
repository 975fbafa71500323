"""The answers of the Open Inference Protocol: a model's metadata, and its outputs as tensors."""

import difflib
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from starlette.responses import Response

from app.cache import LoadedModel
from app.monitoring.recorder import Tally
from app.requests.options import validated
from app.requests.tensors import LENGTH_HEADER, NUMBER_TYPES, InferenceRequest, WantedOutput
from app.scoring.predict import PredictOptions, Scorer
from app.scoring.writers import JsonResponse, to_json
from gbdt_core.data import Table
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model

_OUTPUTS = (
    "predictions",
    "probabilities",
    "target_probabilities",
    "ranks",
    "survival",
    "intervals",
)
_ON_REQUEST = ("contributions", "base_value", "offsets")
_OPTIONS = ("n_rounds", "interval", "threshold", "times", "row_id")
_OF_THE_PROTOCOL = ("binary_data_output", "content_type", "headers", "priority", "timeout")
_DATATYPES = {np.dtype(code): name for name, code in NUMBER_TYPES.items()}


def metadata(name: str, loaded: LoadedModel) -> dict[str, Any]:
    """Describe a model's inputs, as one tensor for each column, and its outputs."""
    model = loaded.row_model()
    forest = loaded.model.forest
    types = {column.name: column.type for column in model.schema.columns}
    if model.schema.offset:
        types[model.schema.offset] = "number"
    inputs = [
        {"name": k, "datatype": "FP64" if v == "number" else "BYTES", "shape": [-1, 1]}
        for k, v in types.items()
    ]
    sample = model.objective.answer(np.zeros((1, forest.n_outputs)))
    parts = (forest.n_rounds,) if forest.n_outputs == 1 else (forest.n_outputs, forest.n_rounds)
    arrays = {k: _typed(model, sample[k]) for k in _OUTPUTS if sample.get(k) is not None}
    outputs = [
        {"name": k, "datatype": _datatype(v), "shape": [-1, *v.shape[1:]]}
        for k, v in arrays.items()
    ]
    outputs.append({"name": "contributions", "datatype": "FP64", "shape": [-1, *parts]})
    return {
        "name": name,
        "versions": [loaded.id],
        "platform": "gbdt",
        "inputs": inputs,
        "outputs": outputs,
    }


def inference_response(
    name: str, tally: Tally, request: InferenceRequest, table: Table, scorer: Scorer
) -> Response:
    """Score a request's table, and answer with the outputs that it asks for."""
    loaded = tally.loaded
    parameters = request.parameters or {}
    wanted = request.outputs
    _refuse_misspelt_options(parameters)
    given = {key: parameters[key] for key in _OPTIONS if key in parameters}
    asked = "trees" if any(output.name == "contributions" for output in wanted or ()) else "none"
    options = _options(asked, given) if given else _usual_options(asked)
    fields, _ = scorer.fields(tally, table, options)
    wanted = wanted or [WantedOutput(name=key) for key in _OUTPUTS if fields.get(key) is not None]
    outputs, binary = [], []
    for output in {each.name: each for each in wanted}.values():
        if output.name not in (*_OUTPUTS, *_ON_REQUEST) or fields.get(output.name) is None:
            raise _unknown_output_error(output.name, fields)
        array = _typed(loaded.model, fields[output.name])
        tensor: dict[str, Any] = {
            "name": output.name,
            "datatype": _datatype(array),
            "shape": array.shape,
        }
        if (output.parameters or {}).get("binary_data", parameters.get("binary_data_output")):
            binary.append(_packed(array))
            tensor["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            tensor["data"] = array.ravel()
            if array.dtype == object:
                tensor["parameters"] = {"content_type": "str"}
        outputs.append(tensor)
    answer: dict[str, Any] = {
        "model_name": name,
        "model_version": loaded.id,
        "id": request.id or "",
        "outputs": outputs,
    }
    if fields["warnings"]:
        answer["parameters"] = {"warnings": " ".join(each.message for each in fields["warnings"])}
    if not binary:
        return JsonResponse(answer)
    head = to_json(answer)
    return Response(
        b"".join([head, *binary]), 200, {LENGTH_HEADER: str(len(head))}, "application/octet-stream"
    )


def _unknown_output_error(name: str, fields: dict[str, Any]) -> GBDTError:
    """Return the refusal of an output that is not among the `fields` of this model's answer."""
    offered = [
        key
        for key in (*_OUTPUTS, *_ON_REQUEST)
        if key == "contributions" or fields.get(key) is not None
    ]
    message = f"There is no output {shown(name)}. Ask for: {', '.join(offered)}."
    return GBDTError("unknown_output", message)


def refuse_options_in_query(keys: Iterable[str]) -> None:
    """Refuse an option among the keys of a request's query. Any other key may be a gateway's."""
    for key in keys:
        if key in _OPTIONS:
            message = f"{shown(key)} does not go in the query. Put it in the request's parameters."
            raise GBDTError("unknown_option", message)


def _refuse_misspelt_options(keys: Iterable[str]) -> None:
    """Refuse a parameter that is nearly an option. Clients add others, which mean nothing here."""
    for key in keys:
        if key in _OPTIONS or key in _OF_THE_PROTOCOL:
            continue
        if close := difflib.get_close_matches(key[:100].lower(), _OPTIONS, 1, cutoff=0.85):
            message = f"{shown(key)} is not a parameter. Did you mean {shown(close[0])}?"
            raise GBDTError("unknown_option", message)


def _options(contributions: str, given: dict[str, Any]) -> PredictOptions:
    if isinstance(times := given.get("times"), str | int | float):  # a parameter cannot be a list
        given["times"] = str(times).split(",")
    return validated(PredictOptions, given | {"contributions": contributions})


@lru_cache
def _usual_options(contributions: str) -> PredictOptions:
    return _options(contributions, {})


def _typed(model: Model, values: Any) -> np.ndarray[Any, Any]:
    """Return an output as an array of numbers or booleans, or else of strings."""
    array = np.atleast_1d(values)
    if array.dtype != object:
        return array
    target = model.schema.target
    classes = np.array([label for each in target.parts or [target] for label in each.classes or ()])
    if classes.dtype.kind in "biuf":
        return array.astype(classes.dtype)
    return np.array(list(map(str, array.ravel())), object).reshape(array.shape)


def _datatype(array: np.ndarray[Any, Any]) -> str:
    return _DATATYPES.get(array.dtype, "BYTES")


def _packed(array: np.ndarray[Any, Any]) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, array.ravel()))
