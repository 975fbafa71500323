"""From a raw table to a model: the one place that joins an objective, transforms and a backend."""

from gbdt_core.training.pipeline import Extras, TrainOptions, TrainParams, warm_up
from gbdt_core.training.progress import ProgressUpdate
from gbdt_core.training.tasks import train

__all__ = ["Extras", "ProgressUpdate", "TrainOptions", "TrainParams", "train", "warm_up"]
