"""The solver behind word scores: it converges, and more rows make it no worse."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gbdt_core.data.text import Corpus
from gbdt_core.features.word_fitting import _PENALTY, _Ridge, _TfIdf
from tests.core.fitting import fit, predict

N_WORDS = 30_000


def texts_and_targets(n_rows, seed):
    """Texts of 20 words that follow Zipf's law. The 300 commonest words move the target."""
    effects = np.zeros(N_WORDS)
    effects[:300] = np.random.default_rng(0).normal(0, 0.5, 300)
    frequencies = 1 / (np.arange(N_WORDS) + 2.7)
    random = np.random.default_rng(seed)
    words = random.choice(N_WORDS, (n_rows, 20), p=frequencies / frequencies.sum())
    texts = [" ".join(f"w{k}" for k in row) for row in words.tolist()]
    return texts, effects[words].sum(axis=1) + random.normal(size=n_rows)


@pytest.mark.heavy
def test_the_steps_converge_to_the_ridge_solution():
    texts, y = texts_and_targets(60, seed=1)
    rows = np.arange(60)
    features = _TfIdf(Corpus(texts).terms, rows, np.ones(60, np.int64))
    hessians = np.linspace(0.5, 1.5, 60)
    x = features.sums(np.eye(60)).T
    exact = np.linalg.solve(x.T * hessians @ x + _PENALTY * np.eye(x.shape[1]), x.T @ y)
    *_, last = islice(_Ridge(rows, rows % 5, -y, hessians)._steps(features), 40)
    assert_allclose(last.weights, exact, atol=1e-6)


@pytest.mark.heavy
def test_more_texts_give_a_better_model():
    new_texts, new_y = texts_and_targets(2_000, seed=1)
    errors = []
    for n_rows in (5_000, 100_000):
        texts, y = texts_and_targets(n_rows, seed=2)
        model = fit({"note": texts}, y, types={"note": "text"}, learning_rate=0.3)
        errors.append(np.std(predict(model, {"note": new_texts}) - new_y))
    assert errors[1] < errors[0] < 0.8 * new_y.std()
