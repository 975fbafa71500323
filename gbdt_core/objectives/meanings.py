"""What the numbers of a model's outputs measure, in words for people."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Meaning:
    """The words for one output. Its `prediction` and `raw_score` can each label an axis."""

    name: str  # the target, class or quantile that the output stands for
    prediction: str  # what it measures after the inverse link
    raw_score: str  # what its trees and its SHAP values add up to
    note: str | None = None  # a sentence on how to read a prediction that has no unit
