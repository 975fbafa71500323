"""UBJSON, and other libraries' rankers, Cox models and models of several targets."""

import lightgbm
import numpy as np
import pytest
import ubjson
import xgboost

from gbdt_core.any_model.exchange import read_model
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.formats.importing import Names
from tests.core.fitting import predict
from tests.core.objectives.test_ranking import queries
from tests.core.objectives.test_survival import DURATION, EVENT, X


def saved(peer, format="ubj"):
    return bytes(peer.get_booster().save_raw(format))


@pytest.mark.parametrize("decoder", [ubjson.loadb, ubjson.decoder.loadb], ids=["usual", "Python"])
def test_ubjson_gives_the_model_of_json(decoder, monkeypatch):
    monkeypatch.setattr(ubjson, "loadb", decoder)
    peer = xgboost.XGBRegressor(n_estimators=5).fit(X, np.column_stack([DURATION, X[:, 1]]))
    binary, text = (read_model(saved(peer, format), "xgboost") for format in ("ubj", "json"))
    np.testing.assert_array_equal(predict(binary, X), predict(text, X))
    np.testing.assert_allclose(predict(binary, X), peer.predict(X), atol=1e-4)


def test_damaged_ubjson_is_read_or_refused():
    data, random = (
        saved(xgboost.XGBRegressor(n_estimators=1, max_depth=1).fit(X, DURATION)),
        np.random.default_rng(0),
    )
    refused = 0
    for at in range(0, len(data), 3):
        for damaged in (data[:at], data[:at] + random.bytes(1) + data[at + 1 :]):
            try:
                read_model(damaged, "xgboost")
            except GBDTError:
                refused += 1
    assert refused > len(data) // 3
    for huge in (b"[$Z#L", b"[$d#L", b"[" * 100_000):
        with pytest.raises(GBDTError, match="malformed"):
            read_model(b"{i\x01a" + huge + (2**40).to_bytes(8), "xgboost")


def test_rankers_are_imported_as_what_they_are():
    x, y, _ = queries(400, 1)
    q, names = np.arange(400) // 20, Names("y", list("abcd"), task="ranking", group="q")
    files = {
        "xgboost": saved(xgboost.XGBRanker(n_estimators=5).fit(x, y, qid=q)),
        "lightgbm": lightgbm.LGBMRanker(n_estimators=9, verbose=-1)
        .fit(x, y, group=[20] * 20)
        .booster_.model_to_string()
        .encode(),
    }
    for format, data in files.items():
        assert read_model(data, format).schema.target.task == "ranking"
        metrics = evaluate(
            read_model(data, format, names),
            as_table(dict(zip("abcdyq", [*x.T, y, q], strict=True))),
        )["metrics"]
        assert metrics["ndcg_at_10"] > metrics["random_order"]["ndcg_at_10"] + 0.3
        with pytest.raises(GBDTError, match="task=survival"):
            read_model(data, format, Names(task="survival", event="e"))


def test_a_cox_model_is_imported_as_what_it_is():
    peer = xgboost.XGBRegressor(objective="survival:cox", n_estimators=5).fit(
        X, np.where(EVENT, DURATION, -DURATION)
    )
    model = read_model(saved(peer), "xgboost", Names("y", ["a", "b"], task="survival", event="e"))
    np.testing.assert_allclose(predict(model, X), peer.predict(X), rtol=1e-5)
    table = as_table({"a": X[:, 0], "b": X[:, 1], "y": DURATION, "e": EVENT})
    assert evaluate(model, table)["metrics"]["concordance"] > 0.7
    with pytest.raises(GBDTError, match="baseline hazard"):
        model.predict(model.encode(table), times=[1])
