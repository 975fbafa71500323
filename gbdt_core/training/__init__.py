"""From a raw table to a model: the one place that joins an objective, transforms and a backend."""

from gbdt_core.training.pipeline import TrainOptions, TrainParams, train, warm_up
from gbdt_core.training.progress import Progress

__all__ = ["Progress", "TrainOptions", "TrainParams", "train", "warm_up"]
