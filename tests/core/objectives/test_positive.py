"""Which of two classes the metrics speak of. scikit-learn gives the expected figures."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from gbdt_core import GBDTClassifier
from gbdt_core.data import as_table
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.formats.stored import from_stored, to_stored
from gbdt_core.training.retraining import with_threshold
from tests.core.fitting import answer, fit

RANDOM = np.random.default_rng(0)
SCORE = RANDOM.normal(size=1_000)
IS_RARE = SCORE + RANDOM.normal(size=1_000) > 2.3
LABELS = np.where(IS_RARE, "fraud", "legit")
TABLE = as_table({"x": SCORE, "y": LABELS})


@pytest.fixture(scope="module")
def model():
    return fit({"x": SCORE}, LABELS, n_estimators=10)


@pytest.mark.parametrize(
    ("rare", "common", "options", "positive"),
    [
        ("fraud", "legit", {}, "fraud"),
        ("spam", "ham", {}, "spam"),
        (1, 2, {}, 1),
        ("no", "yes", {}, "yes"),
        ("Nein", "Ja", {}, "Ja"),
        ("not churned", "churned", {}, "churned"),
        (0, 1, {}, 1),
        (-1, 1, {}, 1),
        (False, True, {}, True),
        ("fraud", "legit", {"positive_class": "legit"}, "legit"),
        ("yes", "no", {"positive_class": "no"}, "no"),
    ],
)
def test_the_rarer_class_is_positive_unless_labels_or_options_say(rare, common, options, positive):
    labels = np.where(IS_RARE, rare, common)
    model = fit({"x": SCORE}, labels, n_estimators=5, **options)
    classes, metrics = model.schema.target.classes, model.report.metrics["train"]
    if not options:
        assert list(classes) == sorted([rare, common])
    assert metrics["positive_class"] == positive
    chances = answer(model, {"x": SCORE}).response[:, classes.index(positive)]
    expected = average_precision_score(labels == positive, chances)
    assert metrics["average_precision"] == pytest.approx(expected)
    assert metrics["auc"] == pytest.approx(roc_auc_score(labels == positive, chances))


def test_thresholds_and_lift_speak_of_the_positive_class(model):
    result = evaluate(model, TABLE)
    for row in result["thresholds"]:
        predicted = answer(model, {"x": SCORE}, threshold=row["threshold"]).fields["predictions"]
        is_flagged = np.array(predicted) == "fraud"
        assert row["recall"] == pytest.approx(recall_score(IS_RARE, is_flagged))
        if is_flagged.any():
            assert row["precision"] == pytest.approx(precision_score(IS_RARE, is_flagged))
    assert result["metrics"]["lift"][0]["lift"] > 4


def test_a_table_with_other_shares_does_not_change_the_positive_class(model):
    rows = np.append(np.flatnonzero(IS_RARE), np.flatnonzero(~IS_RARE)[:5])
    assert evaluate(model, TABLE.take(rows))["metrics"]["positive_class"] == "fraud"


def test_two_models_are_compared_on_the_same_class(model):
    other = fit({"x": SCORE}, np.where(SCORE > -1, "fraud", "legit"), n_estimators=3)
    assert other.schema.target.positive_class == "legit"
    compared = evaluate(model, TABLE, against=other)["against"]["metrics"]
    expected = average_precision_score(IS_RARE, answer(other, {"x": SCORE}).response[:, 0])
    assert compared["average_precision"]["against_value"] == pytest.approx(expected)


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_model_speaks_of_the_rarer_class(model, version, is_copy):
    stored = to_stored(with_threshold(model, 0.8) if is_copy else model)
    stored["format_version"] = version
    if version == 2:
        del stored["schema"]["target"]["positive_class"]
    assert evaluate(from_stored(stored), TABLE)["metrics"]["positive_class"] == "fraud"


def test_each_of_several_targets_has_its_own_positive_class():
    labels = np.column_stack([LABELS, np.where(IS_RARE, "no", "yes")])
    classifier = GBDTClassifier(n_estimators=3).fit(SCORE[:, None], labels)
    metrics = classifier.metrics_["train"]
    assert [each["positive_class"] for each in metrics["by_target"].values()] == ["fraud", "yes"]
    assert "positive_class" not in metrics
