"""The options and the answer of `/monitor`: drift and accuracy, period by period."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from app.cache import LoadedModel
from app.monitoring.activity import Activity, pooled_accuracy
from app.monitoring.periods import Days, Period, period_of
from app.store import Store
from gbdt_core.model.table_drift import require_profile
from gbdt_core.monitoring.drift import MIN_ROWS, Drift, combine


class MonitorOptions(BaseModel):
    """The options of `/monitor`."""

    model_config = ConfigDict(extra="forbid")

    period: Period = Field("day", description="How `periods` cuts time. Weeks start on Monday.")
    since: date | None = Field(None, description="The first day, in UTC.")
    until: date | None = Field(None, description="The last day, which is included.")

    @property
    def days(self) -> Days:
        """The days that are asked for."""
        return Days(self.since or date.min, self.until or date.max)


def monitor_answer(
    store: Store,
    live: LoadedModel,
    served: Sequence[tuple[LoadedModel, list[Days]]],
    options: MonitorOptions,
) -> dict[str, Any]:
    """Return the drift and the accuracy of what some models served, each on its own days.

    `served` has the latest model last. `live` is the one that answers now.
    """
    everything = [Activity.read(store, loaded, spans) for loaded, spans in served]
    activities = [each for each in everything if each.days]
    if not activities:
        require_profile(live.model)  # outcomes need none, but there are no outcomes
    nothing = Activity(live, {}, None)
    own = next((each for each in activities if each.loaded.id == live.id), nothing)
    by_period = _split(activities, options.period)
    by_day = by_period if options.period == "day" else _split(activities, "day")

    leading = activities
    if options.since is None and options.until is None:
        full = [parts for parts in by_period.values() if _has_enough_rows(parts)]
        leading = full[-1] if full else activities
    return asdict(_drift(leading or [nothing])) | {
        "n_rows": _drift(activities).n_rows,
        "headline": _headline(leading),
        "period": options.period,
        "min_rows": MIN_ROWS,
        "periods": [_period(span, parts) for span, parts in by_period.items()],
        "days": [
            {"day": str(span.first), **_drift_figures(parts)}
            for span, parts in by_day.items()
            if any(each.counts for each in parts)
        ],
        "metrics": _live_metrics(own),
        "coverage": own.accuracy["coverage"],
        "interval": own.accuracy["interval"],
    }


def _split(activities: Sequence[Activity], period: Period) -> dict[Days, list[Activity]]:
    """Return the periods in order, each with the part of every model that served in it."""
    parts: dict[Days, list[Activity]] = {}
    for activity in activities:
        for span in {period_of(day, period) for day in activity.days}:
            parts.setdefault(span, []).append(activity.within(span))
    return {span: parts[span] for span in sorted(parts)}


def _drift(parts: Sequence[Activity]) -> Drift:
    return combine([each.drift for each in parts if each.drift])


def _has_enough_rows(parts: Sequence[Activity]) -> bool:
    return any(each.drift and each.drift.n_rows >= MIN_ROWS for each in parts)


def _headline(parts: Sequence[Activity]) -> dict[str, Any] | None:
    """Say which rows the answer's own `drifted` speaks of."""
    counted = [each for each in parts if each.counts]
    if not counted:
        return None
    days = [day for each in counted for day in each.counts]
    return {
        "start": min(days),
        "end": max(days),
        "n_rows": _drift(counted).n_rows,
        "model_id": counted[-1].loaded.id,
    }


def _period(span: Days, parts: Sequence[Activity]) -> dict[str, Any]:
    models = [
        {"model_id": each.loaded.id, **_drift_figures([each]), **each.accuracy} for each in parts
    ]
    return {
        "start": span.first,
        "end": span.last,
        "enough_rows": _has_enough_rows(parts),
        **_drift_figures(parts),
        **pooled_accuracy(parts),
        "models": models,
    }


def _drift_figures(parts: Sequence[Activity]) -> dict[str, Any]:
    drift = _drift(parts)
    watched = [column.psi for column in drift.columns if not column.open_ended]
    return {
        "n_rows": drift.n_rows,
        "drifted": drift.drifted,
        "max_psi": max((psi for psi in watched if psi is not None), default=None),
        "prediction": asdict(drift.prediction),
    }


def _live_metrics(activity: Activity) -> dict[str, Any] | None:
    if activity.pairs is None:
        return None
    return {
        "n_rows": activity.accuracy["n_outcomes"],
        "live": activity.accuracy["metrics"],
        "validation": activity.loaded.model.report.metrics.get("validation"),
    }
