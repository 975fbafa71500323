"""The feature stage: fitted transforms that turn the user's columns into the trees' inputs.

A *column* is one of the user's columns, and an *input* is what the trees split on. The word
*feature* names only this stage, and a column in the answers that users see.

`base.py` says what a transform must know, each kind has a file, and `stage.py` applies them all.
"""

from gbdt_core.features.base import TrainingRows, Transform
from gbdt_core.features.stage import Features

__all__ = ["Features", "TrainingRows", "Transform"]
