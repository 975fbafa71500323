import numpy as np
import pytest
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import brier_score, concordance_index_censored
from sksurv.util import Surv

from gbdt_core import GBDTSurvival
from gbdt_core.data import Target, Targets
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.survival import Cox
from tests.core.fitting import fit

COX = Cox(Target("y", "survival", event="e"))
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))
TRUE, CENSORED = (
    np.ceil(RANDOM.exponential(10 * np.exp(-X[:, 0]))),
    np.ceil(RANDOM.exponential(20, 300)),
)
DURATION, EVENT = np.minimum(TRUE, CENSORED), TRUE <= CENSORED
TARGETS, RAW = Targets(DURATION, event=EVENT * 1.0), X[:, :1].round(1)


def test_gradients_are_those_of_the_weighted_partial_likelihood():
    weight = RANDOM.uniform(0.2, 2, 300)

    def loss(scores):
        at_risk = (DURATION[:, None] <= DURATION) @ (weight * np.exp(scores))
        return (weight * EVENT * (np.log(at_risk) - scores)).sum()

    [pairs], _ = COX.gradients_at(Targets(DURATION, weight, event=EVENT * 1.0), RAW.T)
    for i in range(0, 300, 23):
        below, here, above = (loss(RAW[:, 0] + step * np.eye(300)[i]) for step in (-1e-3, 0, 1e-3))
        assert weight[i] * pairs["gradient"][i] == pytest.approx((above - below) / 2e-3, abs=1e-5)
        assert weight[i] * pairs["hessian"][i] == pytest.approx(
            (above - 2 * here + below) / 1e-6, abs=1e-4
        )


def test_curves_and_metrics_equal_scikit_survivals():
    fitted, times = COX.finished(TARGETS, RAW), [1, 4.5, np.median(DURATION), 30]
    peer = BreslowEstimator().fit(RAW[:, 0], EVENT, DURATION)
    curves = np.array([curve(times) for curve in peer.get_survival_function(RAW[:, 0])])
    np.testing.assert_allclose(fitted.survival(RAW, times), curves)
    metrics, y = fitted.evaluator.metrics(TARGETS, RAW), Surv.from_arrays(EVENT, DURATION)
    assert metrics["concordance"] == pytest.approx(
        concordance_index_censored(EVENT, DURATION, RAW[:, 0])[0]
    )
    assert metrics["brier"] == pytest.approx(brier_score(y, y, curves[:, 2], times[2])[1][0])


def test_a_weight_counts_as_copies():
    counts = RANDOM.integers(1, 4, 300)
    rows, weighted = (
        np.repeat(np.arange(300), counts),
        Targets(DURATION, counts * 1.0, event=EVENT * 1.0),
    )
    copied = COX.finished(TARGETS.take(rows), RAW[rows])
    np.testing.assert_allclose(COX.finished(weighted, RAW).hazards, copied.hazards)
    assert COX.evaluator.metrics(weighted, RAW)["concordance"] == pytest.approx(
        COX.evaluator.metrics(TARGETS.take(rows), RAW[rows])["concordance"]
    )


def test_the_estimator_learns_and_its_curves_never_rise(tmp_path):
    model = GBDTSurvival().fit(X, DURATION, event=EVENT)
    assert model.metrics_["validation"]["concordance"] > 0.68
    assert model.metrics_["validation"]["brier"] < model.metrics_["validation"]["baseline"]["brier"]
    model.save(tmp_path / "model.json")
    curves = GBDTSurvival.load(tmp_path / "model.json").predict_survival(X, [0, 2, 9, 1e6])
    np.testing.assert_array_equal(curves, model.predict_survival(X, [0, 2, 9, 1e6]))
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves[:, :3]) < 0).all()
    assert np.isnan(curves[:, 3]).all()


@pytest.mark.parametrize(
    ("y", "event", "message"),
    [
        ([1, -2, 3], [1, 1, 0], "row 2: -2 is a negative duration"),
        ([1, 2, 3], [1, 0, 2], "row 3.* neither yes nor no"),
        ([1, 2, 3], [0, 0, 0], "No duration has ended"),
    ],
)
def test_bad_input_is_refused(y, event, message):
    with pytest.raises(GBDTError, match=message):
        fit({"x": [1, 2, 3], "e": event}, y, task="survival", event="e")
