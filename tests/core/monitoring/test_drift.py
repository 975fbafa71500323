"""Drift and the reviewer's figures, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, roc_auc_score

from gbdt_core.data import as_table
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.table_drift import table_drift
from gbdt_core.monitoring.statistics import fisher_p_value, stability_index
from tests.core.fitting import answer, fit


def wide(n_rows, seed, n_columns=60):
    random = np.random.default_rng(seed)
    columns = {
        f"x{k}": random.lognormal(size=n_rows) * (random.random(n_rows) < 0.3 + k / 60)
        for k in range(n_columns)
    }
    columns["job"] = np.char.add("j", random.zipf(1.7, n_rows).astype(str))
    return columns, columns["x1"] + columns["x5"] + random.normal(size=n_rows) > 1


@pytest.fixture(scope="module")
def model():
    return fit(*wide(1500, 0), folds=3)


@pytest.mark.parametrize(("n_rows", "n_calls"), [(50, 200), (1_000, 60), (50_000, 3)])
def test_fresh_rows_seldom_raise_an_alarm(model, n_rows, n_calls):
    answers = [table_drift(model, [as_table(wide(n_rows, 1 + k)[0])]) for k in range(n_calls)]
    assert (
        np.mean([bool(each["drifted"] or each["prediction"]["drifted"]) for each in answers]) < 0.05
    )


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("x30", lambda cells: cells * 2.54),
        ("job", lambda cells: np.where(np.arange(200) % 4, cells, "new")),
        ("x9", lambda cells: cells * np.nan),
        ("x9", None),
    ],
)
def test_a_real_change_is_found_in_200_rows(model, name, change):
    columns, _ = wide(200, 1)
    cells = columns.pop(name)
    assert table_drift(model, [as_table(columns | ({name: change(cells)} if change else {}))])[
        "drifted"
    ] == [name]


def test_the_statistics_equal_scipys():
    a, b = np.array([[300, 500, 200]]), np.array([[10, 70, 120]])
    assert stability_index(a, b)[0] == pytest.approx(
        stats.entropy(a[0], b[0]) + stats.entropy(b[0], a[0])
    )
    for counts, side in (((300, 1000, 10, 200), "greater"), ((200, 1000, 70, 200), "less")):
        exact = stats.fisher_exact(
            [[counts[0], counts[1] - counts[0]], [counts[2], counts[3] - counts[2]]], side
        ).pvalue
        assert exact <= fisher_p_value(*map(np.array, counts)) < 1.1 * exact


def test_the_reviewers_figures(model):
    columns, y = wide(1000, 2)
    p, metrics = (
        answer(model, columns).response[:, 1],
        evaluate(model, as_table(columns | {"y": y}))["metrics"],
    )
    assert metrics["average_precision"] == pytest.approx(average_precision_score(y, p))
    assert metrics["ks"] == pytest.approx(stats.ks_2samp(p[y], p[~y]).statistic)
    table = [[row[key] for row in metrics["calibration"]] for key in ("observed", "predicted")]
    np.testing.assert_allclose(table, calibration_curve(y, p, n_bins=10))
    by_decile = y[np.argsort(-p)].reshape(10, -1).mean(axis=1) / y.mean()
    np.testing.assert_allclose([row["lift"] for row in metrics["lift"]], by_decile, atol=0.03)
    assert len(model.report.metrics["validation"]["thresholds"]) == 19


def test_the_interval_of_a_difference_is_that_of_a_bootstrap(model):
    other, (columns, y) = fit(*wide(1500, 0), n_estimators=2), wide(1000, 3)
    compared = evaluate(model, as_table(columns | {"y": y}), other)["against"]["metrics"]["auc"]
    p, q = (answer(each, columns).response[:, 1] for each in (model, other))
    samples = np.random.default_rng(0).integers(1000, size=(200, 1000))
    spread = np.std(
        [roc_auc_score(y[rows], p[rows]) - roc_auc_score(y[rows], q[rows]) for rows in samples]
    )
    assert compared["difference"] == pytest.approx(roc_auc_score(y, p) - roc_auc_score(y, q))
    assert np.ptp(compared["interval"]) == pytest.approx(3.92 * spread, rel=0.3)
