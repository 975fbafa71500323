"""The columns beside the time, the series and the target, and the inputs that they give.

A column is *fixed* if it never changes within a series, as a shop's town does. It is *known ahead*
if the caller gives its future values, as for a planned price. Any other, such as the day's number
of customers, is *past only*: no input reads it after the origin.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Column
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.panel import Panel

RECENT_STEPS = 28  # no input reads more of a column than so many steps up to the origin
_MOST_SAMPLED_VALUES = 500_000


@dataclass(frozen=True, eq=False)
class OtherColumns:
    """The other columns of a model's table, and when each is known."""

    columns: tuple[Column, ...]
    is_fixed: Bools  # [column]
    # [column]: the steps by which one that is past only best leads the target, and 0 for the rest.
    leads: Ints

    @cached_property
    def known_ahead(self) -> list[int]:
        """The positions of the columns whose future values the caller is to give."""
        return list(np.flatnonzero(~self.is_fixed & (self.leads == 0)).tolist())

    @cached_property
    def past_only(self) -> list[int]:
        """The positions of the columns that are known only up to the origin."""
        return list(np.flatnonzero(self.leads).tolist())

    def describe(self) -> dict[str, list[str]]:
        """Return the names of the columns of each kind."""
        kinds = {
            "known_ahead": self.known_ahead,
            "past_only": self.past_only,
            "fixed": np.flatnonzero(self.is_fixed).tolist(),
        }
        return {kind: [self.columns[j].name for j in kinds[kind]] for kind in kinds}

    def values(self, panel: Panel, origins: Ints, ahead: Floats) -> Floats:
        """Return the columns [example, column] as they are known at the `origins` [example].

        `ahead` [example, column] has them at the steps that are forecast.
        """
        at_origin = panel.others[origins]
        is_from_origin = (self.is_fixed & ~np.isnan(at_origin)) | (self.leads > 0)
        return np.where(is_from_origin, at_origin, ahead)

    def change_names(self) -> dict[str, str]:
        """Return the names of `changes`, each under that of its column."""
        return {name: f"change in {name}" for name in self._names(self._known_numbers)}

    def changes(self, panel: Panel, origins: Ints, values: Floats) -> Floats:
        """Return how far the numbers that are known ahead have moved since the origin."""
        numbers = self._known_numbers
        return np.asarray(values[:, numbers] - panel.others[origins[:, None], numbers])

    def deviation_names(self) -> dict[str, str]:
        """Return the names of `deviations`, each under that of its column."""
        return {name: f"{name} less its recent mean" for name in self._names(self._known_numbers)}

    def deviations(self, panel: Panel, origins: Ints, values: Floats) -> Floats:
        """Return how far the numbers that are known ahead lie above their recent means.

        A series' recent level holds the effect of that mean already.
        """
        means, _ = _recent_moments(panel, origins, self._known_numbers)
        return np.asarray(values[:, self._known_numbers] - means)

    def lag_names(self, step: Step) -> list[str]:
        """Return the names of `lags`."""
        names = self._names(self._past_numbers)
        spans = [step.describe(int(lead)) for lead in self.leads[self._past_numbers]]
        lagged = [f"{name} {span} before" for name, span in zip(names, spans, strict=True)]
        surprises = [f"surprise in {name}" for name in lagged]
        return [*lagged, *surprises, *(f"surprise in the latest {name}" for name in names)]

    def lags(self, panel: Panel, origins: Ints, steps: Ints) -> Floats:
        """Return the inputs [example, input] from the numbers that are past only.

        Each gives its value a lead before the step, unless that is after the origin. A *surprise*
        is a value's distance from the recent mean, in standard deviations.
        """
        numbers = self._past_numbers
        firsts = panel.starts[panel.series_of(origins)]
        cells = (origins + steps)[:, None] - self.leads[numbers]
        is_known = (firsts[:, None] <= cells) & (cells <= origins[:, None])
        lagged = np.where(is_known, panel.others[cells * is_known, numbers], np.nan)
        latest = panel.others[origins[:, None], numbers]
        means, deviations = _recent_moments(panel, origins, numbers)
        units = np.where(deviations > 0, deviations, 1)
        return np.hstack([lagged, (lagged - means) / units, (latest - means) / units])

    def _names(self, positions: list[int]) -> list[str]:
        return [self.columns[position].name for position in positions]

    @cached_property
    def _known_numbers(self) -> list[int]:
        return [j for j in self.known_ahead if self.columns[j].type == "number"]

    @cached_property
    def _past_numbers(self) -> list[int]:
        return [j for j in self.past_only if self.columns[j].type == "number"]


def find_leads(panel: Panel, positions: Ints, season: int, is_usable: Bools) -> Ints:
    """Return the lag [position] at which each of some other columns goes most with the target.

    Changes over a season are compared, since a shared trend or season says nothing of which leads.
    Only the cells that `is_usable` [cell] marks are read.
    """
    if not len(positions):
        return np.zeros(0, np.int64)
    cells = np.flatnonzero(is_usable)
    cells = cells[:: 1 + len(cells) * len(positions) // _MOST_SAMPLED_VALUES]
    n_earlier = cells - panel.starts[panel.series_of(cells)]
    span = season if np.median(n_earlier) > season else 1
    strengths = []
    for lead in range(1, RECENT_STEPS + 1):
        later = cells[n_earlier >= lead + span]
        target = panel.values[later] - panel.values[later - span]
        columns = panel.others[np.ix_(later - lead, positions)]
        columns -= panel.others[np.ix_(later - lead - span, positions)]
        # Only signs are compared, so that large series count no more than small ones.
        agreement = np.nan_to_num(np.sign(target)) @ np.nan_to_num(np.sign(columns))
        strengths.append(np.abs(agreement))
    return np.asarray(1 + np.argmax(strengths, axis=0))


def _recent_moments(panel: Panel, origins: Ints, positions: list[int]) -> tuple[Floats, Floats]:
    """Return the means and standard deviations [example, position] of some columns of late."""
    if not positions:
        return np.zeros((len(origins), 0)), np.zeros((len(origins), 0))
    distinct, places = np.unique(origins, return_inverse=True)
    firsts = panel.starts[panel.series_of(distinct)]
    counts, sums, squares = np.zeros((3, len(distinct), len(positions)))
    for back in range(RECENT_STEPS):
        cells = distinct - back
        values = panel.others[cells.clip(0)[:, None], positions]
        is_known = np.isfinite(values) & (cells >= firsts)[:, None]
        values[~is_known] = 0
        counts += is_known
        sums += values
        squares += values**2
    counts[counts == 0] = np.nan
    means = sums / counts
    variances = np.maximum(squares / counts - means**2, 0)
    return means[places], np.sqrt(variances)[places]
