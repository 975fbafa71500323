"""Make and bin the inputs that the candidates split on.

The basic inputs come from one column each. The derived inputs are those, and some more that read
several columns.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import cast

from threadpoolctl import ThreadpoolController

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix
from gbdt_core.compute.arrays import Ints
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.stage import Fitter
from gbdt_core.features.target_statistics import fit_target_statistics
from gbdt_core.features.word_fitting import fit_text_scores, fit_word_scores
from gbdt_core.training.auto.derived import with_derived
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.trials import Candidate
from gbdt_core.training.validation import BinnedFolds, Inputs, ValidationPlan
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

_LIBRARIES = ThreadpoolController()


def default_fitters(problem: TrainingProblem) -> list[Fitter]:
    """Return the fitters of automatic mode's basic inputs."""
    return [
        # A category with more levels than one byte holds is seen only through its statistics.
        partial(fit_columns, max_levels=LEVELS_PER_FEATURE),
        fit_calendar_parts,
        fit_target_statistics,
        fit_word_scores if problem.params.derives_inputs else fit_text_scores,
    ]


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS to one thread in a `with` block, since its sums depend on their number."""
    return cast(AbstractContextManager[object], _LIBRARIES.limit(limits=1, user_api="blas"))


def bin_folds(
    problem: TrainingProblem,
    plan: ValidationPlan,
    fitters: Sequence[Fitter],
    candidates: Sequence[Candidate],
) -> BinnedFolds:
    """Fit the inputs that the candidates need on each fold's training rows, and bin them."""
    fit_inputs = partial(_fit_inputs, problem, fitters, candidates)
    return plan.bin(fit_inputs, candidates[0].params.max_bins)


def bin_all_rows(
    problem: TrainingProblem, fitters: Sequence[Fitter], candidates: Sequence[Candidate]
) -> BinnedFolds:
    """Fit and bin the inputs that the candidates need on all rows, as a single fold."""
    max_bins = candidates[0].params.max_bins
    matrices = _fit_inputs(problem, fitters, candidates, rows=None)
    return {
        inputs: [BinnedMatrix.of(matrix, None, max_bins, problem.backend.pool)]
        for inputs, matrix in matrices.items()
    }


def _fit_inputs(
    problem: TrainingProblem,
    fitters: Sequence[Fitter],
    candidates: Sequence[Candidate],
    rows: Ints | None,
) -> dict[Inputs, TrainingMatrix]:
    """Return each matrix that a candidate needs, of the examples at `rows` or of all."""
    needed = {candidate.inputs for candidate in candidates}
    basic = problem.fit_features(fitters, rows)
    matrices: dict[Inputs, TrainingMatrix] = {}
    if "basic" in needed:
        matrices["basic"] = basic
    if "derived" in needed:
        matrices["derived"] = with_derived(problem, basic, rows)
    return matrices
