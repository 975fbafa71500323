"""Each metric equals scikit-learn's, joins from partitions, and takes one entry to add."""

import operator

import numpy as np
import pytest
from sklearn import metrics as reference

from gbdt_core.data import Target, Targets, as_table
from gbdt_core.metrics import chunks, registry, regression
from gbdt_core.metrics.base import Metric, measure
from gbdt_core.metrics.chunks import RawScores
from gbdt_core.model.evaluate import evaluate
from gbdt_core.objectives.classification import BinaryLogLoss, MulticlassLogLoss
from gbdt_core.objectives.regression import Poisson
from tests.core.fitting import fit, predict

N_ROWS = 300
POISSON = Poisson(Target("y", "regression"))
BINARY = BinaryLogLoss(Target("y", "binary", (0, 1), positive_class=0))
MULTICLASS = MulticlassLogLoss(Target("y", "multiclass", (0, 1, 2)))


def scored_rows(objective):
    random = np.random.default_rng(0)
    n_labels = len(objective.target.classes or range(6))
    labels = random.integers(n_labels, size=N_ROWS).astype(float)
    raw = random.normal(size=(N_ROWS, objective.n_outputs))
    return Targets(labels, random.random(N_ROWS) + 0.5), raw


def test_the_metrics_of_numbers_equal_scikit_learns():
    targets, raw = scored_rows(POISSON)
    functions = {
        "rmse": reference.root_mean_squared_error,
        "mae": reference.mean_absolute_error,
        "r2": reference.r2_score,
        "poisson_deviance": reference.mean_poisson_deviance,
    }
    expected = {
        name: function(targets.labels, np.exp(raw[:, 0]), sample_weight=targets.weight)
        for name, function in functions.items()
    }
    assert POISSON.evaluator.metrics(targets, raw) == pytest.approx(expected)


def test_the_metrics_of_many_classes_equal_scikit_learns():
    targets, raw = scored_rows(MULTICLASS)
    rows = targets.labels, MULTICLASS.response(raw)
    weighted = {"sample_weight": targets.weight}
    metrics = MULTICLASS.evaluator.metrics(targets, raw)
    assert metrics["log_loss"] == pytest.approx(reference.log_loss(*rows, **weighted))
    assert metrics["brier"] == pytest.approx(reference.brier_score_loss(*rows, **weighted))
    auc = reference.roc_auc_score(*rows, multi_class="ovr", **weighted)
    assert metrics["auc"] == pytest.approx(auc)


@pytest.mark.parametrize("objective", [POISSON, BINARY, MULTICLASS])
def test_the_sums_of_partitions_give_the_metrics_of_the_table(objective):
    targets, raw = scored_rows(objective)
    evaluator = objective.evaluator
    table_mean = np.average(targets.labels, weights=targets.weight)
    partitions = [
        evaluator.partition_sums(targets.take(rows), raw[rows], table_mean)
        for rows in np.split(np.argsort(targets.labels), [40, 220])
    ]
    joined = evaluator.metrics_from(partitions)
    whole = evaluator.metrics(targets, raw)
    assert list(joined) == list(whole)
    for name, value in whole.items():
        # A partition rounds the scores of its ROC curves.
        tolerance = 1e-3 if name in ("auc", "average_precision", "ks") else 1e-12
        assert np.array(joined[name]) == pytest.approx(np.array(value), abs=tolerance)


def test_a_large_table_of_a_multiclass_model_with_two_classes_is_measured(monkeypatch):
    objective = MulticlassLogLoss(Target("y", "multiclass", (0, 1)))
    targets, raw = scored_rows(objective)
    monkeypatch.setattr(chunks, "CHUNK_SCORES", 100)
    scores = RawScores(raw.__getitem__, N_ROWS, n_outputs=2)
    auc = reference.roc_auc_score(
        targets.labels, raw[:, 1] - raw[:, 0], sample_weight=targets.weight
    )
    assert objective.evaluator.metrics_in_chunks(targets, scores)["auc"] == pytest.approx(auc)


def test_mase_leaves_out_the_series_that_have_no_scale():
    predictions = regression.ForecastPredictions(
        Targets(np.array([1.0, 2, 3])), np.array([2.0, 0, 7]), scales=np.array([2.0, 1, 0])
    )
    expected = {"mase": 1.25, "mae": 7 / 3, "wape": 7 / 6, "bias": 1}
    assert measure(registry.FORECAST, predictions) == pytest.approx(expected)


def test_a_new_metric_takes_one_entry(monkeypatch):
    def absolute_label(predictions):
        return np.abs(predictions.targets.labels)

    share = Metric("share", [regression.absolute_error, absolute_label], formula=operator.truediv)
    monkeypatch.setattr(registry, "REGRESSION", (*registry.REGRESSION, share))
    x = np.arange(200.0)
    y = 10 + np.sqrt(x)
    model = fit({"x": x}, y, n_estimators=5, folds=2, metric="share")
    errors = np.abs(predict(model, {"x": x}) - y)
    assert model.report.history["validation_metric"] == "share"
    assert model.report.metrics["train"]["share"] == pytest.approx(errors.sum() / y.sum())

    result = evaluate(model, as_table({"x": x, "y": y, "half": x // 100}), model, by="half")
    first_half = result["by"][0]["metrics"]
    assert first_half["share"] == pytest.approx(errors[:100].sum() / y[:100].sum())
    assert result["against"]["metrics"]["share"]["difference"] == 0
