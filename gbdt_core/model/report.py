"""What a model records of how it came to be. Nothing here affects a prediction.

The records are typed dicts, because users get them as they are: as JSON from the service, and as
`chosen_`, `metrics_` and `history_` from an estimator. A model file is checked against them when it
is read, so whatever reads a report can rely on these types. Keys that are not declared, such as
the names of a task's metrics, are kept as they come.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NotRequired, Self, Unpack

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    with_config,
)
from typing_extensions import TypedDict

from gbdt_core.errors import Notice

Number = float | None  # JSON has null in place of a number that is not finite
Count = Annotated[int | float, Field(ge=0, lt=2**63)]  # of rows, or their total weight


@with_config(ConfigDict(extra="allow"))
class _Record(TypedDict):
    """A typed dict that may hold further keys."""


class BlendMember(_Record):
    """One forest of a blend. Its other keys are the rest of its params."""

    kind: str  # the name of its preset
    weight: float
    derived_inputs: NotRequired[bool]
    n_estimators: int
    learning_rate: float


class BlendCalibration(_Record):
    """The factor on a blend's trees, and what was added to its base value [output]."""

    scale: FiniteFloat
    shift: list[FiniteFloat]


class DerivedInput(_Record):
    """An input of the trees that `derived=none` would rule out."""

    kind: str
    input: str
    sources: list[str]  # the columns that it reads


class Chosen(_Record, total=False):
    """What was chosen for the user. Its other keys are the params that were left out."""

    n_estimators: int
    effort: str
    blend: list[BlendMember]
    calibration: BlendCalibration
    derived: list[DerivedInput]
    time: str | None  # the column of time, if one was found or given
    group: str | None  # the column of entities, if one was found
    new_entities: "Chosen"  # the blend of the forest for them


class CalibrationBin(_Record):
    """The mean probability and the observed rate of the rows in one tenth of the range."""

    predicted: Number
    observed: Number


class LiftDecile(_Record):
    """The rate of positives in one tenth of the rows, as a multiple of the overall rate."""

    decile: int
    lift: Number


class StepFigures(_Record):
    """A forecast's errors at one number of steps ahead."""

    step: Annotated[int, Field(ge=0, lt=2**63)]
    mase: Number


class Figures(_Record, total=False):
    """How well some rows were predicted. Its other keys are the names of the task's metrics."""

    positive_class: bool | int | float | str | None
    confusion_matrix: list[list[Count]] | None  # [actual, predicted]
    by_target: dict[str, "Figures"]
    by_step: list[StepFigures]


class FoldFigures(_Record):
    """One fold's rows and, if it goes by time, its dates. Its other keys are its metrics."""

    n_rows: int
    n_train_rows: int
    train_end: NotRequired[str | float]
    start: NotRequired[str | float]
    end: NotRequired[str | float]


class ValidationFigures(Figures):
    """The figures on held-out rows, beside those of the best constant or the naive forecast."""

    method: str
    n_rows: int
    baseline: NotRequired[Figures]
    by_fold: NotRequired[list[FoldFigures]]
    calibration: NotRequired[list[CalibrationBin]]
    lift: NotRequired[list[LiftDecile]]
    thresholds: NotRequired[list[dict[str, Number]] | None]


class Metrics(_Record):
    """A model's figures on its training rows and on held-out rows, where it has them."""

    train: Figures | None
    validation: ValidationFigures | None
    uses: NotRequired[dict[str, ValidationFigures]]  # `familiar`, `later` and `new_entities`


class Provenance(_Record, total=False):
    """Where a model came from."""

    version: str  # of the release that made it
    data_sha256: str | None
    options: dict[str, Any]  # of its training, as they were given
    imported_from: str  # the library
    fingerprint: str  # of all that affects a prediction
    parent: str  # the id of the model that it was retrained or copied from
    estimator: dict[str, Any]  # the keywords that only a Python estimator has


class History(_Record):
    """The value of a metric after each round."""

    metric: str
    train: list[Number]
    validation: list[Number] | None
    validation_metric: NotRequired[str]  # if the held-out rows were measured by another


class SplitCandidate(_Record):
    """The squared errors that one threshold at a tree's root would leave."""

    feature: str
    threshold: Number
    sse: Number
    mse_left: Number
    mse_right: Number


class TraceRound(_Record):
    """The steps of one round. Its tree is in the forest."""

    residuals: list[Number]  # [row], before the round
    candidates: list[SplitCandidate]
    predictions: list[Number]  # [row], after the round
    mse: Number


class HeldOutSample(_Record):
    """The labels and the predictions of some held-out rows, to be plotted."""

    actual: list[Number]
    predicted: list[Number]


def _check_pairs(sample: HeldOutSample) -> HeldOutSample:
    if len(sample["actual"]) != len(sample["predicted"]):
        raise ValueError("expected one prediction for each actual value")
    return sample


def _validate_in_order(given: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Validate a record without moving its declared keys to the front, as pydantic would."""
    return _in_order_of(given, validate(given))


def _in_order_of(given: object, valid: object) -> object:
    if isinstance(given, dict) and isinstance(valid, dict):
        return {key: _in_order_of(given[key], valid[key]) for key in given if key in valid}
    if isinstance(given, list) and isinstance(valid, list):
        return list(map(_in_order_of, given, valid))
    return valid


_KEEP_ORDER = WrapValidator(_validate_in_order)


@dataclass(frozen=True)
class Report:
    """How a model came to be, in built-in types."""

    mode: Literal["plain", "auto", "imported"]
    n_rows: int | None = None
    params: dict[str, Any] = field(default_factory=dict)  # as they were given
    chosen: Annotated[Chosen, _KEEP_ORDER] = field(default_factory=lambda: Chosen())
    metrics: Annotated[Metrics, _KEEP_ORDER] = field(
        default_factory=lambda: Metrics(train=None, validation=None)
    )
    provenance: Annotated[Provenance, _KEEP_ORDER] = field(default_factory=lambda: Provenance())
    warnings: list[Notice] = field(default_factory=list)
    history: History | None = None
    trace: list[TraceRound] | None = None
    held_out: Annotated[HeldOutSample, AfterValidator(_check_pairs)] | None = None  # regression's

    def with_provenance(self, **changes: Unpack[Provenance]) -> Self:
        """Return a report with some entries of its provenance added or replaced."""
        return replace(self, provenance=self.provenance | changes)
