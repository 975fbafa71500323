"""Automatic mode: try a few candidates on held-out rows, refit the best, and blend them.

A *candidate* is a set of params, with the inputs that its trees may split on. Its *trial* holds
what happened when it was boosted on every fold. A candidate that is in the blend is a *member*.
Start reading at `fit.py`.
"""

from gbdt_core.training.auto.fit import fit_auto, search_and_blend
from gbdt_core.training.auto.repeat import fit_as_before
from gbdt_core.training.auto.sampled import fit_auto_on_sample

__all__ = ["fit_as_before", "fit_auto", "fit_auto_on_sample", "search_and_blend"]
