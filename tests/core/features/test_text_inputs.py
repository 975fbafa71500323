"""A word score is an ordinary input: rows keep their columns, and a model keeps no text."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gbdt_core.data import Encoded, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.model.explain import importance, shap_values
from gbdt_core.model.formats.stored import from_stored, to_stored
from tests.core.fitting import fit


def reviews(n_rows, seed):
    random = np.random.default_rng(seed)
    is_good = random.random(n_rows) < 0.5
    notes = [f"a {'good' if good else 'poor'} stay in room {k}" for k, good in enumerate(is_good)]
    price = random.normal(size=n_rows)
    return {"price": price, "note": notes}, price + 4 * is_good


@pytest.fixture(scope="module")
def model():
    return fit(*reviews(200, seed=0), types={"note": "text"}, learning_rate=0.5)


def test_the_stage_scores_the_texts_of_rows_that_have_only_their_columns(model):
    rows = model.encode(as_table(reviews(50, seed=1)[0]))
    assert rows.values.shape == (50, 2)
    features = model.forest.features
    [position] = [i for i, each in enumerate(features.transforms) if each.reads_text]
    expected = features[position].vocabulary.score(rows.texts[1])
    assert_array_equal(features.transform(rows)[:, position], expected)
    assert np.isnan(features.transform(Encoded(rows.values))[:, position]).all()


def test_each_chunk_of_a_long_table_gets_its_own_texts(model):
    rows = model.encode(as_table(reviews(30_000, seed=1)[0]))
    last = rows.take(slice(-5, None))
    assert_array_equal(model.predict(rows, n_threads=2).raw[-5:], model.predict(last).raw)
    assert_array_equal(shap_values(model.forest, rows)[-5:], shap_values(model.forest, last))


def test_the_background_keeps_the_scores_of_its_texts_and_not_the_texts(model):
    assert not model.background.texts
    assert importance(model)[0]["feature"] == "note"
    stored = to_stored(model)
    assert stored["background"].shape == (200, 3)
    assert importance(from_stored(stored)) == importance(model)


@pytest.mark.parametrize("position", [1, 3, 2**30])
def test_a_stored_score_must_lie_where_the_background_has_it(model, position):
    stored = to_stored(model)
    [score] = [entry for entry in stored["forest"]["inputs"] if entry["kind"] == "words"]
    score["column"] = position
    with pytest.raises(GBDTError, match=r"no column of its own|do not fit its columns"):
        from_stored(stored)
