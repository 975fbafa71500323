"""What a series' history up to an origin says about a later step: a forecast's inputs.

Each example has a *scale*, the mean error of the seasonal naive forecast over its recent window,
and an *offset*: the Theta method's forecast (Assimakopoulos and Nikolopoulos 2000) from that
window. Trees learn the target less the offset, over the scale, so one forest serves series of any
size.

The *origin* is the last step that is known, and the *window* is the steps that end there. A
*season* is the number of steps after which a series repeats, such as 7 for days, and the *cycle* is
a second, longer period, such as 365. A step's *surprise* is how far it stood above comparable ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.panel import Panel
from gbdt_core.forecasting.smoothing import Summary, mean, summarise
from gbdt_core.forecasting.wall_clock import on_wall_clock

# The position of each input. Stored trees refer to these, so their order must stay.
_N_INPUTS = 26
(
    _LATEST,
    _SECOND_LATEST,
    _THIRD_LATEST,
    _ONE_SEASON_BEFORE,
    _TWO_SEASONS_BEFORE,
    _THREE_SEASONS_BEFORE,
    _SEASON_MEAN,
    _WINDOW_MEAN,
    _SLOWLY_SMOOTHED,
    _MODERATELY_SMOOTHED,
    _QUICKLY_SMOOTHED,
    _BY_LONG_TREND,
    _BY_RECENT_TREND,
    _STEPS_AHEAD,
    _SEASONAL_EFFECT,
    _TREND_EFFECT,
    _GROWTH,
    _SEASON_STRENGTH,
    _SMOOTHING_WEIGHT,
    _NOISE,
    _LEVEL,
    _ZERO_SHARE,
    _HISTORY_LENGTH,
    _SEASON_SURPRISE,
    _CYCLE_SURPRISE,
    _NEXT_CYCLE_SURPRISE,
) = range(_N_INPUTS)
# The first inputs, up to here, are values of the series, each less the offset and over the scale.
N_SERIES_VALUES = _BY_RECENT_TREND + 1
_CELLS_AT_ONCE = 500_000


class Lags(NamedTuple):
    """The inputs of some examples, and what turns the trees' answers back into values."""

    inputs: Floats  # [example, input]
    offsets: Floats  # [example]
    scales: Floats  # [example]: 0 if the window never changes
    naive: Floats  # [example]: the seasonal naive forecast
    long_means: Floats  # [example]: the mean of all the history that a forecast reads

    @property
    def units(self) -> Floats:
        """What the inputs were divided by [example]: the scale, or 1 where that is 0."""
        return np.where(self.scales > 0, self.scales, 1)

    @property
    def levels(self) -> Floats:
        """The smoothed level at the origin [example], in the target's units."""
        return np.asarray(self.inputs[:, _LEVEL] * self.units)

    @property
    def noises(self) -> Floats:
        """The error of that smoothing one step ahead [example], in the target's units."""
        return np.asarray(self.inputs[:, _NOISE] * self.units)

    def take(self, rows: Ints | slice) -> "Lags":
        """Return the examples at these positions."""
        return Lags(*(array[rows] for array in self))


class _Values(NamedTuple):
    """The series end to end, and how far back they are read."""

    actual: Floats  # [cell]
    usual: Floats  # [cell]: with an ordinary day's value in the place of a holiday's
    cycle: int
    reach: int  # the most steps that are read, the origin included


class _Buffers(NamedTuple):
    """The room in which one thread summarises a window, since a kernel cannot allocate."""

    window: Floats  # [step]: the last values up to the origin, with their gaps filled
    adjusted: Floats  # [step]: those values less the seasonal effects
    pattern: Floats  # [season]: the seasonal effect of each place in the season
    sums: Floats  # [step + 1]: working space for `summarise`
    weights: Floats  # [season]: working space for `summarise`


def window_of(season: int) -> int:
    """Return the length of the window in steps: at least four seasons, and at least 48."""
    return max(4 * season, min(10 * season, 120), 48)


def history_needed(step: Step, season: int) -> int:
    """Return how many of a series' last steps a forecast reads."""
    return max(window_of(season), step.long_cycle + season + 1)


def input_names(target: str, step: Step, season: int) -> list[str]:
    """Return what each input is called, in the order of the inputs."""
    span = step.describe
    cycle = step.long_cycle
    names = {
        _LATEST: f"latest {target}",
        _SECOND_LATEST: f"{target} {span(1)} before the latest",
        _THIRD_LATEST: f"{target} {span(2)} before the latest",
        _ONE_SEASON_BEFORE: f"{target} {span(season)} before",
        _TWO_SEASONS_BEFORE: f"{target} {span(2 * season)} before",
        _THREE_SEASONS_BEFORE: f"{target} {span(3 * season)} before",
        _SEASON_MEAN: f"mean {target} of the last {span(max(season, 4))}",
        _WINDOW_MEAN: f"mean {target} of the last {span(window_of(season))}",
        _SLOWLY_SMOOTHED: f"slowly smoothed {target}",
        _MODERATELY_SMOOTHED: f"moderately smoothed {target}",
        _QUICKLY_SMOOTHED: f"quickly smoothed {target}",
        _BY_LONG_TREND: f"{target} by the long trend",
        _BY_RECENT_TREND: f"{target} by the recent trend",
        _STEPS_AHEAD: "steps ahead",
        _SEASONAL_EFFECT: f"seasonal effect on {target}",
        _TREND_EFFECT: f"trend's effect on {target}",
        _GROWTH: f"growth of {target} over a season",
        _SEASON_STRENGTH: "strength of the season",
        _SMOOTHING_WEIGHT: "best smoothing weight",
        _NOISE: f"noise of {target}",
        _LEVEL: f"level of {target}",
        _ZERO_SHARE: f"share of zeros in {target}",
        _HISTORY_LENGTH: "length of the history",
        _SEASON_SURPRISE: f"surprise in {target} a season before",
        _CYCLE_SURPRISE: f"surprise in {target} {span(cycle) if cycle else '1 cycles'} before",
        _NEXT_CYCLE_SURPRISE: (
            f"surprise in {target} {span(cycle - 1) if cycle else '2 cycles'} before"
        ),
    }
    return [names[position] for position in range(_N_INPUTS)]


def lags_of(
    panel: Panel,
    season: int,
    origins: Ints,
    steps: Ints,
    n_threads: int = 1,
    is_holiday: Callable[[Floats], Bools] | None = None,
) -> Lags:
    """Return the inputs for forecasting `steps` [example] ahead of `origins` [example].

    An origin is a position in `panel.values`. Examples that share an origin should follow one
    another, since its window is then summarised only once. `is_holiday` says which times to keep
    out of the level and the season.
    """
    panel, origins, steps = on_wall_clock(panel, origins, steps)
    n_examples = len(origins)
    lags = Lags(
        inputs=np.empty((n_examples, _N_INPUTS)),
        offsets=np.empty(n_examples),
        scales=np.empty(n_examples),
        naive=np.empty(n_examples),
        long_means=np.empty(n_examples),
    )
    firsts = panel.starts[panel.series_of(origins)]
    cycle = panel.step.long_cycle
    window_size = window_of(season)
    reach = history_needed(panel.step, season)
    usual = panel.values
    if is_holiday and n_examples:
        read_cells = range(max(origins.min() - reach, 0), origins.max() + 1)
        usual = _without_holidays(panel, read_cells, season, is_holiday)
    values = _Values(panel.values, usual, cycle, reach)

    def fill(start: int, stop: int) -> None:
        buffers = _Buffers(
            window=np.empty(window_size),
            adjusted=np.empty(window_size),
            pattern=np.empty(season),
            sums=np.empty(window_size + 1),
            weights=np.empty(season),
        )
        part = slice(start, stop)
        _fill(values, firsts[part], origins[part], steps[part], buffers, lags.take(part))

    run_in_chunks(fill, n_examples, n_threads, min_chunk=4096)
    return lags


def _without_holidays(
    panel: Panel, cells: range, season: int, is_holiday: Callable[[Floats], Bools]
) -> Floats:
    """Return the values [cell], where a holiday among `cells` has the value of a season before."""
    usual = panel.values.copy()
    blocks = np.array_split(np.arange(cells.start, cells.stop), 1 + len(cells) // _CELLS_AT_ONCE)
    holidays = np.concatenate([block[is_holiday(panel.times_after(block, 0))] for block in blocks])
    holidays = holidays[holidays - season >= panel.starts[panel.series_of(holidays)]]
    for _ in range(2):  # the earlier step may be a holiday too, as at Christmas and New Year
        earlier = usual[holidays - season]
        usual[holidays] = np.where(np.isnan(earlier), usual[holidays], earlier)
    return usual


@kernel
def _fill(
    values: _Values, firsts: Ints, origins: Ints, steps: Ints, buffers: _Buffers, lags: Lags
) -> None:
    """Write the examples to `lags`. `firsts` [example] are the first cells of their series.

    Only `history` and `actual`, which end at the origin, are read, so nothing leaks.
    """
    pattern = buffers.pattern
    example = 0
    while example < len(origins):
        origin = origins[example]
        history = values.usual[firsts[example] : origin + 1]
        actual = values.actual[firsts[example] : origin + 1]
        window = buffers.window[: len(history)]
        adjusted = buffers.adjusted[: len(history)]
        _copy_without_gaps(history, window)
        summary = summarise(window, pattern, adjusted, buffers.sums, buffers.weights)
        long_mean = _mean_of_known(history[-values.reach :])

        while example < len(origins) and origins[example] == origin:
            ahead = steps[example]
            inputs = lags.inputs[example]
            offset = _write_summary(inputs, summary, pattern, len(window), ahead)
            _write_past_values(inputs, history, len(pattern), ahead)
            _write_surprises(inputs, actual, adjusted, len(pattern), values.cycle, ahead)
            _normalise(inputs, offset, summary.scale)
            lags.offsets[example] = offset
            lags.scales[example] = summary.scale
            lags.naive[example] = _seasonal_naive(actual, window, len(pattern), ahead)
            lags.long_means[example] = long_mean
            example += 1


@kernel
def _write_summary(
    inputs: Floats, summary: Summary, pattern: Floats, n_steps: int, ahead: int
) -> float:
    """Write the inputs that come from the summary of `n_steps`, and return the Theta forecast."""
    long_trend, recent_trend = summary.long_trend, summary.recent_trend
    seasonal_effect = float(pattern[(n_steps - 1 + ahead) % len(pattern)])
    # The Theta method carries half of the slope forward, from where the smoothed level lags.
    level_lag = min(1 / summary.smoothing_weight, n_steps / 2)
    trend_effect = long_trend.slope / 2 * (ahead - 1 + level_lag)

    inputs[_SEASON_MEAN] = summary.season_mean
    inputs[_WINDOW_MEAN] = summary.window_mean
    inputs[_SLOWLY_SMOOTHED] = summary.slow_level + seasonal_effect
    inputs[_MODERATELY_SMOOTHED] = summary.moderate_level + seasonal_effect
    inputs[_QUICKLY_SMOOTHED] = summary.quick_level + seasonal_effect
    inputs[_BY_LONG_TREND] = long_trend.end + long_trend.slope * ahead + seasonal_effect
    inputs[_BY_RECENT_TREND] = recent_trend.end + recent_trend.slope * ahead + seasonal_effect
    inputs[_STEPS_AHEAD] = ahead
    inputs[_SEASONAL_EFFECT] = seasonal_effect
    inputs[_TREND_EFFECT] = trend_effect
    inputs[_GROWTH] = summary.growth
    inputs[_SEASON_STRENGTH] = summary.season_strength
    inputs[_SMOOTHING_WEIGHT] = summary.smoothing_weight
    inputs[_NOISE] = summary.noise
    inputs[_LEVEL] = summary.level
    inputs[_ZERO_SHARE] = summary.zero_share
    inputs[_HISTORY_LENGTH] = n_steps
    return summary.level + trend_effect + seasonal_effect


@kernel
def _write_past_values(inputs: Floats, history: Floats, season: int, ahead: int) -> None:
    """Write the latest values, and those whole seasons before the step that is forecast."""
    inputs[_LATEST] = _back(history, 0)
    inputs[_SECOND_LATEST] = _back(history, 1)
    inputs[_THIRD_LATEST] = _back(history, 2)
    inputs[_ONE_SEASON_BEFORE] = _back(history, season - ahead)
    inputs[_TWO_SEASONS_BEFORE] = _back(history, 2 * season - ahead)
    inputs[_THREE_SEASONS_BEFORE] = _back(history, 3 * season - ahead)


@kernel
def _write_surprises(
    inputs: Floats, history: Floats, adjusted: Floats, season: int, cycle: int, ahead: int
) -> None:
    """Write how far the matching step stood out, in the last season and the last long cycle.

    A year is no whole number of weeks, so both the same date and the day after it are given.
    """
    back = -ahead % season
    at = len(adjusted) - 1 - back
    neighbours = adjusted[max(at - 2, 0) : at + 3]
    inputs[_SEASON_SURPRISE] = _back(adjusted, back) - mean(neighbours)
    inputs[_CYCLE_SURPRISE] = _above_adjacent_seasons(history, cycle - ahead, season)
    inputs[_NEXT_CYCLE_SURPRISE] = _above_adjacent_seasons(history, cycle - 1 - ahead, season)


@kernel
def _normalise(inputs: Floats, offset: float, scale: float) -> None:
    """Free the inputs of the series' own level and unit."""
    unit = scale or 1.0
    for position in range(N_SERIES_VALUES):
        inputs[position] = (inputs[position] - offset) / unit
    for position in (_SEASONAL_EFFECT, _TREND_EFFECT, _GROWTH, _NOISE, _LEVEL):
        inputs[position] /= unit
    for position in (_SEASON_SURPRISE, _CYCLE_SURPRISE, _NEXT_CYCLE_SURPRISE):
        inputs[position] /= unit


@kernel
def _seasonal_naive(history: Floats, window: Floats, season: int, ahead: int) -> float:
    """Return the last value at the same place in the season, or else the last of all."""
    back = -ahead % season
    if back >= len(window):
        back = 0
    value = _back(history, back)
    return _back(window, back) if np.isnan(value) else value


@kernel
def _mean_of_known(values: Floats) -> float:
    total = 0.0
    count = 0
    for value in values:
        if not np.isnan(value):
            total += value
            count += 1
    return total / count if count else np.nan


@kernel
def _above_adjacent_seasons(history: Floats, back: int, season: int) -> float:
    """Return a past value less the mean of those one season before it and one after it."""
    adjacent = _back(history, back - season) + _back(history, back + season)
    return _back(history, back) - adjacent / 2


@kernel
def _back(history: Floats, n_steps: int) -> float:
    """Return the value so many steps before the last, or NaN if the history has none there."""
    return history[len(history) - 1 - n_steps] if 0 <= n_steps < len(history) else np.nan


@kernel
def _copy_without_gaps(history: Floats, window: Floats) -> None:
    """Fill `window` with the last values of a history. A gap takes the value after it."""
    for back in range(len(window)):
        at = len(window) - 1 - back
        value = _back(history, back)
        window[at] = window[at + 1] if back and np.isnan(value) else value
