"""The shapes that several routes share."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.store.records import Status
from gbdt_core.errors import Notice
from gbdt_core.objectives.links import LinkName

Label = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
ClassLabel = bool | int | float | str


class Labels(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Label | None = Field(None, description="For people; several models may share it.")
    tags: list[Label] = Field([], max_length=32, description="To find the model by.")


class ProblemDocument(BaseModel):
    """An error, as RFC 9457 lays it out."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the remedy, for people.")
    column: str | None = None
    row: int | None = Field(None, description="Counted as the table's own file counts it.")


class Progress(BaseModel):
    fraction: float = Field(0, description="The share of the work that is done.")
    seconds_left: float | None = Field(None, description="An estimate from the pace so far.")
    stage: str | None = None
    round: int | None = None
    train_loss: float | None = None
    validation_loss: float | None = None


class ModelDocument(BaseModel):
    """What is learnt is null until `status` is `ready`."""

    id: str
    name: str | None
    tags: list[str]
    status: Status
    created_at: str = Field(json_schema_extra={"format": "date-time"})
    mode: Literal["plain", "auto", "imported"] | None
    task: Literal["regression", "binary", "multiclass"] | None
    target: str | None
    classes: list[ClassLabel] | None
    features: list[dict[str, Any]] | None = Field(description="Name, type, and range or levels.")
    offset: str | None = Field(description="The column that is added to the raw score.")
    params: dict[str, Any] | None = Field(description="As given.")
    chosen: dict[str, Any] | None = Field(description="What was chosen for the rest.")
    n_rows: int | None
    n_rounds: int | None
    n_trees: int | None
    base_value: float | list[float] | None
    link: LinkName | None
    threshold: float | None
    quantiles: list[float] | None
    has_intervals: bool | None
    has_trace: bool | None
    metrics: dict[str, Any] | None = Field(description="`train`, and `validation` on unseen rows.")
    provenance: dict[str, Any] | None
    warnings: list[Notice]
    progress: Progress | None = Field(description="Only while `status` is `training`.")
    error: ProblemDocument | None = Field(description="Only when `status` is `failed`.")
