"""Why a forest predicts what it does, told in the user's own columns."""

import numpy as np

from gbdt_core.explain.cover import expected_value
from gbdt_core.explain.shap import shap_values
from gbdt_core.forest import Forest
from gbdt_core.inputs import Input

__all__ = ["expected_value", "shap_values", "warm_up"]


def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    forest = Forest.from_trees([Input(0)], np.zeros(1), [], np.zeros(0, np.uint8))
    shap_values(forest, np.zeros((1, 1)))
    expected_value(forest)
