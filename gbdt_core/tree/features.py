"""What the split search knows of each feature: its bins, and the constraints on its splits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Records
from gbdt_core.params import BoostingParams
from gbdt_core.tree.bins import OTHER, Bins

COARSE_BINS = 16  # that a feature has on the grid, see `grid`
# Listing only the other rows of mostly constant features beats the grid, if there are this many.
_MANY_MOSTLY_CONSTANT = 24

FEATURE = np.dtype(
    [
        ("first_bin", "i8"),  # where its bins start in a histogram
        ("n_bins", "i8"),  # in a histogram
        ("n_fine_bins", "i8"),  # of a feature on the coarse grid, its own bins; else 0
        ("is_mostly_constant", "i8"),
        ("common_bin", "i8"),  # of a sparse feature, the bin that is never counted; else -1
        ("is_category", "i8"),
        ("monotone", "f8"),  # 1 if the score may only rise with it, -1 if only fall; else 0
        ("sets", "u8"),  # one bit for each set of `interactions` that holds its columns
        ("column", "i8"),  # the user's column, with whose other features it may always interact
        # Only LightGBM's rules in `peer_split` read these two.
        ("has_missing", "i8"),  # whether any training row lacks it
        ("zero_bin", "i8"),  # the bin of the number 0
    ]
)


class Constraint(NamedTuple):
    """What limits the splits on one input. The fields are those of `FEATURE`."""

    monotone: int = 0
    sets: int = 1
    column: int = 0


def describe_features(bins: Bins, constraints: Sequence[Constraint] = ()) -> Records:
    """Return the `FEATURE` records [feature], given the `constraints` [input] if there are any."""
    features = np.zeros(len(bins.features), FEATURE)
    features["n_bins"] = [feature.n_bins for feature in bins.features]
    features["first_bin"] = np.cumsum(features["n_bins"]) - features["n_bins"]
    features["is_category"] = bins.is_category
    features["is_mostly_constant"] = [feature.is_mostly_constant for feature in bins.features]
    own = [constraints[each.input] if constraints else Constraint() for each in bins.features]
    for k, name in enumerate(Constraint._fields):
        features[name] = np.array([each[k] for each in own], FEATURE[name])
    return features


def searched_features(features: Records, params: BoostingParams) -> Records:
    """Return `features` with the bins that they have in the histograms of a run with these params.

    A category that the trees may not split on has none. A screened number has its coarse bins.
    """
    features = features.copy()
    is_category = features["is_category"] == 1
    n_levels = features["n_bins"] - (OTHER + 1)
    is_ruled_out = is_category & (params.symmetric | (n_levels > params.max_set_levels))
    features["n_bins"][is_ruled_out] = 0

    if params.split_search == "screened":
        is_on_grid = ~is_category
        if features["is_mostly_constant"].sum() >= _MANY_MOSTLY_CONSTANT:
            is_on_grid &= features["is_mostly_constant"] == 0
        features["n_fine_bins"][is_on_grid] = features["n_bins"][is_on_grid]
        features["n_bins"][is_on_grid] = COARSE_BINS
    features["first_bin"] = np.cumsum(features["n_bins"]) - features["n_bins"]
    return features
