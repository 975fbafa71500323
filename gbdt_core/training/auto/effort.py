"""What each level of `effort` spends."""

from typing import NamedTuple

from gbdt_core.params import Params

DEFAULT_EFFORT = "balanced"


class Effort(NamedTuple):
    n_kinds: int  # of tree
    rows_to_judge: int  # folds are added until so many are held out
    rounds_aimed_at: float  # as a share of the most allowed; 0 for no pilot


_EFFORTS = {
    "fast": Effort(1, 1_000, 0.0),
    "balanced": Effort(4, 8_000, 0.6),
    "best": Effort(7, 50_000, 0.9),
}


def effort_of(params: Params) -> Effort:
    return _EFFORTS[params.effort or DEFAULT_EFFORT]
