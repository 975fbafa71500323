"""No transform stores what a single training row holds."""

import numpy as np
import pytest

from gbdt_core.any_model.exchange import write_model
from gbdt_core.data import as_table
from gbdt_core.features.pooling import band_means, cluster_means
from gbdt_core.features.scores import HIGH, LEVEL, LOW, SOURCE, RadialScore, term_values
from gbdt_core.features.target_statistics import LevelLookup
from tests.core.fitting import fit, predict, smooth

FAST = {"n_estimators": None, "effort": "fast"}


def inputs_of(model, kind):
    found = [each for each in model.forest.features.transforms if isinstance(each, kind)]
    assert found
    return found


@pytest.mark.parametrize("n_copies", [1, 10])
def test_each_centre_is_the_mean_of_ten_rows(n_copies):
    points = np.tile(np.eye(57), (n_copies, 1))  # a mean shows which of these went into it
    members = cluster_means(points, 200, np.random.default_rng(0)) * 10
    assert set(members.ravel()) == {0, 1}
    assert set(members.sum(axis=1)) == {10}
    assert 1 < len(members) <= 57 / 3
    assert not len(cluster_means(points[:9], 200, np.random.default_rng(0)))


def test_a_band_holds_ten_numbers_or_more():
    assert band_means(np.arange(29.0)[::-1]).tolist() == [7, 21.5]
    assert not len(band_means(np.arange(9.0)))


def test_a_kernel_score_holds_no_row_and_no_extreme():
    columns, y = smooth(400)
    model = fit(columns, y, n_estimators=None)
    [score] = inputs_of(model, RadialScore)
    cells = np.ascontiguousarray(model.encode(as_table(columns)).values.T[list(score.sources)])
    rows = term_values(score.terms, cells).T
    assert np.linalg.norm(rows[:, None] - score.centres, axis=2).min() > 1e-3
    for term in score.terms[score.terms[:, LEVEL] < 0]:
        assert not np.isin(term[[LOW, HIGH]], cells[int(term[SOURCE])]).any()


def test_rare_levels_share_their_statistics_and_still_predict():
    random = np.random.default_rng(0)
    level, effects = random.integers(400, size=900), random.normal(size=400)
    columns = {"customer": [f"c{k}" for k in level]}
    y = effects[level] + 0.1 * random.normal(size=900)
    model = fit(columns, y, types={"customer": "category"}, **FAST)
    codes = model.encode(as_table(columns)).values[:, 0].astype(int)
    statistic = inputs_of(model, LevelLookup)[0].lookup[codes]
    assert np.unique(statistic, return_counts=True)[1].min() >= 5
    assert np.corrcoef(predict(model, columns), y)[0, 1] > 0.95


@pytest.mark.parametrize("n_copies", [1, 5])
def test_only_what_five_texts_share_is_kept(n_copies):
    random = np.random.default_rng(0)
    y, phones = np.arange(300) % 2, random.integers(10**9, 10**10, 300)
    notes = [f"{['bad', 'good'][k]} call {p} or {p}0" for k, p in zip(y, phones, strict=True)]
    for word, n_texts in (("quixotic", 4), ("zephyr", 5)):
        notes[:n_texts] = [f"{note} {word}" for note in notes[:n_texts]]
    model = fit({"note": notes * n_copies}, np.tile(y, n_copies), types={"note": "text"})
    [vocabulary] = [each.vocabulary for each in model.forest.features.transforms if each.reads_text]
    assert {"good", "good call", "zephyr"} <= set(vocabulary.terms)
    for piece in [*vocabulary.terms, *vocabulary.grams]:
        assert sum(piece in f" {note} " for note in notes) >= 5
    exported = write_model(model, "json").decode()
    assert not any(str(secret) in exported for secret in [*phones, "quixotic"])
    assert predict(model, {"note": ["good call 1", "bad call 2"]}).tolist() == [1, 0]
