"""Reading large CSV files, beside `pandas.read_csv`, and the memory that scoring one takes.

    python -m benchmarks.tables [--megabytes 100] [--repeats 3]

Each reading runs in a new process. Memory is the resident peak above the loaded libraries.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil

from app.readers.formats import TableFile
from app.readers.options import FileOptions
from benchmarks.memory import Work, in_new_process, watch
from benchmarks.report import publish, table
from benchmarks.servers import ours
from gbdt_core.compute.threads import ThreadPool, available_threads
from gbdt_core.data import TableOptions, prepare
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.objectives.tasks import infer_target
from gbdt_core.tree.bins import Bins

ROWS = 50_000  # files repeat this many different rows


def numbers() -> pl.DataFrame:
    x = np.random.default_rng(0).normal(size=(ROWS, 28)).round(4)
    return pl.DataFrame(x).with_columns(y=x[:, :5].sum(axis=1).round(4))


def mixed() -> pl.DataFrame:
    """Like an export of orders: counts, amounts with gaps, categories, a quoted text, a time."""
    random = np.random.default_rng(0)
    amounts = {f"amount_{i}": random.lognormal(4, 1, ROWS).round(2) for i in range(5)}
    return pl.DataFrame(
        {
            **{f"count_{i}": random.poisson(10**i, ROWS) for i in range(4)},
            **amounts,
            "discount": pl.Series(random.random(ROWS).round(2)).scatter(range(0, ROWS, 7), None),
            "channel": random.choice(["web", "shop", "telephone"], ROWS),
            "product": [f"SKU-{i}" for i in random.integers(0, 5_000, ROWS)],
            "city": random.choice(["Oslo", "Portland, Oregon", "São Paulo", "Leeds"], ROWS),
            "placed": (random.integers(16 * 10**8, 17 * 10**8, ROWS) * 1000).astype(
                "datetime64[ms]"
            ),
            "y": amounts["amount_0"] + random.integers(0, 99, ROWS),
        }
    ).with_columns(pl.col("y").round(2))


def write(frame: pl.DataFrame, path: Path, megabytes: float) -> Path:
    header, rows = frame.write_csv(datetime_format="%F %T").encode().split(b"\n", 1)
    n_whole, rest = divmod(int(megabytes * 1e6), len(rows))
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[rows] * n_whole, rows[: rows.rfind(b"\n", 0, rest) + 1]])
    return path


def read_type_and_bin(path: Path) -> None:
    options = TableOptions(target="y")
    with path.open("rb") as file:
        raw = TableFile(file, "csv", FileOptions(), DEFAULT_LIMITS).for_training(options)
    data = prepare(raw, options, infer_target)
    with ThreadPool(available_threads()) as pool:
        n_levels = [len(column.levels) for column in data.schema.columns]
        Bins.fit(data.values, n_levels, 255, pool).apply(data.values, pool)


def _warmed(read: Callable[[Path], object], small: Path, path: Path) -> Work:
    read(small)
    return partial(read, path)


def measure(read: Callable[[Path], object], small: Path, path: Path) -> tuple[float, float]:
    return in_new_process(_warmed, read, small, path)


def pandas_read(path: Path) -> None:
    pd.read_csv(path)


def reading(name: str, small: Path, path: Path, large: Path, repeats: int) -> list[str]:
    runs = [
        [measure(f, small, path) for f in (read_type_and_bin, pandas_read)] for _ in range(repeats)
    ]
    (seconds, memory), (peer_seconds, _) = np.median(runs, axis=0)
    more_seconds, more_memory = measure(read_type_and_bin, small, large)
    return [
        name,
        f"{seconds:.2f} s",
        f"{peer_seconds:.2f} s",
        f"{seconds / peer_seconds:.2f}",
        f"{memory:.0f} MB",
        f"{more_seconds / seconds:.1f} times as long, {more_memory / memory:.1f} times the memory",
    ]


def scoring(folder: Path, small: Path, large: Path) -> str:
    with ours(folder) as service:
        model = service.client.post("/models?target=y&n_estimators=100", content=small.read_bytes())
        url = f"{model.headers['location']}/predict"

        def score(path: Path) -> None:
            headers = {"content-type": "text/csv", "accept": "text/csv"}
            with (
                path.open("rb") as file,
                service.client.stream("POST", url, content=file, headers=headers) as answer,
            ):
                for _ in answer.raise_for_status().iter_raw():
                    pass

        score(small)
        seconds, [memory], _ = watch(lambda: score(large), [psutil.Process(service.pid)])
    size = large.stat().st_size / 1e6
    return (
        f"Scoring the {size:,.0f} MB mixed file over HTTP with 100 trees, CSV in and CSV out, "
        f"takes {seconds:.0f} s and adds {memory:.0f} MB to the server."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    size = arguments.megabytes
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind, frame in (("29 numbers", numbers()), ("15 mixed", mixed())):
            small, path, large = (
                write(frame, folder / f"{megabytes}.csv", megabytes)
                for megabytes in (0.5, size, 10 * size)
            )
            rows.append(reading(kind, small, path, large, arguments.repeats))
        scored = scoring(folder, small, large)
    header = [f"Columns of a {size} MB file", "Read, typed and binned", "`pandas.read_csv`"]
    header += ["Ratio", "Memory", "At ten times the size"]
    publish("service.md", "tables", f"{table(header, rows)}\n\n{scored}", "polars", "pandas")


if __name__ == "__main__":
    main()
