"""Radial scores of one row and of many, alone and together, beside a NumPy twin."""

import numpy as np
import pytest

from gbdt_core.data import Encoded
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.features.scores import RadialScore


def twin(score, values):
    widths = np.ones((len(values), len(score.centres)))
    for column, along in zip(values.T, score.centres.T, strict=True):
        widths += (column[:, None] - along) ** 2
    return (score.weights * (1 / widths**2)).cumsum(axis=1)[:, -1]


@pytest.mark.parametrize("n_rows", [1, 63, 64, 150])
def test_radial_scores_give_the_twins_bits(n_rows):
    random = np.random.default_rng(0)
    terms = np.array([[source, -1, -99, 99, 0, 1] for source in range(3)], float)
    shared, other = random.normal(size=(2, 11, 3))
    scores = [
        RadialScore((0, 1, 2), terms, random.normal(size=11), output, centres.copy())
        for output, centres in enumerate([shared, other, shared])
    ]
    assert scores[0].shared_work == scores[2].shared_work != scores[1].shared_work
    values = random.normal(size=(n_rows, 3))
    inputs = Features([*scores, Identity(1)]).transform(Encoded(values))
    expected = [*(twin(score, values) for score in scores), values[:, 1]]
    assert (expected == inputs.T).all()
