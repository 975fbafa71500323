from functools import cache

import numpy as np
import pandas as pd
import pytest

from gbdt_core import GBDTError
from gbdt_core.backends.dask.cluster import connect
from gbdt_core.data import as_table
from gbdt_core.model.evaluate import evaluate
from gbdt_core.training import TrainOptions
from tests.core.backends.dask.tables import (
    assert_same,
    frame,
    in_pieces,
    options_for,
    train_locally,
    train_on_cluster,
)
from tests.core.training.uses.tables import rising

TABLE, VALIDATION = frame(36_000), frame(18_000, seed=1)
CASES = {
    "regression": options_for("price", max_leaves=40),
    "weighted and sampled": options_for("price", "w", subsample=0.6, colsample=0.5, init="zero"),
    "multiclass": options_for("kind", "w", max_depth=4, subsample=0.8, l2_regularization=2),
    "exact": options_for("price", split_search="exact"),
    "binary": options_for("sold", min_samples_leaf=3000, max_bins=20),
    "counts with an offset": options_for("visits", offset="c", loss="poisson", monotone={"a": 1}),
    "class weights": options_for("sold", offset="c", class_weight="balanced", interactions="none"),
    "tweedie": options_for("visits", "w", loss="tweedie", l1_regularization=5),
    "stopped early": options_for(
        "price", "w", n_estimators=60, learning_rate=1.6, early_stopping_rounds=2
    ),
}
VALIDATED = ("multiclass", "stopped early")


@cache
def on_one_machine(case):
    validation = as_table(VALIDATION) if case in VALIDATED else None
    return train_locally(as_table(TABLE), CASES[case], validation, n_threads=2)


def on_cluster(connected, case, cuts=(20_000,), progress=None):
    validation = in_pieces(VALIDATION, 5, 9_000) if case in VALIDATED else None
    pieces = in_pieces(TABLE, *cuts)
    return train_on_cluster(connected, pieces, CASES[case], validation, progress=progress)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("threads", "cuts"),
    [((1,), ()), ((1, 1), (1, 1, 8_192, 30_001)), ((1, 1, 2), (700, 900, 17_000))],
    ids=["1 worker", "2 workers", "3 workers"],
)
def test_any_workers_and_pieces_give_the_one_machine_model(cluster, threads, cuts, case):
    with connect(cluster.resize(*threads).address, timeout=30) as connected:
        assert_same(on_cluster(connected, case, cuts), on_one_machine(case))


def test_the_early_stop_did_drop_rounds():
    model = on_one_machine("stopped early")
    assert model.forest.n_rounds < len(model.report.history["train"]) < 60
    assert model.intervals is not None


@pytest.mark.parametrize(("case", "trip"), [("regression", 40), ("multiclass", 41), ("binary", 3)])
def test_a_killed_worker_costs_only_time(cluster, monkeypatch, case, trip):
    """It dies in the middle of a tree, of a round of trees, or of the reading."""
    with connect(cluster.resize(1, 1, 1).address, timeout=30) as connected:
        ask = connected._ask

        def kill_then_ask(requests):
            if connected.traffic.round_trips == trip:
                cluster.kill_worker()
            return ask(requests)

        monkeypatch.setattr(connected, "_ask", kill_then_ask)
        model = on_cluster(connected, case)
        assert connected.n_workers == 2
    assert_same(model, on_one_machine(case))


def test_a_tree_takes_far_fewer_trips_than_it_has_leaves(connected):
    trips = []
    on_cluster(
        connected, "regression", progress=lambda _: trips.append(connected.traffic.round_trips)
    )
    assert (trips[-1] - trips[0]) / (len(trips) - 1) < 20


def test_bin_edges_come_from_the_same_sample_of_a_long_table(connected):
    table, options = frame(140_000).drop("shop"), options_for("price", "w", n_estimators=2)
    model = train_on_cluster(connected, in_pieces(table, 50_000, 99_999), options)
    assert_same(model, train_locally(as_table(table), options))


def test_with_no_params_it_searches_on_a_sample_and_then_fits_all_rows(cluster):
    options = options_for("price", n_estimators=None)
    with connect(cluster.resize(1, 1).address, timeout=30) as connected:
        model = train_on_cluster(connected, in_pieces(TABLE, 20_000), options)
    validation = model.report.metrics["validation"]
    assert (model.report.mode, model.report.n_rows) == ("auto", len(TABLE))
    assert "of a sample" in validation["method"]
    measured = evaluate(model, as_table(VALIDATION))["metrics"]["rmse"]
    assert measured < 0.55 * validation["baseline"]["rmse"]
    assert validation["rmse"] == pytest.approx(measured, rel=0.1)


def test_a_time_limit_ends_the_training(cluster):
    options = options_for("price", n_estimators=20_000, learning_rate=0.001, time_limit=3)
    with connect(cluster.resize(1, 1).address, timeout=30) as connected:
        model = train_on_cluster(connected, in_pieces(TABLE, 20_000), options)
    assert 0 < model.forest.n_rounds < 20_000
    assert "time_limit" in " ".join(notice.message for notice in model.report.warnings)


def test_a_table_whose_later_dates_differ_is_refused(connected):
    columns, y = rising(np.arange(400))
    pieces = in_pieces(pd.DataFrame(columns).assign(y=y), 200)
    with pytest.raises(GBDTError, match=r'later dates in "day".*holdout to random'):
        train_on_cluster(connected, pieces, TrainOptions(target="y"))
