"""The types of the service's answers. At run time they are the plain dicts of its JSON."""

from typing import Any, Literal, NotRequired, TypedDict

Label = bool | int | float | str


class Notice(TypedDict):
    """One entry of a model's or an answer's `warnings`."""

    code: str
    column: str | None
    message: str


class Metrics(TypedDict):
    """A model's figures. `uses` has `familiar`, and `later` or `new_entities` if they differ."""

    train: dict[str, Any] | None
    validation: dict[str, Any] | None
    uses: NotRequired[dict[str, dict[str, Any]]]


class ModelInfo(TypedDict):
    """A model. What is learnt is None until `status` is "ready"."""

    id: str
    name: str | None
    tags: list[str]
    status: Literal["queued", "training", "ready", "failed", "cancelled"]
    created_at: str
    mode: Literal["plain", "auto", "imported"] | None
    task: (
        Literal[
            "regression",
            "binary",
            "multiclass",
            "ranking",
            "survival",
            "multioutput",
            "multilabel",
            "forecast",
        ]
        | None
    )
    target: str | None
    classes: list[Label] | None
    features: list[dict[str, Any]] | None
    offset: str | None
    params: dict[str, Any] | None
    chosen: dict[str, Any] | None
    n_rows: int | None
    n_rounds: int | None
    n_trees: int | None
    base_value: float | list[float] | None
    link: str | None
    outputs: list[dict[str, Any]] | None
    threshold: float | None
    quantiles: list[float] | None
    has_intervals: bool | None
    has_trace: bool | None
    has_profile: bool | None
    explanations: Literal["exact", "shared"] | None
    targets: list[dict[str, Any]] | None
    group: str | None
    event: str | None
    event_value: str | None
    durations: list[float] | None
    follow_up: float | None
    duration_unit: str | None
    forecast: dict[str, Any] | None
    parent: str | None
    metrics: Metrics | None
    summary: list[str]
    provenance: dict[str, Any] | None
    warnings: list[Notice]
    progress: dict[str, Any] | None
    error: dict[str, Any] | None


class _Answer(TypedDict):
    model_id: str
    predictions: list[Any]
    probabilities: list[list[float]] | None
    classes: list[Label] | None
    link: str
    warnings: list[Notice]
    ranks: NotRequired[list[int]]
    target_probabilities: NotRequired[list[list[float]]]
    offsets: NotRequired[list[float]]
    kept: NotRequired[dict[str, list[Any]]]


class Predictions(_Answer):
    """The answer of `Client.predict`. `contributions` is [row][round] or [row][output][round]."""

    base_value: float | list[float]
    contributions: list[list[Any]] | None
    intervals: NotRequired[list[list[float]]]
    survival: NotRequired[list[list[float]]]


class Explanations(_Answer):
    """The answer of `Client.explain`. `values` is [row][feature] or [row][output][feature]."""

    features: list[str]
    series: NotRequired[list[Any]]
    times: NotRequired[list[Any]]
    expected_value: float | list[float]
    values: list[list[Any]]
    reasons: NotRequired[list[list[dict[str, Any]]]]
    leaves: NotRequired[list[list[int]]]
    paths: NotRequired[list[list[list[str]]]]
    staged: NotRequired[list[list[Any]]]


class Forecasts(TypedDict):
    """The answer of `Client.forecast`. `quantiles` is [row][quantile]."""

    model_id: str
    series: list[Any]
    times: list[Any]
    predictions: list[float]
    intervals: list[list[float]] | None
    quantiles: NotRequired[list[list[float]] | None]
    base_value: float
    offsets: list[float]
    contributions: list[list[float]] | None
    history: NotRequired[dict[str, list[Any]]]
    warnings: list[Notice]


class Move(TypedDict):
    """One entry of an alias's history."""

    model_id: str
    set_at: str


class Alias(TypedDict):
    """An alias, the model that it points at, and its moves, newest first."""

    alias: str
    model_id: str
    history: list[Move]
