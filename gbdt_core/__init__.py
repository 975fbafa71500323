"""Gradient-boosted decision trees. The names in `__all__` are public, and so is `compat`.

The estimators load on first use, so that importing a part of this package brings in neither
scikit-learn nor the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gbdt_core.errors import GBDTError

if TYPE_CHECKING:
    from gbdt_core.estimators import (
        GBDTClassifier,
        GBDTForecaster,
        GBDTRanker,
        GBDTRegressor,
        GBDTSurvival,
        GBDTWarning,
    )

__all__ = [
    "GBDTClassifier",
    "GBDTError",
    "GBDTForecaster",
    "GBDTRanker",
    "GBDTRegressor",
    "GBDTSurvival",
    "GBDTWarning",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("gbdt_core.estimators"), name)


def __dir__() -> list[str]:
    return __all__
