import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from gbdt_core.data import as_table
from gbdt_core.metrics import chunks
from gbdt_core.model.evaluate import evaluate
from tests.core.fitting import fit, mixed


@pytest.mark.parametrize("n_present", [5, 4])
def test_chunks_give_the_figures_of_the_whole_table(monkeypatch, n_present):
    (train, signal), (test, test_signal) = mixed(400), mixed(500, seed=1)
    cuts = [-1, -0.3, 0.3, 1]
    options = {"task": "multiclass", "weight": "w", "max_depth": 2}  # shallow, so that scores tie
    model, other = (
        fit({**train, "w": np.ones(400)}, np.digitize(signal, cuts), n_estimators=n, **options)
        for n in (3, 1)
    )
    labels = np.digitize(test_signal, cuts[: n_present - 1])
    table = as_table({**test, "w": np.random.default_rng(0).random(500), "y": labels})
    whole = evaluate(model, table, other)
    monkeypatch.setattr(chunks, "CHUNK_SCORES", 170)
    chunked = evaluate(model, table, other)
    confusion = np.array(whole["metrics"].pop("confusion_matrix"))
    assert np.array(chunked["metrics"].pop("confusion_matrix")) == pytest.approx(confusion)
    assert chunked["metrics"] == pytest.approx(whole["metrics"], rel=1e-12)
    assert chunked["against"]["interval"] == pytest.approx(whole["against"]["interval"], rel=1e-12)


@pytest.mark.heavy
def test_memory_does_not_grow_with_rows_times_classes(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SCORES", 2**18)
    x = np.arange(40_000) % 200
    model = fit({"x": x[:400]}, x[:400], task="multiclass", n_estimators=1, max_depth=1)
    table = as_table({"x": x, "y": x})
    evaluate(model, table.take(slice(100)))  # loads the kernels
    tracemalloc.start()
    try:
        result = evaluate(model, table, against=replace(model))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result["n_rows"] == 40_000
    assert peak < 40_000 * 200 * 8 / 2
