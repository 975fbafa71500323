"""Score rows with a forest: a walk for a few rows, a replay for many. Both give the same bits."""

from gbdt_core.model.predict.predictor import Predictor, warm_up

__all__ = ["Predictor", "warm_up"]
