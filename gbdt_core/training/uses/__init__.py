"""Serve every use of a model: familiar rows, later dates and new entities.

We cannot know which of them the next row will be. So automatic mode finds the table's columns of
time and of entities, probes whether they matter, and gives each use that differs its own trees,
figures and intervals. Start reading at `fit.py`.
"""

from gbdt_core.training.uses.fit import fit_for_each_use, refuse_uses_that_differ

__all__ = ["fit_for_each_use", "refuse_uses_that_differ"]
