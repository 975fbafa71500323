"""The steps of boosting a small table, round by round, for people who want to watch."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data.sampling import Candidates
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.model.report import SplitCandidate, TraceRound
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.tree.bins import number_feature

MAX_ROWS = 1_000
MAX_ENTRIES = 200_000  # rows and candidate splits, over all rounds


def check_trace(problem: TrainingProblem) -> None:
    """Refuse a trace of anything but one small, plain run with one tree a round."""
    n_rounds = problem.params.n_estimators
    if n_rounds is None:
        raise GBDTError("invalid_option", "trace follows one plain run. Give n_estimators.")
    objective = problem.objective
    if not objective.rows_are_independent or problem.params.continue_from:
        fault = f"trace shows residuals, which task={objective.target.task} or continue_from lacks."
        raise GBDTError("invalid_option", f"{fault} Leave trace out.")
    if objective.n_outputs > 1 or objective.target.parts:
        raise GBDTError(
            "invalid_option",
            "trace follows one tree a round, and this model has several. Leave trace out, "
            "or train on two classes or one quantile.",
        )
    n_rows = len(problem.data)
    if n_rows > MAX_ROWS:
        raise _too_large(f"{MAX_ROWS:,} rows, and this table has {n_rows:,}")
    n_splits = sum(len(thresholds) for thresholds in _thresholds(problem).values())
    n_entries = n_rounds * (n_rows + n_splits)
    if n_entries > MAX_ENTRIES:
        limit = f"{MAX_ENTRIES:,} rows and candidate splits over all rounds"
        raise _too_large(f"{limit}, and this has {n_entries:,}")


def trace_rounds(problem: TrainingProblem, forest: Forest) -> list[TraceRound]:
    """Read each round back from the trees. The splits listed are the root's, on number columns."""
    data = problem.data
    targets = problem.weighted.targets
    weight = targets.weights()
    predictor = Predictor(forest)
    thresholds_by_column = _thresholds(problem)
    rows = forest.features.without_texts(data.encoded)

    def predict(n_rounds: int) -> Floats:
        raw, _ = predictor.score(rows, n_rounds, offset=targets.start())
        return problem.objective.link.inverse(raw)

    rounds = []
    predictions = predict(0)
    for n_rounds in range(1, forest.n_rounds + 1):
        residuals = targets.labels - predictions
        splits = []
        for j, thresholds in thresholds_by_column.items():
            name = data.schema.columns[j].name
            splits += _split_candidates(name, data.values[:, j], thresholds, residuals, weight)
        predictions = predict(n_rounds)
        rounds.append(
            TraceRound(
                residuals=residuals.tolist(),
                candidates=splits,
                predictions=predictions.tolist(),
                mse=mean((targets.labels - predictions) ** 2, weight),
            )
        )
    return rounds


def _too_large(excess: str) -> LimitError:
    remedy = "Use fewer rows, columns or rounds, or leave trace out."
    return LimitError("trace_too_large", f"A trace is limited to {excess}. {remedy}")


def _thresholds(problem: TrainingProblem) -> dict[int, Floats]:
    """Return the edges of each number column's bins, by the column's position."""
    data = problem.data
    max_bins = problem.params.max_bins or 255
    weight = data.targets.weight
    if weight is not None:
        weight = Candidates.of(weight, weight.max()).weight
    numbers = [j for j, column in enumerate(data.schema.columns) if column.type == "number"]
    features = [number_feature(j, data.values[:, j], max_bins, weight) for j in numbers]
    return {feature.input: feature.edges for feature in features if feature.edges is not None}


def _split_candidates(
    name: str, x: Floats, thresholds: Floats, residuals: Floats, weight: Floats
) -> list[SplitCandidate]:
    """List the squared errors at each threshold. Missing values go where they fit better."""
    is_below = x < thresholds[:, None]
    goes_left = np.stack([is_below, is_below | np.isnan(x)])  # [side of missing, threshold, row]
    # From here on, the first axis is the child: left, then right.
    row_weights = np.stack([goes_left, ~goes_left]) * weight
    totals = row_weights.sum(axis=-1)
    means = (row_weights * residuals).sum(axis=-1) / totals
    squares = (row_weights * (residuals - means[..., None]) ** 2).sum(axis=-1)
    better_sides = squares.sum(axis=0).argmin(axis=0)  # [threshold]
    splits = []
    for t, side in enumerate(better_sides):
        mse_left, mse_right = (squares[:, side, t] / totals[:, side, t]).tolist()
        splits.append(
            SplitCandidate(
                feature=name,
                threshold=float(thresholds[t]),
                sse=float(squares[:, side, t].sum()),
                mse_left=mse_left,
                mse_right=mse_right,
            )
        )
    return splits
