"""What a series' history up to an *origin* says about a later step: a forecast's inputs.

Each example has a *scale*, the mean error of the seasonal naive forecast over its recent window,
and an *offset*: the Theta method's forecast (Assimakopoulos and Nikolopoulos 2000) from that
window. Trees learn the target less the offset, over the scale, so one forest serves series of any
size.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.panel import Panel

N_LEVELS = 13  # the first inputs are values of the series, less the offset, over the scale
_N_INPUTS = 26
_SMOOTHING = (0.05, 0.1, 0.2, 0.35, 0.55, 0.8, 0.99)
_SEASON_DECAY = 0.8  # each earlier season counts this much less in the seasonal pattern


class Lags(NamedTuple):
    """The inputs of some examples, and what turns the trees' answers back into values."""

    inputs: Floats  # [example, input]
    offsets: Floats  # [example]
    scales: Floats  # 0 if the window never changes
    naive: Floats  # the seasonal naive forecast


def window_of(season: int) -> int:
    """Return how many steps before an origin its smoothing looks."""
    return max(4 * season, min(10 * season, 120), 48)


def history_needed(step: Step, season: int) -> int:
    """Return how many of a series' last steps a forecast reads."""
    return max(window_of(season), step.long_cycle + season + 1)


def input_names(target: str, step: Step, season: int) -> list[str]:
    """Return what each input is called."""
    cycle = step.long_cycle
    return [
        f"latest {target}",
        *(f"{target} {step.describe(k)} before the latest" for k in (1, 2)),
        *(f"{target} {step.describe(k * season)} before" for k in (1, 2, 3)),
        f"mean {target} of the last {step.describe(max(season, 4))}",
        f"mean {target} of the last {step.describe(window_of(season))}",
        *(f"{pace} smoothed {target}" for pace in ("slowly", "moderately", "quickly")),
        *(f"{target} by the {span} trend" for span in ("long", "recent")),
        "steps ahead",
        f"seasonal effect on {target}",
        f"trend's effect on {target}",
        f"growth of {target} over a season",
        "strength of the season",
        "best smoothing weight",
        f"noise of {target}",
        f"level of {target}",
        f"share of zeros in {target}",
        "length of the history",
        f"surprise in {target} a season before",
        *(
            f"surprise in {target} {step.describe(cycle - k) if cycle else f'{1 + k} cycles'} "
            "before"
            for k in (0, 1)
        ),
    ]


def lags_of(panel: Panel, season: int, origins: Ints, steps: Ints, n_threads: int = 1) -> Lags:
    """Return the examples for these `steps` after the cells `origins`, which are in order."""
    inputs, outputs = np.empty((len(origins), _N_INPUTS)), np.empty((len(origins), 3))
    firsts, size = panel.starts[panel.series_of(origins)], window_of(season)

    def fill(start: int, stop: int) -> None:
        own, buffers = slice(start, stop), np.empty((5, size + 1))
        examples = firsts[own], origins[own], steps[own]
        _fill(
            panel.values,
            *examples,
            season,
            panel.step.long_cycle,
            buffers,
            inputs[own],
            outputs[own],
        )

    run_in_chunks(fill, len(origins), n_threads, min_chunk=4096)
    return Lags(inputs, *outputs.T)


@kernel
def _fill(
    values: Floats,
    firsts: Ints,
    origins: Ints,
    steps: Ints,
    season: int,
    cycle: int,
    buffers: Floats,
    inputs: Floats,
    outputs: Floats,
) -> None:
    """Write the examples. Only `history`, which ends at the origin, is ever read."""
    start = 0
    while start < len(origins):
        history = values[firsts[start] : origins[start] + 1]
        y = buffers[0][1:][: len(history)]
        _copy_without_gaps(history, y)
        n, pattern, adjusted = len(y), buffers[1][:season], buffers[2][: len(y)]
        strength = _seasonal_pattern(y, pattern, buffers[3], buffers[4])
        zeros = 0.0
        for t in range(n):
            adjusted[t], zeros = y[t] - pattern[t % season], zeros + (y[t] == 0) / n
        scale, (level, weight, noise) = _scale(y, season), _best_smoothing(adjusted)
        slow, moderate, quick = (
            _smooth(adjusted, 0.1)[0],
            _smooth(adjusted, 0.3)[0],
            _smooth(adjusted, 0.6)[0],
        )
        (long_end, slope), (recent_end, recent_slope) = (
            _line(adjusted),
            _line(adjusted[max(n - max(2 * season, 8), 0) :]),
        )
        span, unit = max(season, 4), scale or 1.0
        last_mean, whole_mean = _mean(y[max(n - span, 0) :]), _mean(y)
        growth = last_mean - _mean(y[max(n - 2 * span, 0) : n - span]) if n > span else np.nan
        stop = start
        while stop < len(origins) and origins[stop] == origins[start]:
            h, x = steps[stop], inputs[stop]
            effect, trend = (
                pattern[(n - 1 + h) % season],
                slope / 2 * (h - 1 + min(1 / weight, n / 2)),
            )
            offset = level + trend + effect
            for k in range(3):
                x[k], x[3 + k] = _back(history, k), _back(history, (k + 1) * season - h)
            x[6], x[7], x[8], x[9], x[10] = (
                last_mean,
                whole_mean,
                slow + effect,
                moderate + effect,
                quick + effect,
            )
            x[11], x[12] = long_end + slope * h + effect, recent_end + recent_slope * h + effect
            for k in range(N_LEVELS):
                x[k] = (x[k] - offset) / unit
            x[13], x[14], x[15], x[16] = h, effect / unit, trend / unit, growth / unit
            x[17], x[18], x[19], x[20], x[21], x[22] = (
                strength,
                weight,
                noise / unit,
                level / unit,
                zeros,
                n,
            )
            same_place = -h % season
            x[23] = (
                _back(adjusted, same_place)
                - _mean(adjusted[max(n - 3 - same_place, 0) : n + 2 - same_place])
            ) / unit
            for k in range(2):
                back = cycle - k - h
                around = _back(history, back - season) + _back(history, back + season)
                x[24 + k] = (_back(history, back) - around / 2) / unit
            naive = y[n - 1 - same_place] if same_place < n else y[n - 1]
            outputs[stop, 0], outputs[stop, 1], outputs[stop, 2] = offset, scale, naive
            stop += 1
        start = stop


@kernel
def _back(history: Floats, n_steps: int) -> float:
    """Return the value so many steps before the last, or NaN if the history has none there."""
    return history[len(history) - 1 - n_steps] if 0 <= n_steps < len(history) else np.nan


@kernel
def _copy_without_gaps(history: Floats, y: Floats) -> None:
    """Fill `y` with the last values of a history. A gap takes the value after it."""
    for back in range(len(y)):
        value = _back(history, back)
        y[len(y) - 1 - back] = y[len(y) - back] if back and np.isnan(value) else value


@kernel
def _mean(y: Floats) -> float:
    total = 0.0
    for value in y:
        total += value
    return total / len(y)


@kernel
def _scale(y: Floats, season: int) -> float:
    """Return the mean change over a season or, if there is too little to tell, over a step."""
    for lag in (season if len(y) > season + 2 else 1, 1):
        total = 0.0
        for t in range(lag, len(y)):
            total += abs(y[t] - y[t - lag])
        if total > 0:
            return total / (len(y) - lag)
    return 0.0


@kernel
def _seasonal_pattern(y: Floats, pattern: Floats, sums: Floats, weights: Floats) -> float:
    """Write each place's mean distance from the moving average to `pattern`; return its strength.

    The pattern is shrunk by the share of it that noise would give.
    """
    n, m = len(y), len(pattern)
    for place in range(m):
        pattern[place] = weights[place] = 0.0
    if m == 1 or n < m + max(m // 2, 2):
        return 0.0
    sums[0] = total = squares = 0.0
    for t in range(n):
        sums[t + 1] = sums[t] + (y[t] - y[0])
    weight, decay = 1.0, _SEASON_DECAY ** (1 / m)
    for t in range(n - 1, -1, -1):
        first, second = min(max(t - m // 2, 0), n - m), min(max(t - (m - 1) // 2, 0), n - m)
        average = (sums[first + m] - sums[first] + sums[second + m] - sums[second]) / (2 * m)
        distance = y[t] - y[0] - average
        pattern[t % m] += weight * distance
        weights[t % m] += weight
        total, squares, weight = total + weight, squares + weight * distance**2, weight * decay
    explained = 0.0
    for place in range(m):
        explained += pattern[place] ** 2 / weights[place]
        pattern[place] /= weights[place]
    n_seasons = min(n / m, 7.0)
    noise = max(squares - explained, 0.0) / (n_seasons - 1)
    strength = max(1 - noise / explained, 0.0) if explained > 0 else 0.0
    centre = _mean(pattern)
    for place in range(m):
        pattern[place] = (pattern[place] - centre) * strength
    return strength


@kernel
def _smooth(y: Floats, weight: float) -> tuple[float, float]:
    """Return the last level of exponential smoothing, and its mean squared error one step ahead."""
    level, squares = _mean(y[:3]), 0.0
    for value in y:
        squares += (value - level) ** 2
        level += weight * (value - level)
    return level, squares / len(y)


@kernel
def _best_smoothing(y: Floats) -> tuple[float, float, float]:
    """Return the last level, the weight and the error of the smoothing that fits best."""
    best, best_weight, least = 0.0, 1.0, np.inf
    for weight in _SMOOTHING:
        level, error = _smooth(y, weight)
        if error < least:
            best, best_weight, least = level, weight, error
    return best, best_weight, np.sqrt(least)


@kernel
def _line(y: Floats) -> tuple[float, float]:
    """Return the last value and the slope of the least-squares line."""
    middle, mean, above, below = (len(y) - 1) / 2, _mean(y), 0.0, 1.0
    for t in range(len(y)):
        above, below = above + (t - middle) * (y[t] - mean), below + (t - middle) ** 2
    return mean + above / below * middle, above / below
