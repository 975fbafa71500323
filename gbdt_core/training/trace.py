"""The steps of boosting a small table, round by round, for people who want to watch."""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data.sampling import Candidates
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.tree.bins import number_feature

MAX_ROWS = 1_000
MAX_ENTRIES = 200_000  # rows and candidate splits, over all rounds


def check_trace(problem: TrainingProblem) -> None:
    """Refuse a trace of anything but one small, plain run with one tree a round."""
    n_rounds, n_rows = problem.params.n_estimators, len(problem.data)
    if n_rounds is None:
        raise GBDTError("invalid_option", "trace follows one plain run. Give n_estimators.")
    objective = problem.objective
    if not objective.rows_are_independent or problem.params.continue_from:
        message = (
            f"trace shows residuals, which task={objective.target.task} or continue_from lacks."
        )
        raise GBDTError("invalid_option", f"{message} Leave trace out.")
    if objective.n_outputs > 1 or objective.target.parts:
        raise GBDTError(
            "invalid_option",
            "trace follows one tree a round, and this model has several. Leave trace out, "
            "or train on two classes or one quantile.",
        )
    if n_rows > MAX_ROWS:
        excess = f"{MAX_ROWS:,} rows, and this table has {n_rows:,}"
    elif (n := n_rounds * (n_rows + sum(map(len, _thresholds(problem).values())))) > MAX_ENTRIES:
        excess = f"{MAX_ENTRIES:,} rows and candidate splits over all rounds, and this has {n:,}"
    else:
        return
    raise LimitError(
        "trace_too_large",
        f"A trace is limited to {excess}. Use fewer rows, columns or rounds, or leave trace out.",
    )


def trace_rounds(problem: TrainingProblem, forest: Forest) -> list[dict[str, Any]]:
    """Read each round back from the trees. The candidates are the root's, on number columns."""
    data, targets = problem.data, problem.weighted.targets
    weight = targets.weights()
    predictor, thresholds = Predictor(forest), _thresholds(problem)
    rows = forest.features.without_texts(data.encoded)

    def predict(n_rounds: int) -> Floats:
        raw, _ = predictor.score(rows, n_rounds, offset=targets.start())
        return problem.objective.link.inverse(raw)

    rounds, predictions = [], predict(0)
    for n_rounds in range(1, forest.n_rounds + 1):
        residuals, predictions = targets.labels - predictions, predict(n_rounds)
        candidates = [
            {"feature": data.schema.columns[i].name, **candidate}
            for i, edges in thresholds.items()
            for candidate in _candidates(data.values[:, i], edges, residuals, weight)
        ]
        rounds.append(
            {
                "residuals": residuals.tolist(),
                "candidates": candidates,
                "predictions": predictions.tolist(),
                "mse": mean((targets.labels - predictions) ** 2, weight),
            }
        )
    return rounds


def _thresholds(problem: TrainingProblem) -> dict[int, Floats]:
    data, max_bins = problem.data, problem.params.max_bins or 255
    numbers = [i for i, column in enumerate(data.schema.columns) if column.type == "number"]
    weight = data.targets.weight
    weight = None if weight is None else Candidates.of(weight, weight.max()).weight
    features = [number_feature(i, data.values[:, i], max_bins, weight) for i in numbers]
    return {feature.input: feature.edges for feature in features if feature.edges is not None}


def _candidates(
    x: Floats, thresholds: Floats, residuals: Floats, weight: Floats
) -> list[dict[str, float]]:
    """List the squared errors at each threshold. Missing values go where they fit better."""
    below = x < thresholds[:, None]
    left = np.stack([below, below | np.isnan(x)])  # [side of the missing, threshold, row]
    shares = np.stack([left, ~left]) * weight
    totals = shares.sum(axis=-1)
    means = (shares * residuals).sum(axis=-1) / totals
    squares = (shares * (residuals - means[..., None]) ** 2).sum(axis=-1)
    return [
        {
            "threshold": float(thresholds[t]),
            "sse": float(squares[:, side, t].sum()),
            "mse_left": float(squares[0, side, t] / totals[0, side, t]),
            "mse_right": float(squares[1, side, t] / totals[1, side, t]),
        }
        for t, side in enumerate(squares.sum(axis=0).argmin(axis=0))
    ]
