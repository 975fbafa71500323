"""A client for the gbdt service. The names in `__all__` are public; every module is internal."""

from gbdt_client.answers import Alias, Explanations, Forecasts, ModelInfo, Predictions
from gbdt_client.client import Client
from gbdt_client.errors import ServiceError

__all__ = [
    "Alias",
    "Client",
    "Explanations",
    "Forecasts",
    "ModelInfo",
    "Predictions",
    "ServiceError",
]
