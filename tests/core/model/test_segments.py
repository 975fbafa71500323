"""An evaluation by group, held to Fairlearn, scikit-learn and SciPy."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from scipy import stats
from sklearn.metrics import roc_auc_score

from gbdt_core.data import as_table
from gbdt_core.model.evaluate import evaluate
from tests.core.fitting import answer, fit, mixed

(TRAIN, SIGNAL), (TEST, TEST_SIGNAL) = mixed(400, n_levels=4), mixed(500, seed=1, n_levels=4)
WEIGHT = np.random.default_rng(0).random(500) + 0.1
RATES = {
    "selection_rate": fair.selection_rate,
    "false_positive_rate": fair.false_positive_rate,
    "false_negative_rate": fair.false_negative_rate,
}


@cache
def regression():
    return fit(TRAIN, SIGNAL + 5)


def judged(by=None, **columns):
    return evaluate(regression(), as_table({**TEST, **columns, "y": TEST_SIGNAL + 5}), by=by)


@pytest.mark.parametrize("positive", ["a", "b"])
def test_rates_equal_fairlearns(positive):
    def labels(signal):
        return np.where(signal > 1, positive, "b" if positive == "a" else "a")

    model = fit({**TRAIN, "w": np.ones(400)}, labels(SIGNAL), weight="w")
    table = as_table({**TEST, "w": WEIGHT, "y": labels(TEST_SIGNAL)})
    result = evaluate(model, table, by="shop", threshold=0.37)
    fields = answer(model, TEST, threshold=0.37).fields
    twin = fair.MetricFrame(
        metrics=RATES,
        y_true=(TEST_SIGNAL > 1).astype(int),
        y_pred=(np.array(fields["predictions"]) == positive).astype(int),
        sensitive_features=TEST["shop"],
        sample_params={name: {"sample_weight": WEIGHT} for name in RATES},
    ).by_group
    for segment in result["by"]:
        assert {name: segment[name] for name in RATES} == pytest.approx(
            twin.loc[segment["value"]].to_dict()
        )
    probability = fields["probabilities"][:, "ab".index(positive)]
    auc = roc_auc_score(TEST_SIGNAL > 1, probability, sample_weight=WEIGHT)
    assert result["metrics"]["gini"] == pytest.approx(2 * auc - 1)
    assert 0.37 in [row["threshold"] for row in result["thresholds"]]


def test_a_rate_has_wilsons_interval_and_is_null_without_its_class():
    y = TEST_SIGNAL > 1
    table = as_table({**TEST, "is_high": y, "y": y})
    low, _ = evaluate(fit(TRAIN, SIGNAL > 1), table, by="is_high")["by"]
    assert (low["false_negative_rate"], low["intervals"]["false_negative_rate"]) == (None, None)
    n_flagged = round(low["selection_rate"] * low["n_rows"])
    wilson = stats.binomtest(n_flagged, low["n_rows"]).proportion_ci(method="wilson")
    assert low["intervals"]["selection_rate"] == pytest.approx(wilson)


def test_numbers_are_cut_into_tenths_with_students_intervals():
    frame = pd.DataFrame({"y": TEST_SIGNAL + 5, "p": answer(regression(), TEST).response})
    tenths = frame.groupby(pd.qcut(TEST["a"], 10), observed=True)
    for segment, (_, rows) in zip(judged("a")["by"], tenths, strict=True):
        assert (segment["mean_actual"], segment["mean_predicted"]) == pytest.approx(
            rows.mean().tolist()
        )
        student = stats.ttest_1samp(rows["y"], 0).confidence_interval()
        assert segment["intervals"]["mean_actual"] == pytest.approx(student)
    assert judged("b")["by"][-1]["value"] is None  # the rows without a number come last


def test_dates_are_cut_into_periods_but_codes_and_few_numbers_are_not():
    months = pd.to_datetime(TEST["day"]).strftime("%Y-%m").value_counts().sort_index()
    assert [(each["value"], each["n_rows"]) for each in judged("day")["by"]] == list(months.items())
    assert len(judged("zip", zip=np.arange(500) % 40)["by"]) == 40
    assert [each["value"] for each in judged("rooms", rooms=np.arange(500) % 2)["by"]] == ["0", "1"]


def test_lift_and_gini_of_a_regression():
    y, predicted = TEST_SIGNAL + 5, answer(regression(), TEST).response
    metrics = judged()["metrics"]
    by_decile = y[np.argsort(-predicted)].reshape(10, -1).mean(axis=1)
    assert [row["actual"] for row in metrics["lift"]] == pytest.approx(by_decile, abs=0.02)
    assert metrics["lift"][-1]["captured"] == pytest.approx(1)
    ranked, perfect = (np.cov(y, stats.rankdata(each))[0, 1] for each in (predicted, y))
    assert metrics["gini"] == pytest.approx(ranked / perfect)


def test_the_verdict_names_the_better_model_only_beyond_chance():
    table = as_table({**TEST, "y": TEST_SIGNAL + 5})
    good, poor = regression(), fit(TRAIN, SIGNAL + 5, n_estimators=2)
    for ours, theirs, better in ((good, poor, "this"), (poor, good, "other"), (good, good, None)):
        against = evaluate(ours, table, against=theirs)["against"]
        assert {against["better"], *(m["better"] for m in against["metrics"].values())} == {better}
        assert against["verdict"].startswith(
            {"this": "This", "other": "The other"}.get(better, "N")
        )
