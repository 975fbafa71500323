"""Automatic mode: choose the settings by running the booster on held-out rows."""

from gbdt_core.training.auto.search import train_auto

__all__ = ["train_auto"]
