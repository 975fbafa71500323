"""From a raw table to a model, in plain or in automatic mode."""

from gbdt_core.boosting.progress import Progress
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.pipeline import train, warm_up

__all__ = ["Progress", "TrainOptions", "train", "warm_up"]
