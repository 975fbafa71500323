"""Whole numbers as a target, which may be codes for classes or counts."""

import numpy as np
import pytest

from gbdt_core.model.formats.stored import from_stored, to_stored
from tests.core.fitting import X, answer, fit, predict, warning_codes


@pytest.mark.parametrize("codes", [(1, 2), (-1, 1), (2, 4), (1.0, 2.0)])
def test_two_codes_are_two_classes(codes):
    model = fit({"x": X}, np.where(X > 100, codes[1], codes[0]))
    assert model.schema.target.task == "binary"
    assert list(predict(model, {"x": [1, 200]})) == list(codes)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ((0, 10), {}),
        ((1.5, 2.5), {}),
        ((1, 2), {"task": "regression"}),
        ((1, 2), {"loss": "absolute_error"}),
        ((1, 2), {"quantiles": [0.5]}),
        ((0, 1), {"loss": "poisson"}),
    ],
)
def test_two_amounts_are_a_quantity(values, options):
    model = fit({"x": X}, np.where(X > 100, values[1], values[0]), n_estimators=2, **options)
    assert model.schema.target.task == "regression"


@pytest.mark.parametrize("rate", [0.05, 0.4, 5])
def test_an_interval_of_counts_has_whole_ends_and_its_coverage(rate):
    random = np.random.default_rng(0)
    x = random.uniform(size=4_000)
    counts = random.poisson(2 * rate * x)
    model = fit({"x": x[:1_000]}, counts[:1_000], loss="poisson", folds=3)
    assert "few_target_values" not in warning_codes(model)
    ends = answer(from_stored(to_stored(model)), {"x": x[1_000:]}, interval=0.9).intervals
    assert (ends == np.floor(ends)).all()
    is_covered = (ends[:, 0] <= counts[1_000:]) & (counts[1_000:] <= ends[:, 1])
    assert is_covered.mean() >= 0.9
