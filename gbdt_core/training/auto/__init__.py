"""Automatic mode: choose the params by running the booster on held-out rows."""

from gbdt_core.training.auto.search import fit_auto

__all__ = ["fit_auto"]
