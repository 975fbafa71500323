"""Objectives: what is learnt for each task and loss.

`loss.py` says what boosting needs, and `base.py` what a task adds to that. Each kind of task has a
file of objectives, and `registry.py` finds one by its task and loss.
"""

from gbdt_core.objectives.base import AveragedObjective, Objective
from gbdt_core.objectives.loss import GRADIENTS, Loss

__all__ = ["GRADIENTS", "AveragedObjective", "Loss", "Objective"]
