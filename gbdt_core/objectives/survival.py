"""Survival: Cox's proportional hazards for right-censored durations, with Breslow's ties."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import Field

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.parse.durations import SECONDS, Time, holds_typed_durations, seconds_of
from gbdt_core.data.table.cells import shown, stored_number, text_of
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError
from gbdt_core.metrics.durations import Durations
from gbdt_core.metrics.evaluators import Evaluator, SurvivalEvaluator
from gbdt_core.objectives.links import Log
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.regression import Regression, refuse_labels
from gbdt_core.params import Params

_MOST_STEPS = 5_000  # of the baseline hazard that a model keeps
_MAX_EXPONENT = 150.0
_NO_UNIT = (
    "but the model does not know the unit of its own. Give numbers in that unit, or train it "
    "with duration_unit."
)
_NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Steps = Sequence[_NonNegative]


@dataclass(frozen=True, eq=False)
class Cox(Regression):
    """A row's hazard is its risk, e to its raw score, times a baseline that all rows share."""

    # The cumulative baseline hazard from each of these times on. An imported model has none.
    hazard_times: _Steps = ()
    hazards: _Steps = ()
    follow_up: _NonNegative | None = None  # the longest duration; format version 2 did not keep it
    _times: Sequence[float] = field(default=(), kw_only=True)  # those that an answer asks for

    loss = "cox"
    metric = "partial_log_loss"
    link = Log()
    rows_are_independent = False
    max_step = 3.0
    min_hessian = 1e-3
    has_intervals = False

    def __post_init__(self) -> None:
        steps = self.hazard_times, self.hazards
        if len(steps[0]) != len(steps[1]) or (np.diff(steps) < 0).any():
            raise ValueError("its baseline hazard does not rise with time")

    def read_labels(self, column: RawColumn) -> Floats:
        # Models of format version 2 counted typed durations in seconds, and did not say so.
        may_be_seconds = bool(self.hazards) and self.follow_up is None
        if column.unit is None and holds_typed_durations(column) and not may_be_seconds:
            raise column.error("unknown_unit", 0, f"the target is a duration, {_NO_UNIT}")
        return super().read_labels(column)

    def check_targets(self, data: Dataset) -> None:
        refuse_labels(data, data.targets.labels < 0, "is a negative duration. Count it from 0")

    def configured(self, params: Params, targets: Targets) -> Self:
        if not np.any(np.asarray(targets.event)):
            name = self.target.event
            message = (
                f"No duration has ended: {shown(name)} is 0 or false in every row. Add rows in "
                "which the event happened, or set event_value to the value that marks them."
            )
            raise GBDTError("no_events", message, name)
        return super().configured(params, targets)

    def base_value(self, targets: Targets) -> Floats:
        return np.zeros(1)

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        durations = Durations.of(targets)
        step = durations.step
        risks = _risks(scores[0])
        at_risk = durations.at_risk(risks)
        hazard = (durations.events / at_risk).cumsum()
        squared = (durations.events / at_risk**2).cumsum()
        expected = risks * hazard[step]  # the number of events that the model expects of a row
        weighted = risks * durations.weight
        out["gradient"][0] = expected - durations.event
        out["hessian"][0] = np.maximum(expected - weighted * risks * squared[step], 0.0)
        losses[:] = durations.event * np.log(np.maximum(at_risk[step] / weighted, 1.0))

    def finished(self, targets: Targets, raw: Floats) -> Self:
        """Add Breslow's estimate of the baseline hazard, thinned evenly if it has many steps."""
        durations = Durations.of(targets)
        hazards = (durations.events / durations.at_risk(_risks(raw[:, 0]))).cumsum()
        steps = np.flatnonzero(durations.events)
        kept = np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STEPS))
        steps = steps[kept.round().astype(int)]
        return replace(
            self,
            hazard_times=durations.times[steps].tolist(),
            hazards=hazards[steps].tolist(),
            follow_up=float(durations.times[-1]),
        )

    def describe(self) -> dict[str, Any]:
        times = self.hazard_times
        return super().describe() | {
            "durations": [times[0], times[-1]] if times else None,
            "follow_up": self.follow_up,
            "event_value": self.target.event_value,
        }

    @property
    def meanings(self) -> list[Meaning]:
        note = "A row with a higher risk is expected to have its event sooner."
        return [Meaning(self.target.name, "relative risk", "log of the relative risk", note)]

    def with_times(self, times: Sequence[Time]) -> Self:
        if not self.hazards:
            message = "times needs a baseline hazard, which an imported model lacks. Leave it out."
            raise GBDTError("invalid_option", message)
        numbers = [self._in_own_unit(time) for time in times]
        if not all(number >= 0 for number in numbers):
            message = 'times must be durations of 0 or more, such as 365 or "365 days".'
            raise GBDTError("invalid_option", message)
        return replace(self, _times=numbers)

    def _in_own_unit(self, time: Time) -> float:
        """Return a time as a number in the unit of the model's durations, or NaN if it is none."""
        seconds = seconds_of(time)
        unit = self.target.duration_unit
        if math.isnan(seconds):
            return stored_number(time)
        if unit is None:
            raise GBDTError("unknown_unit", f"times holds the duration {shown(time)}, {_NO_UNIT}")
        return seconds / SECONDS[unit]

    def survival(self, raw: Floats, times: Sequence[float]) -> Floats:
        """Return the chance [row, time] of lasting past each of these times.

        It is NaN past the longest follow-up, of which the training rows say nothing.
        """
        hazards = np.append(0, self.hazards)[np.searchsorted(self.hazard_times, times, "right")]
        longest = self.follow_up
        if longest is None:  # so only what is surely too late is left out
            longest = 2 * self.hazard_times[-1]
        hazards[np.asarray(times) > longest] = np.nan
        return np.asarray(np.exp(-_risks(raw) * hazards))

    def answer(self, raw: Floats) -> dict[str, Any]:
        curves = {"survival": self.survival(raw, self._times)} if self._times else {}
        return super().answer(raw) | curves

    def answer_columns(self, raw: Floats) -> dict[str, Any]:
        columns = super().answer_columns(raw)
        if self._times:
            for time, chances in zip(self._times, self.survival(raw, self._times).T, strict=True):
                columns[f"survival_{text_of(time)}"] = pl.Series(chances, nan_to_null=True)
        return columns

    @property
    def evaluator(self) -> Evaluator:
        return SurvivalEvaluator(self.metric, self.row_losses, self._survival_at)

    def _survival_at(self, targets: Targets, raw: Floats, time: float) -> Floats | None:
        """Return the chance [row] of lasting past a time, if there is a baseline hazard.

        Equal risks are given the hazard of the rows themselves, since no other suits them.
        """
        fitted = self if np.ptp(raw) else self.finished(targets, raw)
        return fitted.survival(raw, [time])[:, 0] if fitted.hazards else None


def _risks(scores: Floats) -> Floats:
    return np.exp(np.clip(scores, -_MAX_EXPONENT, _MAX_EXPONENT))
