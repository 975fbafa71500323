import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import get_scorer, r2_score

from gbdt_core import GBDTClassifier


@pytest.mark.parametrize(
    "labels",
    [(False, True), (-1.0, 1.0), ("0", "1"), ("10", "9"), (" no", "yes "), ("False", "True")],
)
def test_labels_come_back_as_they_were_given(numbers, labels):
    X, y = numbers[0], np.array(labels)[(numbers[1] > 0).astype(int)]
    model = GBDTClassifier(n_estimators=20).fit(X, y)
    assert model.classes_.tolist() == list(labels)
    assert model.predict(X).dtype == y.dtype
    assert model.score(X, y) > 0.85


def test_the_positive_class_turns_scores_but_not_scikit_learns_order(numbers):
    X, y = numbers[0], np.where(numbers[1] > 0, "churn", "stay")
    model = GBDTClassifier(n_estimators=20, positive_class="churn", threshold=0.9).fit(X, y)
    churn = expit(model.base_value_ + model.tree_contributions(X).sum(axis=1))
    assert model.classes_.tolist() == ["churn", "stay"]
    assert model.predict_proba(X)[:, 0] == pytest.approx(churn)
    assert ((model.predict(X) == "churn") == (churn > 0.9)).all()
    assert get_scorer("roc_auc")(model, X, y) > 0.9


def test_probabilities_as_the_target(numbers):
    X, y = numbers[0], expit(numbers[1])
    assert r2_score(y, GBDTClassifier(n_estimators=50).fit(X, y).predict_proba(X)[:, 1]) > 0.8
