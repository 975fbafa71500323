"""The response models that several routes share."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, SkipValidation

from app.report.uses import use_sentences
from app.store.records import Record, Status
from gbdt_core.data.schema import Task
from gbdt_core.errors import Notice
from gbdt_core.model.report import Chosen, Figures, Metrics
from gbdt_core.model.sharing import without_cells, without_fold_dates
from gbdt_core.objectives.links import LinkName
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.registry import described_objective

ClassLabel = bool | int | float | str
_LISTED_OF_A_FEATURE = ("name", "type", "ordered", "has_missing", "unit")


def _is_none(value: object) -> bool:
    return value is None


def _without_steps(metrics: Metrics) -> Metrics:
    """Take a forecast's figures by step out of some metrics, since there may be thousands."""
    if figures := metrics["validation"]:
        figures.pop("by_step", None)
        figures.get("baseline", Figures()).pop("by_step", None)
    return metrics


class ProblemDocument(BaseModel):
    """An error, as RFC 9457 lays it out."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the remedy, for people.")
    column: str | None = Field(None, exclude_if=_is_none)
    row: int | None = Field(
        None, exclude_if=_is_none, description="Counted as the table's own file counts it."
    )
    option: str | None = Field(
        None, exclude_if=_is_none, description="The option whose value is not valid."
    )


class Progress(BaseModel):
    """How far a training has come, as of its latest round."""

    fraction: float = Field(0, description="The share of the work that is done.")
    seconds_left: float | None = Field(None, description="An estimate from the pace so far.")
    stage: str | None = None
    round: int | None = None
    train_loss: float | None = None
    validation_loss: float | None = None


class ModelDocument(BaseModel):
    """A model. What is learnt is null until `status` is `ready`."""

    id: str
    name: str | None
    tags: list[str]
    status: Status
    created_at: str = Field(json_schema_extra={"format": "date-time"})
    mode: Literal["plain", "auto", "imported"] | None
    task: Task | None
    target: str | None
    classes: list[ClassLabel] | None
    features: list[dict[str, Any]] | None = Field(description="Name, type, and range or levels.")
    offset: str | None = Field(description="The column that is added to the raw score.")
    params: dict[str, Any] | None = Field(description="As given.")
    chosen: SkipValidation[Chosen | None] = Field(
        description="What was chosen for the rest. `time` and `group` are the columns found."
    )
    n_rows: int | None
    n_rounds: int | None
    n_trees: int | None
    base_value: float | list[float] | None
    link: LinkName | None
    outputs: list[Meaning] | None = Field(
        description="For each output, what its prediction and its raw score measure, in words."
    )
    threshold: float | None
    quantiles: list[float] | None
    has_intervals: bool | None
    has_trace: bool | None
    has_profile: bool | None = Field(
        description="Whether `/drift` and `/monitor` can compare rows."
    )
    explanations: Literal["exact", "shared"] | None = Field(
        description="`shared` if a derived input's effect is divided among its columns."
    )
    targets: list[dict[str, Any]] | None = Field(description="If several: name and classes.")
    group: str | None = Field(description="A ranking's column of queries.")
    event: str | None = Field(description="A survival model's column of events.")
    event_value: str | None = Field(description="The value that marks the event, if not 1 or true.")
    durations: list[float] | None = Field(description="Its earliest and latest event in training.")
    follow_up: float | None = Field(description="Its longest duration. Later chances are null.")
    duration_unit: str | None = Field(description="The unit of a target of durations, if known.")
    forecast: dict[str, Any] | None = Field(description="A forecast's columns and horizon.")
    parent: str | None = Field(description="The model that it was retrained or copied from.")
    metrics: SkipValidation[Metrics | None] = Field(
        description="`train`, `validation` on unseen rows and, where they differ, `uses`."
    )
    summary: list[str] = Field(
        description="Sentences on its columns of time and entities, and its quality for each use."
    )
    provenance: dict[str, Any] | None
    warnings: list[Notice]
    progress: Progress | None = Field(description="Only while `status` is `training`.")
    error: ProblemDocument | None = Field(description="Only when `status` is `failed`.")

    @classmethod
    def of(cls, record: Record) -> Self:
        """Build the document of a stored record."""
        blank: dict[str, Any] = dict.fromkeys(cls.model_fields) | {"warnings": []}
        if record.status == "ready":  # the first release did not describe these
            blank |= {"has_profile": False, "explanations": "exact"}
            if "outputs" not in record.description:
                blank["outputs"] = described_objective(record.description).meanings
        summary = {"summary": use_sentences(record.description)}
        return cls.model_validate(blank | record.description | vars(record) | summary)

    def without_cells(self) -> Self:
        """Return the document as a list of models shows it: with no cell of the model's table."""
        changes: dict[str, Any] = {"warnings": [without_cells(each) for each in self.warnings]}
        if self.metrics is not None:
            changes["metrics"] = _without_steps(without_fold_dates(self.metrics))
        if self.features is not None:
            changes["features"] = [
                {key: value for key, value in feature.items() if key in _LISTED_OF_A_FEATURE}
                for feature in self.features
            ]
        if self.error is not None:
            detail = f"The training failed. GET /models/{self.id} says why."
            changes["error"] = self.error.model_copy(update={"detail": detail})
        return self.model_copy(update=changes)


class Scored(BaseModel):
    """The fields that the answers of `predict` and `explain` share."""

    model_id: str
    predictions: list[ClassLabel] | list[list[float]] | list[list[ClassLabel]]
    probabilities: list[list[float]] | None = Field(description="[row][class]")
    classes: list[ClassLabel] | None
    link: LinkName
    warnings: list[Notice]
    ranks: list[int] | None = Field(None, description="In a ranking: within each query, from 1.")
    target_probabilities: list[list[float]] | None = Field(None, description="[row][target]")
    offsets: list[float] | None = Field(None, description="If the model has an offset column.")
    kept: dict[str, list[Any]] | None = Field(None, description="The columns named by `keep`.")
