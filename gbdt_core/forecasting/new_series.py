"""Forecast a series that has little or no history, from the established series most like it.

Those are its *peers*. Its forecast is the mean of theirs, moved toward the level of any values that
it has. How much they differ, and how noisy they are, gives the width of its intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads `special`, a slow import, on first use

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.forecasting.examples import ExampleMaker, Examples
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.metrics import naive_errors
from gbdt_core.forecasting.panel import Key, Panel
from gbdt_core.forecasting.prediction import floored, predict
from gbdt_core.model import Model

_N_PEERS = 12
_FEWEST_PEERS = 3
_AS_NEAR = 0.05  # a distance that is only so much greater counts as the same
_MOST_COMPARISONS = 20_000_000  # of new series with established ones
# A first value is taken to give a series' level only to within this share. Errors follow Student's
# distribution with few degrees of freedom, since so little is known of their size.
_LEVEL_DOUBT = 0.25
_DEGREES_OF_FREEDOM = 3


class Estimate(NamedTuple):
    """The forecasts [example] of new series."""

    values: Floats
    spreads: Floats  # the scale of their errors
    never_negative: Bools

    @classmethod
    def without_peers(cls, values: Floats, never_negative: Bools) -> "Estimate":
        """Return the estimate of series that have only one value, which says nothing of noise."""
        return cls(values, np.where(values == 0, 1, np.abs(values)), never_negative)

    def quantiles(self, levels: Sequence[float]) -> Floats:
        """Return the quantiles [example, level] of the values."""
        multiples = scipy.special.stdtrit(_DEGREES_OF_FREEDOM, levels)
        quantiles = self.values[:, None] + self.spreads[:, None] * multiples
        return floored(quantiles, self.never_negative)


@dataclass(frozen=True, eq=False)
class Peers:
    """The series that have enough history, and their *traits*: fixed columns and parts of keys."""

    maker: ExampleMaker
    history: History
    series: Ints  # [peer]: positions in the history's panel, by rising level
    noises: Floats  # [peer]
    traits: Floats  # [peer, trait]
    is_number: Bools  # [trait]
    relevances: Floats  # [trait]: the share of the differences in level that it explains
    key_codes: list[dict[str, int]]  # [part of a key]

    @classmethod
    def of(cls, history: History, maker: ExampleMaker, least_history: int) -> Self | None:
        """Return the series of at least so many steps, or None if there are none."""
        panel = history.panel
        series = np.flatnonzero(panel.lengths >= least_history)
        if not len(series):
            return None
        series = series[np.argsort(_means(panel)[series], kind="stable")]
        keys = [panel.keys[position] for position in series.tolist()]
        parts = zip(*keys, strict=True)
        key_codes = [{text: k for k, text in enumerate(dict.fromkeys(part))} for part in parts]
        fixed = panel.others[panel.last_cells[series]][:, maker.is_fixed]
        traits = np.hstack([fixed, _coded(keys, key_codes)])
        has_order = np.array([column.has_order for column in maker.others.columns], bool)
        is_number = np.append(has_order[maker.is_fixed], np.zeros(len(key_codes), bool))
        relevances = np.array(list(map(_relevance, traits.T, is_number)))
        noises = naive_errors(panel, maker.season)[series]
        return cls(maker, history, series, noises, traits, is_number, relevances, key_codes)

    def estimate(self, trees: Model, horizon: int, examples: Examples, ahead: Floats) -> Estimate:
        """Forecast some examples of new series. `ahead` is as in `ExampleMaker.make`."""
        panel, kept = examples.panel, self.history.panel
        fixed = self.maker.others.values(panel, examples.origins, ahead)[:, self.maker.is_fixed]
        keys = [panel.keys[position] for position in examples.series.tolist()]
        peers = self._nearest(np.hstack([fixed, _coded(keys, self.key_codes)]))  # [peer, example]
        origin_times = panel.times_after(examples.origins, 0)
        own = _values_back(panel, examples.origins)

        forecasts, levels = np.empty((2, *peers.shape))
        for rank, series in enumerate(self.series[peers]):
            shifts = kept.steps_after_last(series, origin_times)
            steps = shifts + examples.steps
            # Out of a peer's reach, the same place in its next season stands in.
            is_in_reach = (steps >= 1) & (steps <= horizon)
            steps = np.where(is_in_reach, steps, (steps - 1) % self.maker.season + 1)
            lags = self.maker.make(kept, kept.last_cells[series], steps, ahead).lags
            forecasts[rank] = predict(trees, lags, self.history.never_negative[series]).values
            levels[rank] = _mean_beside(kept, series, shifts, own, self.maker.season)

        are_positive = self.history.never_negative[self.series[peers]].all(axis=0)
        never_negative = np.asarray(are_positive & ~(own < 0).any(axis=1))
        return _blended(forecasts, levels, self.noises[peers].mean(axis=0), own, never_negative)

    def _nearest(self, traits: Floats) -> Ints:
        """Return the peers [peer, example] whose traits are most like these [example, trait].

        Of many that are equally near, they are spread over all levels. A few are each repeated.
        """
        relevant = np.flatnonzero(self.relevances)
        known = np.nan_to_num(traits[:, relevant], nan=np.inf)
        distinct, places = np.unique(known, axis=0, return_inverse=True)
        stride = 1 + len(distinct) * len(self.series) // _MOST_COMPARISONS
        candidates = self.traits[::stride, relevant]
        in_order = np.sort(candidates, axis=0)
        ranks = _ranks(candidates, in_order)
        shares = (np.arange(_N_PEERS) + 0.5) / _N_PEERS

        chosen = np.empty((len(distinct), _N_PEERS), np.int64)
        for row, rank in enumerate(_ranks(distinct, in_order)):
            gaps = np.where(
                self.is_number[relevant], abs(ranks - rank), candidates != distinct[row]
            )
            distances = gaps @ (self.relevances[relevant] * np.isfinite(distinct[row]))
            fewest = min(_FEWEST_PEERS, len(distances)) - 1
            near = np.flatnonzero(distances <= np.partition(distances, fewest)[fewest] + _AS_NEAR)
            chosen[row] = stride * near[(shares * len(near)).astype(np.int64)]
        return chosen[places.ravel()].T


def _blended(
    forecasts: Floats, levels: Floats, noises: Floats, own: Floats, never_negative: Bools
) -> Estimate:
    """Move the peers' `forecasts` toward a series' `own` values [example, step back].

    `levels` are the peers' means at the times of those values. Both are [peer, example].
    """
    counts = np.count_nonzero(~np.isnan(own), axis=1)
    peer_levels = levels.mean(axis=0)
    distances = np.nansum(own - peer_levels[:, None], axis=1) / counts.clip(1)
    # Own values count for more, the more that levels differ beside the noise (Bühlmann 1967).
    signal = counts * (levels.var(axis=0) + distances**2)
    credibility = np.divide(signal, signal + noises**2, out=np.zeros(len(own)), where=signal > 0)
    moves = credibility * distances

    is_scaled = never_negative & (peer_levels > 0)
    factors = 1 + np.divide(moves, peer_levels, out=np.zeros(len(own)), where=is_scaled)
    values = forecasts.mean(axis=0) * factors + np.where(is_scaled, 0, moves)
    variances = (
        noises**2 * np.maximum(factors, factors**2)
        + forecasts.var(axis=0) * (1 - credibility)
        + (_LEVEL_DOUBT * values) ** 2 / counts.clip(1)
    )
    spreads = np.sqrt(np.where(variances > 0, variances, 1))
    return Estimate(floored(values, never_negative), spreads, never_negative)


def _means(panel: Panel) -> Floats:
    counts = np.add.reduceat(~np.isnan(panel.values), panel.starts[:-1], dtype=np.int64)
    sums = np.add.reduceat(np.nan_to_num(panel.values), panel.starts[:-1])
    return np.asarray(sums / counts.clip(1))


def _values_back(panel: Panel, origins: Ints) -> Floats:
    """Return all the values [example, step back] from each origin back, padded with NaN."""
    n_earlier = origins - panel.starts[panel.series_of(origins)]
    back = np.arange(n_earlier.max() + 1)
    values = panel.values[(origins[:, None] - back).clip(0)]
    return np.where(back <= n_earlier[:, None], values, np.nan)


def _mean_beside(panel: Panel, series: Ints, shifts: Ints, own: Floats, season: int) -> Floats:
    """Return the mean [example] of some series at the times of a new series' `own` values.

    The latest of those lies `shifts` [example] steps after the series' last value. Past that value,
    the same place in its last season stands in, and the value itself if all of them are gaps.
    """
    steps = shifts[:, None] - np.arange(own.shape[1])
    steps = np.where(steps > 0, -(-steps % season), steps)
    last_cells = panel.last_cells[series]
    values = panel.values[np.maximum(last_cells[:, None] + steps, panel.starts[series, None])]
    is_used = ~np.isnan(values + own)
    counts = is_used.sum(axis=1)
    sums = values.sum(axis=1, where=is_used)
    return np.where(counts > 0, sums / counts.clip(1), panel.values[last_cells])


def _coded(keys: list[Key], key_codes: list[dict[str, int]]) -> Floats:
    """Return the codes [key, part] of some keys' parts, with NaN for one that no peer has."""
    coded = np.empty((len(keys), len(key_codes)))
    for part, codes in enumerate(key_codes):
        coded[:, part] = [codes.get(key[part], np.nan) for key in keys]
    return coded


def _ranks(traits: Floats, in_order: Floats) -> Floats:
    """Return the share of the sorted peers that lie below each of some `traits` [row, trait]."""
    ranks = np.empty(traits.shape)
    for position, column in enumerate(in_order.T):
        ranks[:, position] = np.searchsorted(column, traits[:, position]) / len(column)
    return ranks


def _relevance(trait: Floats, is_number: bool) -> float:
    """Return how much of the peers' order by level a trait [peer] explains, beyond chance."""
    ranks = np.arange(len(trait)) - (len(trait) - 1) / 2
    distinct, groups = np.unique(trait, return_inverse=True)
    n_fitted = 2 if is_number else len(distinct)
    if len(distinct) == 1 or n_fitted >= len(trait):
        return 0.0
    if is_number:
        explained = np.corrcoef(groups, ranks)[0, 1] ** 2
    else:
        explained = (np.bincount(groups, ranks) ** 2 / np.bincount(groups)).sum() / (ranks @ ranks)
    return max(float(1 - (1 - explained) * (len(trait) - 1) / (len(trait) - n_fitted)), 0.0)
