import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.model.evaluate import evaluate
from tests.core.fitting import answer, fit, mixed

(TRAIN, SIGNAL), (TEST, TEST_SIGNAL) = mixed(400), mixed(500, seed=1)
WEIGHT = np.random.default_rng(0).random(500) + 0.1


def judged(to_target, **options):
    model, y = (
        fit({**TRAIN, "w": np.ones(400)}, to_target(SIGNAL), weight="w", **options),
        to_target(TEST_SIGNAL),
    )
    return evaluate(model, as_table({**TEST, "w": WEIGHT, "y": y})), y, answer(model, TEST)


def test_regression_figures_equal_scikit_learns():
    result, y, answers = judged(lambda signal: signal)
    twins = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    expected = {
        name: f(y, answers.fields["predictions"], sample_weight=WEIGHT) for name, f in twins.items()
    }
    assert {name: result["metrics"][name] for name in twins} == pytest.approx(expected)


@pytest.mark.parametrize("cuts", [[0.2], [-0.5, 0.8]])
def test_class_figures_equal_scikit_learns(cuts):
    task = "binary" if len(cuts) == 1 else "multiclass"
    result, y, answers = judged(lambda signal: np.digitize(signal, cuts), task=task, n_estimators=3)
    p, decided, figures = (
        answers.fields["probabilities"],
        answers.fields["predictions"].astype(int),
        result["metrics"],
    )
    scores, classes = (p[:, 1], [1]) if task == "binary" else (p, range(3))
    briers = [metrics.brier_score_loss(y == k, p[:, k], sample_weight=WEIGHT) for k in classes]
    assert np.array(figures.pop("confusion_matrix")) == pytest.approx(
        metrics.confusion_matrix(y, decided, sample_weight=WEIGHT / WEIGHT.mean())
    )
    if task == "binary":
        precision = metrics.average_precision_score(y, scores, sample_weight=WEIGHT)
        false, true, _ = metrics.roc_curve(y, scores, sample_weight=WEIGHT)
        assert figures.pop("average_precision") == pytest.approx(precision)
        assert figures.pop("positive_class") == 1
        assert figures.pop("ks") == pytest.approx(np.abs(true - false).max())
        assert figures.pop("gini") == pytest.approx(2 * figures["auc"] - 1)
        assert figures.pop("lift")[-1]["captured"] == pytest.approx(1)
        assert sum(row["n_rows"] for row in figures.pop("calibration")) == len(y)
    assert figures == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p, sample_weight=WEIGHT),
            "accuracy": metrics.accuracy_score(y, decided, sample_weight=WEIGHT),
            "auc": metrics.roc_auc_score(y, scores, sample_weight=WEIGHT, multi_class="ovr"),
            "brier": sum(briers),
        }
    )


def test_the_table_of_thresholds_and_a_stored_threshold():
    result, y, answers = judged(lambda signal: signal > 0, threshold=0.3)
    [row] = [row for row in result["thresholds"] if row["threshold"] == 0.3]
    decided = answers.fields["predictions"].astype(bool)
    assert (decided == (answers.fields["probabilities"][:, 1] > 0.3)).all()
    twin = metrics.precision_recall_fscore_support(
        y, decided, average="binary", sample_weight=WEIGHT
    )
    assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(twin[:3])
    assert row["accuracy"] == pytest.approx(result["metrics"]["accuracy"])


def test_against_gives_the_paired_interval():
    good, poor = (fit(TRAIN, SIGNAL > 0, n_estimators=n) for n in (20, 2))
    y, table = TEST_SIGNAL > 0, as_table({**TEST, "y": TEST_SIGNAL > 0})
    losses = [
        -np.log(answer(m, TEST).fields["probabilities"][range(500), y.astype(int)])
        for m in (good, poor)
    ]
    result = evaluate(good, table, against=poor)["against"]
    assert result["interval"] == pytest.approx(stats.ttest_rel(*losses).confidence_interval(), 1e-3)
    assert result["difference"] < result["interval"][1] < 0
    with pytest.raises(GBDTError, match="same target"):
        evaluate(good, table, against=fit(TRAIN, SIGNAL > 0, positive_class=False))
