"""Our own format: a model as a dict of plain arrays and built-ins.

The service's store and the estimators' pickles hold the dict. It names no class, so renaming code
cannot break a file. Reading trusts nothing, and takes lists in place of arrays, as JSON has them.
"""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, cast

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FiniteFloat,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from gbdt_core.compute import arrays
from gbdt_core.data import Column, Schema
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.parse.zones import is_zone
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.features import Features
from gbdt_core.model import Model, Report
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.formats.earlier_targets import with_target_completed
from gbdt_core.model.formats.importing import malformed_field
from gbdt_core.model.formats.stored_background import restore_background, store_background
from gbdt_core.model.intervals import Intervals
from gbdt_core.model.uses import LaterDates, NewEntities, UseIntervals
from gbdt_core.monitoring.profile import MAX_EDGES, Profile
from gbdt_core.objectives import Objective
from gbdt_core.objectives.links import LinkName
from gbdt_core.objectives.registry import restore_objective, store_objective
from gbdt_core.params import Probability

FORMAT_VERSION = 3
_NODE_FIELDS = NODE.names or ()
_SCHEMA = TypeAdapter(Schema)


def to_stored(model: Model) -> dict[str, Any]:
    """Return a model as a dict of arrays and built-ins."""
    report = {field.name: getattr(model.report, field.name) for field in fields(Report)}
    report["warnings"] = [dict(vars(notice)) for notice in model.report.warnings]
    profile = model.profile and {
        name: getattr(model.profile, name) for name in _StoredProfile.model_fields
    }
    return {
        "format_version": FORMAT_VERSION,
        "schema": _SCHEMA.dump_python(model.schema, mode="json"),
        "forest": _stored_forest(model.forest),
        **store_objective(model.objective),
        "intervals": model.intervals and store_intervals(model.intervals),
        "uses": [vars(use) | store_intervals(intervals) for use, intervals in model.uses],
        "background": store_background(model.background, model.forest.features),
        "profile": profile,
        "report": report,
    }


def from_stored(stored: object) -> Model:
    """Undo `to_stored`, or raise a `GBDTError` that says what is wrong."""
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
        raise malformed_field(error) from None


def _stored_forest(forest: Forest) -> dict[str, Any]:
    return {
        "inputs": forest.features.to_stored(),
        "base": forest.base,
        "tree_starts": forest.tree_starts,
        "category_bits": forest.category_bits,
        "weights": forest.weights,
        "nodes": {name: forest.nodes[name].copy() for name in _NODE_FIELDS},
    }


def store_intervals(intervals: Intervals) -> dict[str, Any]:
    """Return intervals as arrays and built-ins, which `StoredIntervals` reads."""
    return {
        "spread": _stored_forest(intervals.spread),
        "ratios": intervals.ratios,
        "never_negative": intervals.never_negative,
        "has_whole_ends": intervals.has_whole_ends,
    }


def _to_nodes(stored: object) -> arrays.Records:
    """Join one array for each field of `NODE` into nodes, or raise a ValueError."""
    if not isinstance(stored, dict) or set(stored) != set(_NODE_FIELDS):
        raise ValueError(f"expected the arrays {', '.join(_NODE_FIELDS)}")
    by_field = {name: arrays.to_array(stored[name], NODE[name]) for name in _NODE_FIELDS}
    if len({len(values) for values in by_field.values()}) > 1:
        raise ValueError("the arrays differ in length")
    nodes = np.zeros(len(by_field["input"]), NODE)
    for name, values in by_field.items():
        nodes[name] = values
    return nodes


def _to_counts(stored: object) -> arrays.Ints:
    """Return the counts [histogram, bin] of a profile, or raise a ValueError."""
    counts: arrays.Ints = arrays.to_array(stored, np.int64, 2)
    if not (((counts >= 0) & (counts < 2**48)).all() and counts.any(axis=1).all()):
        raise ValueError("expected counts of rows")
    return counts


_StoredCounts = Annotated[arrays.Ints, PlainValidator(_to_counts)]

# The stored form, field by field. Each `build` checks what the fields' types cannot.


class _StoredForest(BaseModel):
    inputs: Annotated[list[dict[str, Any]], AfterValidator(Features.from_stored)]
    base: arrays.StoredFloats
    tree_starts: arrays.StoredInts
    category_bits: arrays.StoredBytes
    nodes: Annotated[arrays.Records, PlainValidator(_to_nodes)]
    weights: arrays.StoredFloats | None = None

    def build(self, columns: Sequence[Column]) -> Forest:
        features = cast(Features, self.inputs)
        forest = Forest(
            features, self.base, self.nodes, self.tree_starts, self.category_bits, self.weights
        )
        forest.validate(columns)
        return forest


class StoredIntervals(BaseModel):
    """What `store_intervals` returns."""

    spread: _StoredForest
    ratios: arrays.StoredFloats
    never_negative: bool
    has_whole_ends: bool = False

    def build(self, columns: Sequence[Column]) -> Intervals:
        spread = self.spread.build([*columns, Column("prediction", "number")])
        reads_text = any(each.reads_text for each in spread.features.transforms)
        if spread.n_outputs != 1 or reads_text or not np.isfinite(self.ratios).all():
            raise malformed("its intervals are not numbers")
        return Intervals(spread, self.ratios, self.never_negative, self.has_whole_ends)


class _StoredLaterDates(StoredIntervals):
    column: Annotated[int, Field(ge=0)]
    last: FiniteFloat
    horizon: Annotated[FiniteFloat, Field(gt=0)]

    def use(self) -> LaterDates:
        return LaterDates(self.column, self.last, self.horizon)


class _StoredNewEntities(StoredIntervals):
    column: Annotated[int, Field(ge=0)]
    known: arrays.StoredFloats | None

    def use(self) -> NewEntities:
        if self.known is not None and not len(self.known):
            raise malformed("it knows no entity")
        return NewEntities(self.column, self.known)


class _StoredProfile(BaseModel):
    edges: arrays.StoredMatrix
    counts: _StoredCounts
    held_out: _StoredCounts | None

    def build(self, n_columns: int, objective: Objective) -> Profile:
        n_outputs = objective.response(np.zeros((1, objective.n_outputs))).size
        n_histograms, n_edges = self.edges.shape
        shapes = [(self.counts, n_histograms), (self.held_out, n_outputs)]
        fits = all(c is None or c.shape == (n, n_edges + 3) for c, n in shapes)
        if not (fits and n_histograms == n_columns + n_outputs and 0 < n_edges <= MAX_EDGES):
            raise malformed("its profile does not fit its columns")
        return Profile(n_columns, self.edges, self.counts, self.held_out)


class _StoredModel(BaseModel, extra="allow"):  # further fields are the params of its objective
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)]
    schema_: Schema = Field(alias="schema")
    forest: _StoredForest
    link: LinkName
    threshold: Probability
    loss: str | None
    huber_delta: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
    quantiles: Annotated[list[Probability], Field(min_length=1)] | None
    intervals: StoredIntervals | None
    uses: list[_StoredLaterDates | _StoredNewEntities] = Field([], max_length=2)
    background: arrays.StoredMatrix | None
    profile: _StoredProfile | None = None
    report: Report

    def build(self) -> Model:
        schema, columns = self.schema_, self.schema_.columns
        check_schema(schema)
        if self.format_version < 3:
            schema = replace(schema, fills_merged_cells=False)
            if self.report.mode == "imported":
                schema = replace(schema, notation=schema.notation | {"spelling": "exact"})
        forest = self.forest.build(columns)
        objective = restore_objective(schema.target, dict(self), forest.n_outputs)
        background = restore_background(self.background, forest.features, len(columns))
        if self.report.trace is not None and len(self.report.trace) != forest.n_trees:
            raise malformed("its trace does not have one round for each tree")
        intervals = self.intervals.build(columns) if self.intervals else None
        profile = self.profile.build(len(columns), objective) if self.profile else None
        if any(each.column >= len(columns) for each in self.uses):
            raise malformed("a use has no column")
        uses = tuple(UseIntervals(each.use(), each.build(columns)) for each in self.uses)
        model = Model(schema, forest, objective, self.report, intervals, background, profile, uses)
        return with_target_completed(model) if self.format_version < 3 else model


def check_schema(schema: Schema) -> None:
    """Raise a `GBDTError` if a schema that was read from a file does not hold together."""
    names = {column.name for column in schema.columns}
    classes = schema.target.classes or ()
    if len(names) < len(schema.columns) or (schema.offered and not names <= set(schema.offered)):
        raise malformed("its column names do not agree")
    if any(len(set(column.levels)) < len(column.levels) for column in schema.columns):
        raise malformed("a level is repeated")
    numbers = [*classes, *(bound for c in schema.columns for bound in (c.low, c.high))]
    if not all(math.isfinite(number) for number in numbers if isinstance(number, float)):
        raise malformed("a range or a class is not finite")
    for column in schema.columns:
        if column.other_codes is not None and not 0 <= column.other_codes < len(column.levels):
            raise malformed("a level is out of range")
    for style in schema.date_styles.values():
        if not (style.zone is None or is_zone(style.zone)) or not 100 <= style.latest_year <= 9999:
            raise malformed("a zone or a century is unknown")
    try:
        NotationOptions.model_validate({**schema.notation, "missing_values": schema.missing_values})
    except ValidationError:
        raise malformed("its notation is unknown") from None
