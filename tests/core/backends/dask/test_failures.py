import distributed
import pytest

from gbdt_core.backends.dask.cluster import connect
from gbdt_core.backends.dask.scope import check_scope
from gbdt_core.data import as_table
from gbdt_core.errors import ClusterError, GBDTError
from gbdt_core.training import TrainOptions
from tests.clusters import Cluster
from tests.core.backends.dask.tables import (
    assert_same,
    frame,
    in_pieces,
    options_for,
    train_locally,
    train_on_cluster,
)
from tests.servers import wait_until

PIECES, OPTIONS = in_pieces(frame(200)), options_for("price")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("group", "a"),
        ("time", "a"),
        ("trace", True),
        ("task", "ranking"),
        ("derived", "auto"),
        ("quantiles", [0.5]),
        ("folds", 3),
        ("effort", "fast"),
        ("loss", "huber"),
    ],
)
def test_an_option_out_of_scope_is_refused_by_name(name, value):
    options = {"params": {"n_estimators": 1}}
    (options if name in TrainOptions.model_fields else options["params"])[name] = value
    with pytest.raises(GBDTError, match=f"does not train with {name}"):
        check_scope(asked := TrainOptions(**options), asked.params)


def test_a_cancelled_training_leaves_nothing_on_the_workers(cluster):
    def cancel(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), connect(cluster.resize(1, 1).address, 30) as connected:
        train_on_cluster(connected, PIECES, OPTIONS, progress=cancel)
    run = cluster.client.run
    wait_until(lambda: not any(run(lambda dask_worker: len(dask_worker.state.actors)).values()))


def test_a_worker_that_is_restarted_gets_rows_again(cluster, connected, monkeypatch):
    monkeypatch.setattr("gbdt_core.backends.dask.cluster.RESTART_SECONDS", 120)

    def restart(progress):
        if progress.round == 1:
            cluster.kill_worker()
            cluster.start_worker(1)

    table = frame(9_000)
    model = train_on_cluster(connected, in_pieces(table), OPTIONS, progress=restart)
    assert connected.n_workers == 2
    assert_same(model, train_locally(as_table(table), OPTIONS))


@pytest.mark.processes
def test_an_adaptive_cluster_with_no_workers_starts_one():
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="100ms")
        with connect(adaptive.scheduler_address, 120) as connected:
            model = train_on_cluster(connected, PIECES, OPTIONS)
    assert_same(model, train_locally(as_table(frame(200)), OPTIONS))


def test_workers_of_another_version_are_refused(connected, monkeypatch):
    monkeypatch.setattr("gbdt_core.backends.dask.cluster.VERSION", "0.0")
    with pytest.raises(ClusterError, match="a worker has version"):
        train_on_cluster(connected, PIECES, OPTIONS)


@pytest.mark.processes
def test_a_cluster_without_workers_or_scheduler_fails_clearly(tmp_path):
    own = Cluster(tmp_path)
    try:
        with connect(own.address, 1) as connected, pytest.raises(ClusterError, match="no worker"):
            train_on_cluster(connected, PIECES, OPTIONS)

        def kill_all(_):
            own.scheduler.kill()
            own.kill_worker()

        with (
            connect(own.resize(1).address, 2) as connected,
            pytest.raises(ClusterError, match="lost"),
        ):
            train_on_cluster(connected, PIECES, OPTIONS, progress=kill_all)
    finally:
        own.close()
