"""How time and memory grow when one thing is made ten times as large.

python -m benchmarks.growth [training] [service]
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import psutil

from benchmarks.memory import Work, in_new_process, watch
from benchmarks.report import publish, run_parts, table
from benchmarks.servers import Running, ours
from benchmarks.synthetic import dense
from gbdt_core import GBDTClassifier, GBDTForecaster, GBDTRegressor
from gbdt_core.training import warm_up

HEADER = ["Work", "Size", "Cost", "At ten times the size"]


def _rows(n_rows: int) -> Work:
    model = GBDTRegressor(n_estimators=100, max_leaves=63)
    return partial(model.fit, *dense(n_rows, 28, "regression"))


def _reviews(n_reviews: int) -> Work:
    """Reviews of 100 made-up words, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    letters = random.choice(list("abcdefghijklmnoprstuvw"), (50_000, 7))
    words = np.array(["".join(each) for each in letters])
    effects = random.normal(size=50_000)
    codes = random.zipf(1.2, (n_reviews, 100)) % len(words)
    score = effects[codes].sum(axis=1)
    reviews = {"review": [" ".join(words[each]) for each in codes]}
    return partial(GBDTClassifier().fit, reviews, score > np.median(score))


def _series(n_series: int) -> Work:
    random = np.random.default_rng(0)
    day = np.tile(np.arange(1_000), n_series)
    shop = np.repeat(np.arange(n_series), 1_000)
    sales = random.poisson(random.lognormal(3, 1, n_series)[shop] * (1 + day % 7 / 7))
    rows = pl.DataFrame({"shop": shop, "day": day.astype("M8[D]"), "sales": sales})
    return partial(GBDTForecaster(target="sales", time="day", series="shop", horizon=14).fit, rows)


def _warmed(make: Callable[[int], Work], size: int) -> Work:
    warnings.simplefilter("ignore")
    warm_up()
    return make(size)


def _cell(seconds: float, megabytes: float) -> str:
    return f"{seconds:.3g} s, {megabytes:,.0f} MB"


def training() -> None:
    sizes = (
        ("100 trees on 28 columns", _rows, 500_000, "rows"),
        ("A default model of text", _reviews, 10_000, "reviews of 100 words"),
        ("A default forecast", _series, 1_000, "series of 1,000 days"),
    )
    rows = [
        [work, f"{n:,} {unit}", *(_cell(*in_new_process(_warmed, make, k)) for k in (n, 10 * n))]
        for work, make, n, unit in sizes
    ]
    publish("speed.md", "growth", table(HEADER, rows))


def _cost(service: Running, call: Callable[[], httpx.Response]) -> str:
    server = psutil.Process(service.pid)
    seconds, [megabytes], answer = watch(call, [server, *server.children()])
    answer.raise_for_status()
    return _cell(seconds, megabytes)


def _model_costs(service: Running, n_classes: int, n_rounds: int) -> Iterator[tuple[str, str]]:
    x, y = dense(5_000, 15, "regression")
    classes = y.argsort().argsort() * n_classes // len(y)
    body = {"X": x.tolist(), "y": classes.tolist(), "task": "multiclass", "name": "latest"}
    post, get = service.client.post, service.client.get
    body |= {"n_estimators": n_rounds, "learning_rate": 0.01}
    yield "Train on 5,000 rows", _cost(service, partial(post, "/models", json=body))
    path = f"/models/{get('/models?name=latest').json()['items'][0]['id']}"
    rows = {"X": x[:1_000].tolist()}
    calls = {
        "Predict 1,000 rows": partial(post, f"{path}/predict?contributions=none", json=rows),
        "Explain 1,000 rows": partial(post, f"{path}/explain", json=rows),
        "The report": partial(get, f"{path}/report"),
        "Export as JSON": partial(get, f"{path}/export"),
    }
    for work, call in calls.items():
        yield work, _cost(service, call)


def _store_costs(service: Running, n_more: int) -> Iterator[tuple[str, str]]:
    tiny: dict[str, Any] = {"X": [1, 2], "y": [5.5, 7.5], "n_estimators": 1}
    path = service.client.post("/models", json=tiny).headers["location"]
    file = service.client.get(f"{path}/export").content
    for _ in range(n_more - 1):
        service.client.post("/models/import?format=json", content=file).raise_for_status()
    for work, route in (("List", "/models"), ("Search", "/models?q=none"), ("Metrics", "/metrics")):
        yield work, _cost(service, partial(service.client.get, route))


def service() -> None:
    with tempfile.TemporaryDirectory() as folder, ours(Path(folder)) as running:
        costs, stored = partial(_model_costs, running), partial(_store_costs, running)
        dict(costs(3, 2))  # loads the kernels
        pairs = {
            "20 classes, 20 rounds": (dict(costs(20, 20)), dict(costs(200, 20))),
            "3 classes, 300 rounds": (dict(costs(3, 300)), dict(costs(3, 3_000))),
            "500 stored models": (dict(stored(500)), dict(stored(4_500))),
        }
    rows = [
        [work, size, small[work], large[work]]
        for size, (small, large) in pairs.items()
        for work in small
    ]
    publish("service.md", "growth", table(HEADER, rows))


if __name__ == "__main__":
    run_parts(training, service)
