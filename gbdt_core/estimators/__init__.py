"""The booster as scikit-learn estimators."""

from gbdt_core.estimators.classifier import GBDTClassifier
from gbdt_core.estimators.regressor import GBDTRegressor
from gbdt_core.estimators.tables import GBDTWarning

__all__ = ["GBDTClassifier", "GBDTRegressor", "GBDTWarning"]
