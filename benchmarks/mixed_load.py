"""Mixed load over many more models than the cache holds: are there errors, and does memory grow?

    python -m benchmarks.mixed_load [--seconds 600] [--models 500]

Exits with an error after any 5xx, any dropped connection or any wrong prediction.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.report import publish
from benchmarks.servers import ours

CACHED_MODELS = 20
CALLERS = 8


def table(seed: int, n_rows: int) -> dict[str, list[Any]]:
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n_rows)).round(3)
    shop = rng.integers(8, size=n_rows)
    return {
        "a": a.tolist(),
        "b": b.tolist(),
        "shop": [f"shop {code}" for code in shop],
        "y": (a * b + shop / 4 + noise).tolist(),
    }


ROW, BATCH = {"data": table(0, 1)}, {"data": table(1, 1000)}
NAMED_ROW = {"data": table(0, 1) | {"id": ["first"]}, "row_id": "id"}
OUTCOME = {"data": {"id": ["first"], "y": [1.0]}, "row_id": "id"}
TENSORS = {
    "inputs": [
        {"name": name, "shape": [1], "datatype": kind, "data": ROW["data"][name]}
        for name, kind in (("a", "FP64"), ("b", "FP64"), ("shop", "BYTES"))
    ]
}
SERIES = {"day": np.datetime_as_string(np.arange(120).astype("M8[D]")).tolist()} | table(2, 120)


class Load:
    def __init__(self, url: str, n_models: int) -> None:
        self._url = url
        self._clients: dict[int, httpx.Client] = {}
        self.stop = threading.Event()
        with ThreadPoolExecutor(4) as pool:
            self.ids = list(pool.map(self.train, range(n_models)))
        self.expected = {model_id: self.predict(model_id)[1] for model_id in self.ids}
        self.move_alias(self.ids[0])
        options = {"task": "forecast", "time": "day", "horizon": 7, "columns": ["day"]}
        trained = self.client.post("/models", json={"data": SERIES, "target": "y"} | options)
        self.forecaster = trained.raise_for_status().headers["location"]

    @property
    def client(self) -> httpx.Client:
        """One for each thread: httpx's pool can close a socket that another thread reads."""
        if (thread := threading.get_ident()) not in self._clients:
            self._clients[thread] = httpx.Client(base_url=self._url, timeout=600, trust_env=False)
        return self._clients[thread]

    def train(self, seed: int) -> str:
        body = {"data": table(seed, 500), "target": "y", "n_estimators": 50}
        return str(self.client.post("/models", json=body).raise_for_status().json()["id"])

    def predict(self, reference: str) -> tuple[str, float]:
        response = self.client.post(f"/models/{reference}/predict", json=ROW)
        answer = response.raise_for_status().json()
        return answer["model_id"], answer["predictions"][0]

    def check(self, reference: str) -> None:
        model_id, prediction = self.predict(reference)
        if prediction != self.expected[model_id]:
            raise ValueError(f"model {model_id} changed its answer")

    def retrain(self, model_id: str) -> httpx.Response:
        child = self.client.post(f"/models/{model_id}/retrain", json=BATCH).raise_for_status()
        return self.client.delete(child.headers["location"])

    def move_alias(self, model_id: str) -> None:
        self.client.put("/aliases/live", json={"model_id": model_id}).raise_for_status()

    def call(self, seed: int) -> Counter[str]:
        client = self.client
        chance = random.Random(seed)
        done = Counter[str]()
        as_csv = {"accept": "text/csv"}
        mix: dict[str, tuple[int, Callable[[str], httpx.Response | None]]] = {
            "predict": (60, self.check),
            "predict by alias": (20, lambda _: self.check("live")),
            "batch": (4, lambda m: client.post(f"/models/{m}/predict", json=BATCH, headers=as_csv)),
            "explain": (5, lambda m: client.post(f"/models/{m}/explain", json=ROW)),
            "evaluate": (2, lambda m: client.post(f"/models/{m}/evaluate", json=BATCH)),
            "infer": (10, lambda m: client.post(f"/v2/models/{m}/infer", json=TENSORS)),
            "forecast": (3, lambda _: client.post(f"{self.forecaster}/forecast")),
            "kept row": (3, lambda m: client.post(f"/models/{m}/predict", json=NAMED_ROW)),
            "outcome": (2, lambda m: client.post(f"/models/{m}/outcomes", json=OUTCOME)),
            "drift": (2, lambda m: client.post(f"/models/{m}/drift", json=BATCH)),
            "monitor": (2, lambda m: client.get(f"/models/{m}/monitor")),
            "report": (1, lambda m: client.get(f"/models/{m}/report")),
            "sql": (1, lambda m: client.get(f"/models/{m}/export?format=sql&dialect=duckdb")),
            "rename": (1, lambda m: client.patch(f"/models/{m}", json={"name": "renamed"})),
            "retrain, delete": (1, self.retrain),
            "list": (3, lambda _: client.get("/models")),
            "metrics": (1, lambda _: client.get("/metrics")),
            "bad input": (3, lambda m: client.post(f"/models/{m}/predict", json={"X": [["?"]]})),
            "move alias": (1, self.move_alias),
            "train, delete": (1, lambda _: client.delete(f"/models/{self.train(done.total())}")),
        }
        weights = [weight for weight, _ in mix.values()]
        while not self.stop.is_set():
            [kind] = chance.choices(list(mix), weights)
            try:
                response = mix[kind][1](chance.choice(self.ids))
                if response is not None and (kind, response.status_code) != ("bad input", 422):
                    response.raise_for_status()
            except (httpx.HTTPError, ValueError) as error:
                print(kind, error, file=sys.stderr)
                kind = "FAILED"
            done[kind] += 1
        return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--models", type=int, default=500)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ours(Path(folder), cache_models=CACHED_MODELS) as service,
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        load = Load(service.url, arguments.models)
        server = psutil.Process(service.pid)
        callers = [pool.submit(load.call, seed) for seed in range(CALLERS)]
        sizes = []
        try:
            for _ in range(10):
                time.sleep(arguments.seconds / 10)
                sizes.append(f"{server.memory_info().rss / 1e6:.0f}")
        finally:
            load.stop.set()
        done = sum((caller.result() for caller in callers), Counter[str]())
    text = (
        f"Of {done.total():,} calls on {arguments.models} models in {arguments.seconds:.0f} "
        f"seconds, {done['FAILED']} failed. At each tenth of that time, the server held "
        f"{', '.join(sizes)} MB."
    )
    publish("service.md", "load", text)
    sys.exit(done["FAILED"] > 0)


if __name__ == "__main__":
    main()
