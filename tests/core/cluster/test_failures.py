import pytest

from gbdt_core.cluster.crew import connect
from gbdt_core.cluster.errors import ClusterError
from gbdt_core.cluster.scope import check_scope
from gbdt_core.cluster.train import train_on_cluster
from gbdt_core.errors import GBDTError
from gbdt_core.train import TrainOptions
from tests.clusters import Cluster
from tests.core.cluster.tables import frame, in_pieces, options_for
from tests.servers import wait_until

PIECES, OPTIONS = in_pieces(frame(200)), options_for("price")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("offset", "a"),
        ("group", "a"),
        ("time", "a"),
        ("trace", True),
        ("monotone", {"a": 1}),
        ("class_weight", "balanced"),
        ("quantiles", [0.5]),
        ("folds", 3),
        ("effort", "fast"),
        ("time_limit", 5),
        ("loss", "huber"),
    ],
)
def test_an_option_out_of_scope_is_refused_by_name(name, value):
    options = {"params": {"n_estimators": 1}}
    (options if name in TrainOptions.model_fields else options["params"])[name] = value
    with pytest.raises(GBDTError, match=f"does not train with {name}"):
        check_scope(TrainOptions(**options))


def test_a_cancelled_training_leaves_nothing_on_the_workers(cluster):
    def cancel(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), connect(cluster.resize(1, 1).address, 30) as crew:
        train_on_cluster(crew, PIECES, OPTIONS, progress=cancel)
    run = cluster.client.run
    wait_until(lambda: not any(run(lambda dask_worker: len(dask_worker.state.actors)).values()))


def test_a_cluster_without_workers_or_scheduler_fails_clearly(tmp_path):
    own = Cluster(tmp_path)
    try:
        with connect(own.address, 1) as crew, pytest.raises(ClusterError, match="no worker"):
            train_on_cluster(crew, PIECES, OPTIONS)

        def kill_all(_):
            own.scheduler.kill()
            own.kill_worker()

        with connect(own.resize(1).address, 2) as crew, pytest.raises(ClusterError, match="lost"):
            train_on_cluster(crew, PIECES, OPTIONS, progress=kill_all)
    finally:
        own.close()
