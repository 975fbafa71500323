"""Replace single rows by means of many, so that what a transform stores gives no row away."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints

MIN_POOLED_ROWS = 10  # behind any mean that is stored
MIN_SHARING_ROWS = 5  # that have a word or a level, if it is to get a number of its own
MOST_BANDS = 16
_MOST_CLUSTERED = 4_000  # points, which bounds the time that clustering takes


def cluster_means(points: Floats, most: int, random: np.random.Generator) -> Floats:
    """Return the means [cluster, axis] of at most so many clusters of `points` [row, axis].

    A cluster is a random point with its nearest neighbours, ten distinct points in all. Clusters
    may overlap, but there are at most a third as many as points: too few to solve for the points.
    """
    points = random.permutation(np.unique(points, axis=0))[:_MOST_CLUSTERED]
    if len(points) < MIN_POOLED_ROWS:
        return points[:0]
    seeds = points[: min(most, len(points) // 3)]
    distances = (points**2).sum(axis=1) - 2 * seeds @ points.T  # squared, less the seed's length
    members = np.argpartition(distances, MIN_POOLED_ROWS - 1)[:, :MIN_POOLED_ROWS]
    clusters = np.unique(np.sort(members), axis=0)
    return np.asarray(points[clusters].mean(axis=1))


def band_means(cells: Floats) -> Floats:
    """Sort some numbers, cut them into equal bands of ten or more, and return the bands' means."""
    return np.array([cells[band].mean() for band in _bands(cells)])


def pool_rare_levels(statistics: Floats, counts: Ints) -> Floats:
    """Return the `statistics` [level], with each rare level's replaced by a mean of similar ones.

    `counts` [level] are numbers of rows. If the rare levels are too few to fill one band, they get
    0, which is the statistic of a level without rows.
    """
    rare = np.flatnonzero((counts > 0) & (counts < MIN_SHARING_ROWS))
    pooled = statistics.copy()
    pooled[rare] = 0.0
    for band in _bands(statistics[rare]):
        pooled[rare[band]] = statistics[rare[band]].mean()
    return pooled


def _bands(values: Floats) -> list[Ints]:
    """Return the positions of the values in each band, from the lowest band to the highest."""
    n_bands = min(len(values) // MIN_POOLED_ROWS, MOST_BANDS)
    return np.array_split(np.argsort(values, kind="stable"), n_bands) if n_bands else []
