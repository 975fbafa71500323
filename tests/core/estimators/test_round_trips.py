"""An estimator keeps its state, and takes what scikit-learn's own estimators take."""

import numpy as np
import pytest

from gbdt_core import GBDTClassifier, GBDTRegressor
from tests.core.fitting import X, Y

pytestmark = pytest.mark.filterwarnings("ignore::gbdt_core.GBDTWarning")
TABLE = {"x": X, "g": X % 7, "z": X % 5}
LABELS = np.where(X > 100, "b", "a")


@pytest.mark.parametrize(
    "keywords",
    [
        {"positive_class": "a", "monotone": {"x": -1}, "threshold": 0.3},
        {"ignore": ["z"], "group": "g", "folds": 2, "n_jobs": 1},
        {"class_weight": {"a": 2.0}, "types": {"g": "category"}, "missing_values": ["4"]},
    ],
)
def test_keywords_survive_saving(keywords, tmp_path):
    fitted = GBDTClassifier(n_estimators=5, **keywords).fit(TABLE, LABELS)
    fitted.save(tmp_path / "model.json")
    loaded = GBDTClassifier.load(tmp_path / "model.json")
    assert loaded.get_params() == fitted.get_params()
    again = loaded.fit(TABLE, LABELS).predict_proba(TABLE)
    np.testing.assert_array_equal(again, fitted.predict_proba(TABLE))


def test_a_threshold_set_after_the_fit_is_used():
    fitted = GBDTClassifier(n_estimators=2).fit(TABLE, LABELS)
    assert set(fitted.set_params(threshold=0.2).predict(TABLE)) == {"b"}


def test_class_weights_match_by_equality():
    weights = ({0: 1, 1: 5}, {False: 1, True: 5}, {0.0: 1, 1.0: 5})
    bases = [
        GBDTClassifier(n_estimators=1, class_weight=w).fit(TABLE, X > 100).base_value_
        for w in weights
    ]
    assert bases == pytest.approx([np.log(5)] * 3)


def test_masked_is_missing():
    masked = np.ma.masked_greater(X[:, None], 150)
    fitted = GBDTRegressor(n_estimators=5).fit(masked, Y)
    twin = GBDTRegressor(n_estimators=5).fit(masked.filled(np.nan), Y)
    np.testing.assert_array_equal(fitted.predict(masked), twin.predict(masked.filled(np.nan)))


def test_huge_integer_labels_are_kept_exactly(tmp_path):
    y = 2**53 + 1 + (X > 100).astype(np.int64)
    GBDTClassifier(n_estimators=5).fit(TABLE, y).save(tmp_path / "model.json")
    assert GBDTClassifier.load(tmp_path / "model.json").predict(TABLE).tolist() == y.tolist()


def test_a_random_state_object_and_a_negative_verbose(capsys):
    def predictions():
        keywords = {"random_state": np.random.RandomState(0), "verbose": -1, "subsample": 0.5}
        return GBDTRegressor(n_estimators=5, **keywords).fit(TABLE, Y).predict(TABLE)

    np.testing.assert_array_equal(predictions(), predictions())
    assert capsys.readouterr() == ("", "")
