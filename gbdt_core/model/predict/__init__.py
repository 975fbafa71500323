"""Score rows with a forest.

`walk` takes a few rows one at a time, and `blocks` takes many together. Both give the same bits.
"""

from gbdt_core.model.predict.predictor import Predictor, warm_up

__all__ = ["Predictor", "warm_up"]
