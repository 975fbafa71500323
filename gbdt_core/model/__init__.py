"""A trained model: its forest, and how it predicts, is explained and is written to a file."""

from gbdt_core.model.model import Model, Prediction

__all__ = ["Model", "Prediction"]
