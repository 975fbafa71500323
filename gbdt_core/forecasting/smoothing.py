"""The classical summary of a series' recent window: its season, level and trend.

The window is split into a seasonal pattern and the seasonally adjusted rest. Exponential smoothing
then gives the level of the rest, and least squares its trend. All functions here are kernels.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.jit import kernel

_SMOOTHING_WEIGHTS = (0.05, 0.1, 0.2, 0.35, 0.55, 0.8, 0.99)  # among which the best is chosen
_SEASON_DECAY = 0.8  # each earlier season counts this much less in the seasonal pattern


class Line(NamedTuple):
    """A straight line through some values."""

    end: float  # its height at the last value
    slope: float  # for each step


class Summary(NamedTuple):
    """What a window says of its series. Levels and lines are of the seasonally adjusted values."""

    scale: float  # the mean error of the seasonal naive forecast; 0 if nothing changes
    level: float  # by the smoothing that fits best
    smoothing_weight: float  # of that smoothing
    noise: float  # its root mean squared error, one step ahead
    slow_level: float
    moderate_level: float
    quick_level: float
    long_trend: Line
    recent_trend: Line
    season_mean: float  # of the last season
    window_mean: float
    growth: float  # the last season's mean less that of the one before, or NaN
    season_strength: float  # from 0 to 1
    zero_share: float


@kernel
def summarise(
    window: Floats, pattern: Floats, adjusted: Floats, sums: Floats, weights: Floats
) -> Summary:
    """Summarise a `window` [step] that has no gaps.

    This writes the seasonal `pattern` [place in the season], and the window less that pattern to
    `adjusted` [step]. `sums` [step + 1] and `weights` [place in the season] are room to work in.
    """
    n_steps = len(window)
    season = len(pattern)
    season_strength = _seasonal_pattern(window, pattern, sums, weights)
    zero_share = 0.0
    for t in range(n_steps):
        adjusted[t] = window[t] - pattern[t % season]
        zero_share += (window[t] == 0) / n_steps
    level, smoothing_weight, noise = _best_smoothing(adjusted)

    span = max(season, 4)
    season_mean = mean(window[-span:])
    growth = np.nan
    if n_steps > span:
        growth = season_mean - mean(window[-2 * span : -span])

    return Summary(
        scale=_scale(window, season),
        level=level,
        smoothing_weight=smoothing_weight,
        noise=noise,
        slow_level=_smooth(adjusted, 0.1)[0],
        moderate_level=_smooth(adjusted, 0.3)[0],
        quick_level=_smooth(adjusted, 0.6)[0],
        long_trend=_line(adjusted),
        recent_trend=_line(adjusted[-2 * span :]),
        season_mean=season_mean,
        window_mean=mean(window),
        growth=growth,
        season_strength=season_strength,
        zero_share=zero_share,
    )


@kernel
def mean(values: Floats) -> float:
    """Return the mean of some values, or NaN if there are none."""
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


@kernel
def _scale(window: Floats, season: int) -> float:
    """Return the mean change over a season or, if there is too little to tell, over a step."""
    seasonal_lag = season if len(window) > season + 2 else 1
    for lag in (seasonal_lag, 1):
        total = 0.0
        for t in range(lag, len(window)):
            total += abs(window[t] - window[t - lag])
        if total > 0:
            return total / (len(window) - lag)
    return 0.0


@kernel
def _seasonal_pattern(window: Floats, pattern: Floats, sums: Floats, weights: Floats) -> float:
    """Write each place's mean distance from the moving average to `pattern`; return its strength.

    The strength is the share of the pattern that noise would not give, and the pattern is shrunk
    to that share.
    """
    n_steps, season = len(window), len(pattern)
    for place in range(season):
        pattern[place] = 0.0
        weights[place] = 0.0
    if season == 1 or n_steps < season + max(season // 2, 2):
        return 0.0

    # Running sums give any moving average at once. They start from the first value, for precision.
    sums[0] = 0.0
    for t in range(n_steps):
        sums[t + 1] = sums[t] + (window[t] - window[0])

    decay = _SEASON_DECAY ** (1 / season)
    weight = 1.0
    squares = 0.0
    for t in range(n_steps - 1, -1, -1):
        distance = window[t] - window[0] - _moving_average(sums, t, season, n_steps)
        pattern[t % season] += weight * distance
        weights[t % season] += weight
        squares += weight * distance**2
        weight *= decay

    explained = 0.0
    for place in range(season):
        explained += pattern[place] ** 2 / weights[place]
        pattern[place] /= weights[place]
    n_seasons = min(n_steps / season, 7.0)  # earlier ones have too little weight to count
    noise = max(squares - explained, 0.0) / (n_seasons - 1)
    strength = max(1 - noise / explained, 0.0) if explained > 0 else 0.0

    centre = mean(pattern)
    for place in range(season):
        pattern[place] = (pattern[place] - centre) * strength
    return strength


@kernel
def _moving_average(sums: Floats, t: int, season: int, n_steps: int) -> float:
    """Return the mean of the season around step `t`, given the running sums of `n_steps` values.

    An even season has no middle step, so this averages the two spans that are nearest to centred.
    """
    first = min(max(t - season // 2, 0), n_steps - season)
    second = min(max(t - (season - 1) // 2, 0), n_steps - season)
    total = sums[first + season] - sums[first] + sums[second + season] - sums[second]
    return float(total / (2 * season))


@kernel
def _smooth(values: Floats, weight: float) -> tuple[float, float]:
    """Return the last level of exponential smoothing, and its mean squared error one step ahead."""
    level = mean(values[:3])
    squares = 0.0
    for value in values:
        squares += (value - level) ** 2
        level += weight * (value - level)
    return level, squares / len(values)


@kernel
def _best_smoothing(values: Floats) -> tuple[float, float, float]:
    """Return the last level, the weight and the error of the smoothing that fits best."""
    best_level = 0.0
    best_weight = 1.0
    least_error = np.inf
    for weight in _SMOOTHING_WEIGHTS:
        level, error = _smooth(values, weight)
        if error < least_error:
            best_level, best_weight, least_error = level, weight, error
    return best_level, best_weight, np.sqrt(least_error)


@kernel
def _line(values: Floats) -> Line:
    """Return the least-squares line."""
    middle = (len(values) - 1) / 2
    average = mean(values)
    products = 0.0
    squares = 1.0  # and not 0, so that a single value has a flat line
    for t in range(len(values)):
        products += (t - middle) * (values[t] - average)
        squares += (t - middle) ** 2
    slope = products / squares
    return Line(average + slope * middle, slope)
