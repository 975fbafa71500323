"""A client for the gbdt service."""

from gbdt_client.answers import Alias, Explanations, ModelInfo, Predictions
from gbdt_client.client import Client
from gbdt_client.errors import ServiceError

__all__ = ["Alias", "Client", "Explanations", "ModelInfo", "Predictions", "ServiceError"]
