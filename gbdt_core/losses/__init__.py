"""Loss functions: their best constant, their derivatives, and how they set leaves."""

from gbdt_core.losses.base import DERIVATIVES, Loss
from gbdt_core.losses.choice import choose_loss
from gbdt_core.losses.labels import Labels

__all__ = ["DERIVATIVES", "Labels", "Loss", "choose_loss"]
