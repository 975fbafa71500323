"""Two one-thread Dask workers against one machine's two threads, and against xgboost.dask.

Every time runs from Parquet files to a finished model.
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from itertools import cycle
from pathlib import Path
from typing import Any

import dask.dataframe
import distributed
import numpy as np
import pandas
import polars as pl
import psutil

from benchmarks import servers
from benchmarks.memory import Cost, watch
from benchmarks.report import publish, table
from benchmarks.synthetic import dense
from gbdt_core.backends.dask.backend import DaskBackend
from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.parquet import parquet_pieces
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.training import TrainOptions, TrainParams, train, warm_up

COLUMNS, FILES, LEAVES = 28, 10, 63
PARAMS = TrainParams(n_estimators=50, max_leaves=LEAVES)
OPTIONS = TrainOptions(target="y", params=PARAMS)
WHOLE, FIFTH = "part-*.parquet", "part-[01].parquet"


def write_files(folder: Path, n_rows: int) -> None:
    for part in range(FILES + 1):
        x, y = dense(n_rows // FILES if part < FILES else 20_000, COLUMNS, "regression", part)
        frame = pl.DataFrame(x.astype(np.float32)).with_columns(y=y.astype(np.float32))
        name = f"part-{part}" if part < FILES else "warm-up"
        frame.write_parquet(folder / f"{name}.parquet", compression="snappy")


@contextmanager
def two_workers() -> Iterator[tuple[Any, list[list[psutil.Process]]]]:
    """Fresh for each entrant, so that none inherits another's memory."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
        distributed.Client(cluster, direct_to_workers=True) as client,
    ):
        yield client, [[psutil.Process(nanny.pid)] for nanny in cluster.workers.values()]


def through_the_service(folder: Path, source: str) -> Cost:
    with two_workers() as (client, workers):
        settings = {"dask_scheduler": client.scheduler.address, "source_root": folder}
        with servers.ours(folder, **settings) as service:

            def post(source: str, **params: int) -> Any:
                body = {"source": source, "target": "y", "params": params}
                return service.client.post("/models", json=body).raise_for_status().json()

            post("warm-up.parquet", n_estimators=2)
            server = psutil.Process(service.pid)
            params = PARAMS.model_dump(exclude_unset=True)
            processes = [server, *server.children(recursive=True)]
            return watch(lambda: post(source, **params), processes, *workers)


def on_one_machine(folder: Path) -> Cost:
    def work() -> dict[str, Any]:
        report = train(
            LocalBackend(as_table(pl.read_parquet(folder / WHOLE)), None, 2), OPTIONS
        ).report
        return {"provenance": report.provenance, "metrics": report.metrics}

    warm_up()
    return watch(work, [psutil.Process()])


def with_xgboost(folder: Path) -> Cost:
    import xgboost.collective
    import xgboost.dask

    params = {"eta": 0.1, "grow_policy": "lossguide", "max_leaves": LEAVES, "max_depth": 0}
    tracker = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
    with two_workers() as (client, workers):

        def work(source: str, n_rounds: int) -> Any:
            # Dealt out in turn: XGBoost trains where the partitions lie, however unevenly.
            places = zip(sorted(folder.glob(source)), cycle(client.nthreads()))
            parts = [client.submit(pandas.read_parquet, path, workers=[w]) for path, w in places]
            frame = dask.dataframe.from_delayed(parts)
            rows = xgboost.dask.DaskQuantileDMatrix(client, frame.drop(columns="y"), frame.y)
            return xgboost.dask.train(client, params, rows, n_rounds, coll_cfg=tracker)

        work("warm-up.parquet", 1)
        return watch(lambda: work(WHOLE, PARAMS.n_estimators or 0), *workers)


def traffic_per_tree(folder: Path) -> list[float]:
    """Round trips, then the bytes to and from one worker."""
    seen = []
    with two_workers() as (client, _), Cluster(client) as cluster:
        pieces = parquet_pieces(cluster, str(folder), "part-0.parquet")
        train(
            DaskBackend(cluster, pieces),
            OPTIONS,
            listener=lambda _: seen.append(astuple(cluster.traffic)),
        )
    return list(np.subtract(seen[-1], seen[0]) / (len(seen) - 1) / [1, 2, 2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    n_rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, n_rows)
        trips, sent, received = traffic_per_tree(folder)
        fifth, ours = (through_the_service(folder, source) for source in (FIFTH, WHOLE))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            local = pool.apply(on_one_machine, (folder,))
        print(f"Cluster {ours.seconds:.1f} s, one machine {local.seconds:.1f} s.", flush=True)
        peer = with_xgboost(folder)
    assert ours.answer["provenance"] == local.answer["provenance"], "The models differ."

    def row(name: str, n_rows: int, result: Cost, service: str, workers: list[float]) -> list[str]:
        ratio = "" if result is fifth else f"{result.seconds / ours.seconds:.2f}"
        memory = " and ".join(f"{each:,.0f}" for each in workers)
        return [name, f"{n_rows:,}", f"{result.seconds:.1f}", ratio, service, memory]

    rows = [
        row("Ours, two workers", n_rows, ours, f"{ours.megabytes[0]:,.0f}", ours.megabytes[1:]),
        row("Ours, one machine", n_rows, local, f"{local.megabytes[0]:,.0f}", []),
        row("xgboost.dask, two workers", n_rows, peer, "", peer.megabytes),
        row(
            "Ours, two workers",
            n_rows // 5,
            fifth,
            f"{fifth.megabytes[0]:,.0f}",
            fifth.megabytes[1:],
        ),
    ]
    header = ["", "Rows", "Seconds", "Against the first row", "Service, MB", "Workers, MB"]
    traffic = (
        f"A tree takes {trips:.1f} round trips. Each worker is sent {sent / 1e3:.0f} kB, "
        f"and sends {received / 1e6:.1f} MB (measured on {n_rows // FILES:,} rows)."
    )
    text = f"{table(header, rows)}\n\n{traffic}"
    publish("speed.md", "cluster", text, "distributed", "xgboost-cpu")


if __name__ == "__main__":
    main()
