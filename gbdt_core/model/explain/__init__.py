"""Explain what a model predicts, in terms of the user's own columns."""

import numpy as np

from gbdt_core.data import Encoded
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.explain.column_importance import importance, split_totals
from gbdt_core.model.explain.effects import explain_rows
from gbdt_core.model.explain.main_effects import main_effect
from gbdt_core.model.explain.partial_dependence import dependence, needs_background
from gbdt_core.model.explain.shap import expected_value, shap_values
from gbdt_core.model.forest import Forest

__all__ = [
    "dependence",
    "expected_value",
    "explain_rows",
    "importance",
    "needs_background",
    "shap_values",
    "split_totals",
    "warm_up",
]


def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    forest = Forest.from_trees(Features([Identity(0)]), np.zeros(1), [], np.zeros(0, np.uint8))
    shap_values(forest, Encoded(np.zeros((1, 1))))
    expected_value(forest)
    main_effect(forest, 0)
