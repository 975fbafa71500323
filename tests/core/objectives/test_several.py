import numpy as np
import pandas as pd
import pytest

from gbdt_core import GBDTClassifier, GBDTRegressor
from gbdt_core.errors import GBDTError

pytestmark = pytest.mark.filterwarnings("ignore::gbdt_core.GBDTWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
Y = np.column_stack([X[:, 0], 1000 * X[:, 1] ** 2]) + RANDOM.normal(size=(400, 2)) * [0.2, 200]
GAPPED = np.where(np.arange(400)[:, None] % 5 == [0, 1], np.nan, Y)


def test_each_target_is_learnt_as_it_would_be_alone():
    both = GBDTRegressor(n_estimators=10).fit(X, Y).predict(X)
    for k in range(2):
        np.testing.assert_allclose(
            both[:, k], GBDTRegressor(n_estimators=10).fit(X, Y[:, k]).predict(X)
        )


def test_a_row_that_lacks_one_target_teaches_the_others():
    model = GBDTRegressor(effort="fast").fit(X, pd.DataFrame(GAPPED, columns=["small", "large"]))
    metrics = model.metrics_["validation"]
    scores = [metrics["by_target"][name]["r2"] for name in ("small", "large")]
    assert (min(scores) > 0.7, metrics["r2"]) == (True, pytest.approx(np.mean(scores)))
    assert model.base_value_ == pytest.approx(np.nanmean(GAPPED, axis=0))


def test_several_labels():
    labels = np.where(Y > [0, 500], "yes", "no")
    model = GBDTClassifier(n_estimators=30).fit(X, labels)
    assert np.mean(model.predict(X) == labels) > 0.93
    alone = GBDTClassifier(n_estimators=30).fit(X, labels[:, 1])
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], alone.predict_proba(X)[:, 1])


def test_refusals():
    with pytest.raises(GBDTError, match=r"row 1.*every target is missing"):
        GBDTRegressor(n_estimators=1).fit(X, np.vstack([[np.nan, np.nan], Y[1:]]))
    with pytest.raises(GBDTError, match="huber does not fit task=multioutput"):
        GBDTRegressor(n_estimators=1, loss="huber").fit(X, Y)
