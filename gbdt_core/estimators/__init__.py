"""The booster as scikit-learn estimators."""

from gbdt_core.estimators.classifier import GBDTClassifier
from gbdt_core.estimators.forecaster import GBDTForecaster
from gbdt_core.estimators.notices import GBDTWarning
from gbdt_core.estimators.ranker import GBDTRanker
from gbdt_core.estimators.regressor import GBDTRegressor
from gbdt_core.estimators.survival import GBDTSurvival

__all__ = [
    "GBDTClassifier",
    "GBDTForecaster",
    "GBDTRanker",
    "GBDTRegressor",
    "GBDTSurvival",
    "GBDTWarning",
]
