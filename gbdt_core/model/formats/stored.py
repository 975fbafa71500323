"""A model as a dict of plain arrays and built-ins, so that renaming code cannot break a file.

Reading trusts nothing, and takes lists in place of arrays: exported JSON comes back this way.
"""

import math
from dataclasses import fields, replace
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field, PlainValidator, TypeAdapter, ValidationError

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.data import Schema
from gbdt_core.data.parsing import CHOICES
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.inputs import Input, Kind
from gbdt_core.limits import Limits
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.formats.refusals import misshapen, wrong_format
from gbdt_core.model.intervals import Intervals
from gbdt_core.model.model import BACKGROUND_ROWS, Model, Report
from gbdt_core.model.provenance import fingerprint
from gbdt_core.params import Link, LossName, Probability

FORMAT_VERSION = 1
_NODE_FIELDS = NODE.names or ()
_SCHEMA = TypeAdapter(Schema)


def to_stored(model: Model) -> dict[str, Any]:
    report = {field.name: getattr(model.report, field.name) for field in fields(Report)}
    report["warnings"] = [dict(vars(notice)) for notice in model.report.warnings]
    intervals = model.intervals and {
        "spread": _stored_forest(model.intervals.spread),
        "ratios": model.intervals.ratios,
        "never_negative": model.intervals.never_negative,
    }
    return {
        "format_version": FORMAT_VERSION,
        "schema": _SCHEMA.dump_python(model.schema, mode="json"),
        "forest": _stored_forest(model.forest),
        "link": model.link,
        "threshold": model.threshold,
        "loss": model.loss,
        "huber_delta": model.huber_delta,
        "quantiles": model.quantiles and list(model.quantiles),
        "intervals": intervals,
        "background": model.background,
        "report": report,
    }


def _stored_forest(forest: Forest) -> dict[str, Any]:
    return {
        "inputs": [dict(vars(item)) for item in forest.inputs],
        "base": forest.base,
        "tree_starts": forest.tree_starts,
        "category_bits": forest.category_bits,
        "nodes": {name: forest.nodes[name].copy() for name in _NODE_FIELDS},
    }


def from_stored(stored: object) -> Model:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise GBDTError(
            "newer_format",
            f"The model has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade to open it.",
        )
    try:
        return _StoredModel.model_validate(stored).build()
    except ValidationError as error:
        raise misshapen(error) from None


def _to_array(value: object, dtype: Any, ndim: int = 1) -> Any:
    try:
        array = np.array(value, dtype, order="C")
    except (TypeError, OverflowError) as error:
        raise ValueError(error) from None
    if array.ndim != ndim:
        raise ValueError(f"expected an array of {ndim} dimensions")
    return array


def _to_nodes(columns: object) -> Records:
    if not isinstance(columns, dict) or set(columns) != set(_NODE_FIELDS):
        raise ValueError(f"expected the arrays {', '.join(_NODE_FIELDS)}")
    arrays = {name: _to_array(columns[name], NODE[name]) for name in _NODE_FIELDS}
    if len({len(array) for array in arrays.values()}) > 1:
        raise ValueError("the arrays differ in length")
    nodes = np.zeros(len(arrays["input"]), NODE)
    for name, array in arrays.items():
        nodes[name] = array
    return nodes


_Floats = Annotated[Floats, PlainValidator(lambda value: _to_array(value, np.float64))]
_Matrix = Annotated[Floats, PlainValidator(lambda value: _to_array(value, np.float64, 2))]
_Ints = Annotated[Ints, PlainValidator(lambda value: _to_array(value, np.int64))]
_Bytes = Annotated[Bytes, PlainValidator(lambda value: _to_array(value, np.uint8))]
_Count = Annotated[int, Field(ge=0, lt=2**31)]


class _StoredInput(BaseModel):
    source: _Count
    kind: Kind
    n_levels: _Count
    lookup: _Floats | None


class _StoredForest(BaseModel):
    inputs: list[_StoredInput]
    base: _Floats
    tree_starts: _Ints
    category_bits: _Bytes
    nodes: Annotated[Records, PlainValidator(_to_nodes)]

    def build(self, n_columns: int) -> Forest:
        inputs = tuple(Input(**dict(item)) for item in self.inputs)
        forest = Forest(inputs, self.base, self.nodes, self.tree_starts, self.category_bits)
        forest.validate(n_columns)
        return forest


class _StoredIntervals(BaseModel):
    spread: _StoredForest
    ratios: _Floats
    never_negative: bool

    def build(self, n_columns: int) -> Intervals:
        spread = self.spread.build(n_columns + 1)
        if spread.n_outputs != 1 or not np.isfinite(self.ratios).all():
            raise malformed("its intervals are not numbers")
        return Intervals(spread, self.ratios, self.never_negative)


class _StoredModel(BaseModel):
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)]
    schema_: Schema = Field(alias="schema")
    forest: _StoredForest
    link: Link
    threshold: Probability
    loss: LossName | None
    huber_delta: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
    quantiles: Annotated[tuple[Probability, ...], Field(min_length=1)] | None
    intervals: _StoredIntervals | None
    background: _Matrix | None
    report: Report

    def build(self) -> Model:
        schema, n_columns = self.schema_, len(self.schema_.columns)
        _check_schema(schema)
        forest = self.forest.build(n_columns)
        self._check_answers(schema, forest.n_outputs)
        for item in forest.inputs:
            column = schema.columns[item.source]
            needs = {"category": "category", "lookup": "category", "value": column.type}
            if needs.get(item.kind, "datetime") != column.type or (
                item.kind != "value" and item.n_levels != len(column.levels)
            ):
                raise malformed(f'an input does not fit the column "{column.name}"')
        if self.background is not None and not (
            0 < len(self.background) <= BACKGROUND_ROWS and self.background.shape[1] == n_columns
        ):
            raise malformed("its background rows do not fit its columns")
        return Model(
            schema,
            forest,
            self.link,
            self.report,
            threshold=self.threshold,
            loss=self.loss,
            huber_delta=self.huber_delta,
            quantiles=self.quantiles,
            intervals=self.intervals.build(n_columns) if self.intervals else None,
            background=self.background,
        )

    def _check_answers(self, schema: Schema, n_outputs: int) -> None:
        """The task, the link, the loss and the number of outputs must agree."""
        task, n_classes = schema.target.task, len(schema.target.classes or ())
        n_quantiles = len(self.quantiles or ())
        outputs_and_losses: dict[tuple[str, Link], tuple[int, tuple[LossName, ...]]] = {
            ("regression", "identity"): (
                1,
                ("squared_error", "absolute_error", "huber", "quantile"),
            ),
            ("regression", "log"): (1, ("poisson", "gamma", "tweedie")),
            ("regression", "sort"): (n_quantiles, ("quantile",)),
            ("binary", "identity"): (1, ("squared_error",)),
            ("binary", "logit"): (1, ("log_loss",)),
            ("multiclass", "softmax"): (n_classes, ("log_loss",)),
        }
        wanted, losses = outputs_and_losses.get((task, self.link), (0, ()))
        if n_outputs != wanted or self.loss not in (None, *losses) or n_quantiles > n_outputs:
            raise malformed(f"its link, loss and outputs do not fit a {task} model")


def _check_schema(schema: Schema) -> None:
    names, classes = {column.name for column in schema.columns}, schema.target.classes or ()
    if len(names) < len(schema.columns) or (schema.offered and not names <= set(schema.offered)):
        raise malformed("its column names do not agree")
    if any(len(set(column.levels)) < len(column.levels) for column in schema.columns):
        raise malformed("a level is repeated")
    numbers = [*classes, *(bound for c in schema.columns for bound in (c.low, c.high))]
    if not all(math.isfinite(number) for number in numbers if isinstance(number, float)):
        raise malformed("a range or a class is not finite")
    suits = {
        "regression": schema.target.classes is None,
        "binary": len(classes) == 2,
        "multiclass": len(classes) >= 2,
    }
    if not suits[schema.target.task] or len(set(classes)) < len(classes):
        raise malformed("its classes do not suit its task")
    if any(choice not in CHOICES.get(option, ()) for option, choice in schema.notation.items()):
        raise malformed("its notation is unknown")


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
