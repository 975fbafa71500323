"""Objective functions: their best constant, their derivatives, and how they set leaves."""

from gbdt_core.objectives.base import DERIVATIVES, Objective
from gbdt_core.objectives.choice import choose_loss
from gbdt_core.objectives.labels import Labels

__all__ = ["DERIVATIVES", "Labels", "Objective", "choose_loss"]
