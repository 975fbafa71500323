"""Objectives: all that depends on the task, the loss or the link. No other code asks about those.

`base.py` says what an objective must know, each kind of task has a file of objectives, and
`registry.py` finds one by its task and loss.
"""

from gbdt_core.objectives.base import GRADIENTS, AveragedObjective, Objective

__all__ = ["GRADIENTS", "AveragedObjective", "Objective"]
