"""Serve every use of a model: familiar rows, later dates and new entities.

A "use" is a kind of row that a model may be asked about. Familiar rows are like a shuffled sample
of the table, later dates lie past its last one, and a new entity, such as a customer, is not in it.

We cannot know which kind the next row will be. So automatic mode finds the table's columns of time
and of entities, and probes whether later dates or new entities are harder to predict than familiar
rows. A use that is harder is said to differ, and gets its own trees, figures and intervals. Start
reading at `fit.py`.
"""

from gbdt_core.training.uses.fit import fit_for_each_use, refuse_uses_that_differ

__all__ = ["fit_for_each_use", "refuse_uses_that_differ"]
