"""The settings of one boosting run, with nothing left to choose."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    n_estimators: int
    learning_rate: float = 0.1
    max_leaves: int = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    subsample: float = 1.0
    colsample: float = 1.0
    max_bins: int = 255
    init: Literal["mean", "zero"] = "mean"
    early_stopping_rounds: int | None = None
    random_state: int = 0
    # Only automatic mode sets the rest.
    symmetric: bool = False  # all the leaves of a level share one threshold
    n_thresholds: int = 255  # how many of a feature's thresholds a split tries, at a random offset
    max_set_levels: int = 254  # a category feature with more levels is not split by sets
    shrinkage: float = 0.0  # pulls a node toward its parent, as this many rows would
