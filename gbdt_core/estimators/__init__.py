"""The booster in scikit-learn's manner."""

from gbdt_core.estimators.classifier import GBDTClassifier
from gbdt_core.estimators.regressor import GBDTRegressor
from gbdt_core.estimators.tables import GBDTWarning

__all__ = ["GBDTClassifier", "GBDTRegressor", "GBDTWarning"]
