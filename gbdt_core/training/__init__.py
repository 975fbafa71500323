"""From a raw table to a model: the one place that joins an objective, transforms and a backend."""

from gbdt_core.training.options import Extras, TrainOptions, TrainParams
from gbdt_core.training.pipeline import train, warm_up
from gbdt_core.training.progress import ProgressUpdate

__all__ = ["Extras", "ProgressUpdate", "TrainOptions", "TrainParams", "train", "warm_up"]
