"""The steps of automatic mode, from the candidates to one blended forest."""

from collections.abc import Sequence

from gbdt_core.features.stage import Fitter
from gbdt_core.training.auto.assembly import assemble
from gbdt_core.training.auto.blend import choose_blend
from gbdt_core.training.auto.calibration import calibrate
from gbdt_core.training.auto.candidates import candidates_to_try
from gbdt_core.training.auto.effort import plan_validation
from gbdt_core.training.auto.inputs import default_fitters, one_blas_thread
from gbdt_core.training.auto.refit import final_params, refit
from gbdt_core.training.auto.search import search
from gbdt_core.training.problem import FittedForest, TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.validation import ValidationPlan


def fit_auto(problem: TrainingProblem, progress: Progress) -> FittedForest:
    """Choose every param that was not given by validation, and return the blended forest."""
    return search_and_blend(problem, plan_validation(problem), default_fitters(problem), progress)


def search_and_blend(
    problem: TrainingProblem, plan: ValidationPlan, fitters: Sequence[Fitter], progress: Progress
) -> FittedForest:
    """Return a blend of the candidates that do best on the held-out rows of `plan`.

    `fitters` make the trees' basic inputs from the table's columns. They are fitted anew on each
    fold's training rows, and once more on all rows.
    """
    with one_blas_thread():
        candidates = candidates_to_try(problem)
        result = search(problem, candidates, plan, fitters, progress)
        blend = choose_blend(problem, plan, result.trials)
        params = final_params(problem, plan, blend, result.is_at_final_rate)
        members = refit(problem, plan, fitters, blend, params, progress)
    calibration = calibrate(
        blend.held_out_scores, blend.starting_scores, problem.objective, plan.weighted_targets
    )
    return assemble(problem, plan, blend, members, calibration)
