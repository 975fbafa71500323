"""Find the number of steps after which some series repeat."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.forecasting.panel import Panel

_MOST_SERIES = 200
_MOST_STEPS = 1_000  # of each series
_LONGEST_SEASON = 60
_LEAST_CORRELATION = 0.15
_SHARE_OF_HIGHEST_PEAK = 0.8  # a multiple of the season may peak a little higher than it does


def find_season(panel: Panel) -> int:
    """Return the calendar's cycle or, for times that are plain numbers, that of the values."""
    return panel.step.usual_season or _season_by_correlation(panel)


def _season_by_correlation(panel: Panel) -> int:
    """Return the least lag at which the series' changes clearly repeat, or 1 if there is none."""
    sample = panel.recent(_MOST_STEPS, np.arange(min(len(panel.keys), _MOST_SERIES)))
    series = sample.series_of(np.arange(len(sample.values)))
    changes = _standardised_changes(sample, series)
    longest = min(int(sample.lengths.max()) // 3, _LONGEST_SEASON)
    lags = range(2, longest + 1)
    correlations = np.array([_autocorrelation(changes, series, lag) for lag in lags])

    # A smooth series' changes are alike at short lags too, so a season must stand out as a peak.
    rises = np.diff(correlations, prepend=_autocorrelation(changes, series, 1)) > 0
    falls = np.diff(correlations, append=-np.inf) < 0
    is_peak = rises & falls
    highest_peak = correlations.max(initial=0, where=is_peak)
    by_chance = 3 / np.sqrt(len(changes))
    least = max(_SHARE_OF_HIGHEST_PEAK * highest_peak, _LEAST_CORRELATION, by_chance)
    is_clear = is_peak & (correlations > least)
    return lags[int(is_clear.argmax())] if is_clear.any() else 1


def _standardised_changes(panel: Panel, series: Ints) -> Floats:
    """Return the change at each cell over its series' root mean square, or 0 if it is unknown."""
    changes = np.diff(panel.values, prepend=np.nan)
    changes[panel.starts[:-1]] = np.nan
    changes = np.nan_to_num(changes)
    sizes = np.sqrt(np.bincount(series, changes**2) / panel.lengths)
    return np.asarray(changes / (sizes[series] + 1e-300))


def _autocorrelation(changes: Floats, series: Ints, lag: int) -> float:
    is_same_series = series[lag:] == series[:-lag]
    return float((changes[lag:] * changes[:-lag] * is_same_series).mean())
