"""A new transform, even of several columns, needs no code outside `features/`."""

import numpy as np
import onnxruntime
import pytest

from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.features import Transform, stage
from gbdt_core.model.explain import explain_rows, importance
from gbdt_core.model.explain.rules import Rules
from gbdt_core.training import plain
from tests.core.fitting import answer, fit

RANDOM = np.random.default_rng(0)
COLUMNS = dict(zip(("weight", "noise", "height"), RANDOM.uniform(1, 2, (3, 600)), strict=True))
HEAVY = (COLUMNS["weight"] / COLUMNS["height"] > 1.1) * 1.0


class Ratio(Transform):
    kinds, label = ("quotient",), "quotient"

    def __init__(self, *sources):
        self.sources = sources

    def transform(self, columns):
        return columns[0] / columns[1]

    def fits(self, *columns):
        return [column.type for column in columns] == ["number", "number"]

    def name(self, *names):
        return " / ".join(names)

    def to_stored(self):
        return {"kind": "quotient", "sources": list(self.sources)}

    @classmethod
    def from_stored(cls, stored):
        return cls(*stored["sources"])

    def to_onnx(self, graph, *columns):
        return graph.add("Div", *columns)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(stage, "TRANSFORMS", [*stage.TRANSFORMS, Ratio])
    monkeypatch.setattr(plain, "FITTERS", (*plain.FITTERS, lambda rows: [(Ratio(0, 2), None)]))
    return fit(COLUMNS, HEAVY, task="regression", n_estimators=1, learning_rate=1, max_depth=1)


def test_it_is_predicted_through(model):
    predictions = answer(model, COLUMNS).response
    assert np.mean(np.abs(predictions - HEAVY)) < 0.01
    few = {name: cells[:3] for name, cells in COLUMNS.items()}
    assert (answer(model, few).response == predictions[:3]).all()


def test_it_is_explained_in_the_users_columns(model):
    result = explain_rows(model, model.encode(as_table(COLUMNS)))
    half = (result.prediction.raw - result.expected_value)[:, 0] / 2
    np.testing.assert_allclose(result.effects[:, 0], np.column_stack([half, 0 * half, half]))
    shares = {each["feature"]: (each["gain_share"], each["n_splits"]) for each in importance(model)}
    assert shares == {"weight": (0.5, 1), "height": (0.5, 1), "noise": (0, 0)}
    root = Rules(model.forest, model.schema.columns).tree(0)["nodes"][0]
    assert root["rule"].startswith("weight / height < 1.")
    assert (root["feature"], root["input"]) == (None, "weight / height")


def test_it_is_exported(model, monkeypatch):
    expected = answer(model, COLUMNS).response
    assert (
        answer(read_model(write_model(model, "json"), "json"), COLUMNS).response == expected
    ).all()
    session = onnxruntime.InferenceSession(write_model(model, "onnx"))
    [predictions] = session.run(None, {name: cells[:, None] for name, cells in COLUMNS.items()})
    np.testing.assert_allclose(predictions, expected, rtol=1e-12)
    monkeypatch.delattr(Ratio, "to_onnx")
    with pytest.raises(GBDTError, match="ONNX cannot compute"):
        write_model(model, "onnx")


def test_a_stored_transform_is_checked_against_the_columns(model):
    text = write_model(model, "json")
    for good, bad in ((b'"sources":[0,2]', b'"sources":[0,3]'), (b'"quotient"', b'"power"')):
        assert good in text
        with pytest.raises(GBDTError, match="malformed"):
            read_model(text.replace(good, bad), "json")
