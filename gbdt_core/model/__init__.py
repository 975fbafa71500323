"""A trained model: its forest, and how it predicts, is explained and is written to a file."""

from importlib.metadata import version

from gbdt_core.model.model import Model, Prediction
from gbdt_core.model.report import Report

__all__ = ["VERSION", "Model", "Prediction", "Report"]

VERSION = version("gbdt-service")  # the release that a new model's provenance names
