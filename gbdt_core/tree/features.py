"""What the split search knows of each feature: its bins, and the constraints on its splits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Records
from gbdt_core.tree.bins import OTHER, Bins

FEATURE = np.dtype(
    [
        ("first_bin", "i8"),  # where its bins start in a histogram
        ("n_bins", "i8"),
        ("common_bin", "i8"),  # of a sparse feature, the bin that is never counted; else -1
        ("is_category", "i8"),
        ("monotone", "f8"),  # 1 if the score may only rise with it, -1 if only fall; else 0
        ("sets", "u8"),  # one bit for each set of `interactions` that holds its columns
        ("column", "i8"),  # the user's column, with whose other features it may always interact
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
    own = [constraints[each.input] if constraints else Constraint() for each in bins.features]
    for k, name in enumerate(Constraint._fields):
        features[name] = np.array([each[k] for each in own], FEATURE[name])
    return features


def searchable_features(features: Records, max_set_levels: int) -> Records:
    """Return a copy of `features` in which a category with too many levels has no bins."""
    n_levels = features["n_bins"] - (OTHER + 1)
    is_ruled_out = (features["is_category"] == 1) & (n_levels > max_set_levels)
    features = features.copy()
    features["n_bins"][is_ruled_out] = 0
    return features
