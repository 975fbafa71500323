"""Survival: Cox's proportional hazards for right-censored durations, with Breslow's ties."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.sums import mean
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.cells import shown, text_of
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.durations import Durations, brier_score, concordance
from gbdt_core.objectives.links import Log
from gbdt_core.objectives.regression import Regression, refuse_labels
from gbdt_core.objectives.sums import finite_or_none
from gbdt_core.params import Params

_MOST_STEPS = 5_000  # of the baseline hazard that a model keeps
_MAX_EXPONENT = 150.0
_Steps = Sequence[Annotated[float, Field(ge=0, allow_inf_nan=False)]]


@dataclass(frozen=True, eq=False)
class Cox(Regression):
    """A row's hazard is its risk, e to its raw score, times a baseline that all rows share."""

    # The cumulative baseline hazard from each of these times on. An imported model has none.
    hazard_times: _Steps = ()
    hazards: _Steps = ()
    _times: Sequence[float] = field(default=(), kw_only=True)  # those that an answer asks for

    loss = "cox"
    metric = "partial_log_loss"
    main_metric = "concordance"
    link = Log()
    rows_are_independent = False
    max_step = 3.0
    min_hessian = 1e-3
    has_intervals = False

    def __post_init__(self) -> None:
        steps = self.hazard_times, self.hazards
        if len(steps[0]) != len(steps[1]) or (np.diff(steps) < 0).any():
            raise ValueError("its baseline hazard does not rise with time")

    def check_targets(self, data: Dataset) -> None:
        refuse_labels(data, data.targets.labels < 0, "is a negative duration. Count it from 0")

    def configured(self, params: Params, targets: Targets) -> Self:
        if not np.any(np.asarray(targets.event)):
            name = self.target.event
            message = (
                f"No duration has ended: {shown(name)} is 0 or false in every row. Add rows in "
                "which the event happened, and mark them with 1 or true."
            )
            raise GBDTError("no_events", message, name)
        return super().configured(params, targets)

    def base_value(self, targets: Targets) -> Floats:
        return np.zeros(1)

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        durations, risks = Durations.of(targets), _risks(scores[0])
        at_risk, step = durations.at_risk(risks), durations.step
        hazard, squared = (
            (durations.events / at_risk).cumsum(),
            (durations.events / at_risk**2).cumsum(),
        )
        expected, weighted = risks * hazard[step], risks * durations.weight
        out["gradient"][0] = expected - durations.event
        out["hessian"][0] = np.maximum(expected - weighted * risks * squared[step], 0.0)
        losses[:] = durations.event * np.log(np.maximum(at_risk[step] / weighted, 1.0))

    def finished(self, targets: Targets, raw: Floats) -> Self:
        """Add Breslow's estimate of the baseline hazard, thinned evenly if it has many steps."""
        durations = Durations.of(targets)
        hazards = (durations.events / durations.at_risk(_risks(raw[:, 0]))).cumsum()
        steps = np.flatnonzero(durations.events)
        steps = steps[
            np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STEPS)).round().astype(int)
        ]
        return replace(
            self, hazard_times=durations.times[steps].tolist(), hazards=hazards[steps].tolist()
        )

    def describe(self) -> dict[str, Any]:
        times = self.hazard_times
        return super().describe() | {"durations": [times[0], times[-1]] if times else None}

    def with_times(self, times: Sequence[float]) -> Self:
        if not self.hazards:
            message = "times needs a baseline hazard, which an imported model lacks. Leave it out."
            raise GBDTError("invalid_option", message)
        if not all(time >= 0 for time in times):
            raise GBDTError("invalid_option", "times must be durations of 0 or more.")
        return replace(self, _times=times)

    def survival(self, raw: Floats, times: Sequence[float]) -> Floats:
        """Return the chance [row, time] of lasting past each of these times."""
        hazards = np.append(0, self.hazards)[np.searchsorted(self.hazard_times, times, "right")]
        return np.asarray(np.exp(-_risks(raw) * hazards))

    def answer(self, raw: Floats) -> dict[str, Any]:
        curves = {"survival": self.survival(raw, self._times)} if self._times else {}
        return super().answer(raw) | curves

    def answer_columns(self, raw: Floats) -> dict[str, Any]:
        by_time = zip(self._times, self.survival(raw, self._times).T, strict=True)
        return super().answer_columns(raw) | {f"survival_{text_of(t)}": each for t, each in by_time}

    def metrics(self, targets: Targets, raw: Floats) -> dict[str, Any]:
        """The Brier score of equal risks uses the rows' own hazard, since no other suits them."""
        median, brier = float(np.median(targets.labels)), None
        fitted = self if np.ptp(raw) else self.finished(targets, raw)
        if fitted.hazards:
            brier = brier_score(targets, median, fitted.survival(raw, [median])[:, 0])
        loss = mean(self.row_losses(targets, raw), targets.weight)
        found = {"concordance": concordance(targets, raw[:, 0]), "brier": brier, self.metric: loss}
        return finite_or_none(found)


def _risks(scores: Floats) -> Floats:
    return np.exp(np.clip(scores, -_MAX_EXPONENT, _MAX_EXPONENT))
