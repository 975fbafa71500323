"""Replace single rows by means of many, so that what a transform stores gives no row away."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints

MIN_POOLED_ROWS = 10  # behind any mean that is stored
MIN_SHARING_ROWS = 5  # that have a word or a level, if it is to get a number of its own
MOST_BANDS = 16
_MOST_CLUSTERED = 3_000  # points, which bounds the time that clustering takes


def cluster_means(points: Floats, most: int, random: np.random.Generator) -> Floats:
    """Return the means [cluster, axis] of at most so many clusters of `points` [row, axis].

    A cluster is a random point with its nearest neighbours, ten distinct points in all. Clusters
    may overlap, but there are at most a third as many as points: too few to solve for the points.
    """
    points = random.permutation(_distinct_rows(points))[:_MOST_CLUSTERED]
    if len(points) < MIN_POOLED_ROWS:
        return points[:0]
    seeds = points[: min(most, len(points) // 3)]
    distances = (points**2).sum(axis=1) - 2 * seeds @ points.T  # squared, less the seed's length
    members = np.argpartition(distances, MIN_POOLED_ROWS - 1)[:, :MIN_POOLED_ROWS]
    clusters = _distinct_rows(np.sort(members))
    return np.asarray(points[clusters].mean(axis=1))


def band_means(cells: Floats) -> Floats:
    """Sort some numbers, cut them into equal bands of ten or more, and return the bands' means."""
    starts = _band_starts(len(cells))
    return np.asarray(np.add.reduceat(np.sort(cells), starts[:-1]) / np.diff(starts))


def pool_rare_levels(statistics: Floats, counts: Ints) -> Floats:
    """Return the `statistics` [level], with each rare level's replaced by a mean of similar ones.

    `counts` [level] are numbers of rows. If the rare levels are too few to fill one band, they get
    0, which is the statistic of a level without rows.
    """
    rare = np.flatnonzero((counts > 0) & (counts < MIN_SHARING_ROWS))
    pooled = statistics.copy()
    pooled[rare] = 0.0
    rare = rare[np.argsort(statistics[rare], kind="stable")]
    for start, stop in pairwise(_band_starts(len(rare))):
        band = rare[start:stop]
        pooled[band] = statistics[band].mean()
    return pooled


def _band_starts(n_values: int) -> Ints:
    """Return where each band of so many sorted values starts, and lastly where they all end."""
    n_bands = min(n_values // MIN_POOLED_ROWS, MOST_BANDS)
    return np.ceil(np.arange(n_bands + 1) * n_values / max(n_bands, 1)).astype(np.int64)


def _distinct_rows(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return each row once. Comparing rows as bytes is far quicker than number by number."""
    matrix = np.ascontiguousarray(matrix + 0)  # the sum turns -0.0 into 0.0
    as_bytes = matrix.view(f"V{matrix.shape[1] * matrix.itemsize}")
    _, firsts = np.unique(as_bytes, return_index=True)
    return matrix[firsts]
