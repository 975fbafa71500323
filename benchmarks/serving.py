"""Prediction over HTTP, beside a plain FastAPI route and MLServer, both around LightGBM.

    python -m benchmarks.serving [--mlserver PATH] [--seconds 1] [--repeats 9]

Needs wrk. MLServer pins an old FastAPI, so give the `mlserver` command of an environment of its
own, which holds mlserver and mlserver-lightgbm. All servers run at once and take turns.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from benchmarks.report import publish, table
from benchmarks.servers import Running, free_port, launch, ours

NAMES = [f"x{i}" for i in range(20)]
UNITS = {"per_second": "Requests a second", "median_us": "Median, µs"}
_REPORT = """
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("RESULT %f %f %f %d\\n", summary.requests / summary.duration * 1e6,
    latency:percentile(50), latency:percentile(99), e.connect + e.read + e.write + e.status))
end
"""


@dataclass(frozen=True)
class Call:
    url: str
    body: Any = None


@dataclass(frozen=True)
class Figures:
    per_second: float
    median_us: float
    p99_us: float


@dataclass(frozen=True)
class Wrk:
    folder: Path
    seconds: int
    repeats: int

    def run(self, call: Call, connections: int) -> Figures:
        script = self.folder / "call.lua"
        text = _REPORT
        if call.body is not None:
            text += 'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n'
            text += f"wrk.body = [==[{json.dumps(call.body)}]==]\n"
        script.write_text(text)
        options = ["-t1", f"-c{connections}", f"-d{self.seconds}s", "-s", str(script)]
        output = subprocess.check_output(["wrk", *options, call.url], text=True)
        *figures, errors = map(float, re.findall(r"RESULT (.*)", output)[0].split())
        if errors:
            sys.exit(f"{call.url} failed {errors:.0f} times")
        return Figures(*figures)

    def compare(self, title: str, calls: Mapping[str, Call], connections: int, figure: str) -> str:
        """Return a table of each call's median over the rounds, its range, and its median ratio.

        A ratio is taken within a round, so that a slow spell of the machine hits both sides.
        """
        rounds = [
            {name: getattr(self.run(call, connections), figure) for name, call in calls.items()}
            for _ in range(self.repeats)
        ]
        rows = []
        for name in calls:
            figures = [each[name] for each in rounds]
            ratio = statistics.median(each[name] / next(iter(each.values())) for each in rounds)
            rows.append([name, median_and_range(figures), f"{ratio:.2f}"])
        return table([title, UNITS[figure], "÷ the first row"], rows)

    def p99(self, call: Call) -> str:
        """Return the median and the range of the rounds' 99th percentiles, on one connection."""
        return median_and_range([self.run(call, 1).p99_us for _ in range(self.repeats)])


def median_and_range(figures: list[float]) -> str:
    return f"{statistics.median(figures):,.0f} ({min(figures):,.0f} to {max(figures):,.0f})"


def plain_route(folder: Path) -> AbstractContextManager[Running]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.plain_route:app", f"--port={port}"]
    command += ["--no-access-log", "--no-proxy-headers", "--no-server-header"]
    environment = {"LIGHTGBM_MODEL": str(folder / "model.bst")}
    return launch(command, port, "/openapi.json", environment, folder / "plain.log")


def mlserver(folder: Path, program: str) -> AbstractContextManager[Running]:
    """In its quickest form for one worker: no pool of processes, no debug log, one thread."""
    port = free_port()
    home = folder / "mlserver"
    home.mkdir()
    shutil.copy(folder / "model.bst", home)
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
    settings |= {"metrics_dir": str(home / "metrics"), "environments_dir": str(home / "envs")}
    model = {"name": "trees", "implementation": "mlserver_lightgbm.LightGBMModel"}
    (home / "settings.json").write_text(json.dumps(settings))
    (home / "model-settings.json").write_text(json.dumps(model | {"parameters": {"uri": "."}}))
    command = [program, "start", str(home)]
    ready = "/v2/models/trees/ready"
    return launch(command, port, ready, {"OMP_NUM_THREADS": "1"}, folder / "mlserver.log")


def records(rows: list[list[float]]) -> dict[str, Any]:
    return {"data": [dict(zip(NAMES, row, strict=True)) for row in rows]}


def trained(service: Running, body: dict[str, Any]) -> str:
    """Train a model, and return its path."""
    return service.client.post("/models", json=body).raise_for_status().headers["location"]


def while_training(service: Running, data: dict[str, Any], wrk: Wrk, call: Call) -> str:
    """Measure one row's latency without and with a training, and that training's pace."""
    idle = wrk.p99(call)
    job = trained(service, data | {"n_estimators": 100_000, "learning_rate": 0.001, "wait": False})

    def pace(meanwhile: Callable[[], object]) -> float:
        began = time.perf_counter()
        first = service.client.get(job).json()["progress"]["round"]
        meanwhile()
        last = service.client.get(job).json()["progress"]["round"]
        return float(last - first) / (time.perf_counter() - began)

    while not service.client.get(job).json()["progress"]:
        time.sleep(0.1)
    beside_training = wrk.p99(call)
    alone = pace(lambda: time.sleep(5))
    loaded = pace(lambda: wrk.compare("", {"": call}, 32, "per_second"))
    service.client.post(f"{job}/cancel").raise_for_status()  # a 409 if it had ended too soon
    return (
        f"For one row on one connection, the 99th percentile is {idle} µs on an idle service, "
        f"and {beside_training} µs while a model trains. "
        f"That training does {alone:.0f} rounds a second on an idle machine, "
        f"and {loaded:.0f} while 32 connections ask for predictions."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlserver")
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    x = random.normal(size=(50_000, len(NAMES))).round(4)
    y = np.sin(x[:, :10]).sum(axis=1) + x[:, 10] * x[:, 11] + random.normal(size=len(x))
    data = {"X": x.tolist(), "y": y.tolist()}
    one = x[:1].tolist()
    many = x[:10_000].tolist()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        wrk = Wrk(folder, arguments.seconds, arguments.repeats)
        dataset = lightgbm.Dataset(x, y, feature_name=NAMES)
        lightgbm.train({"verbose": -1}, dataset, 100).save_model(folder / "model.bst")
        plain = stack.enter_context(plain_route(folder)).url
        service = stack.enter_context(ours(folder))
        path = trained(service, data | {"n_estimators": 100})
        url = f"{service.url}{path}/predict"
        row = Call(url, {"X": one})
        record = Call(url, records(one))

        def replica(name: str, **settings: object) -> Call:
            (folder / name).mkdir()
            other = ours(folder / name, data_dir=folder / "data", trainers=0, **settings)
            return Call(f"{stack.enter_context(other).url}{path}/predict", row.body)

        calls = {
            "Ours": row,
            "Ours, with monitoring off": replica("unwatched", monitoring=False),
            "Ours, with two workers": replica("two", workers=2),
            "Ours, as a record": record,
            "Plain route": Call(f"{plain}/matrix", row.body),
            "Plain route, not async": Call(f"{plain}/matrix-in-thread", row.body),
            "Plain route, as a record": Call(f"{plain}/records", records(one)),
        }
        tables = [wrk.compare("One row, 32 connections", calls, 32, "per_second")]

        if arguments.mlserver:
            peer = stack.enter_context(mlserver(folder, arguments.mlserver)).url
            tensor = {"name": "x", "shape": [1, len(NAMES)], "datatype": "FP64", "data": one[0]}
            calls = {
                "MLServer": Call(f"{peer}/v2/models/trees/infer", {"inputs": [tensor]}),
                "Ours": Call(f"{service.url}/v2{path}/infer", {"inputs": [tensor]}),
            }
            tables.append(
                wrk.compare("One row, by the inference protocol", calls, 32, "per_second")
            )

        sample = {"X": x[:5_000].tolist(), "y": y[:5_000].tolist()}
        calls = {
            f"Automatic mode, `derived={derived}`": Call(
                f"{service.url}{trained(service, sample | {'derived': derived})}/predict", row.body
            )
            for derived in ("none", "auto")
        }
        calls |= {"100 trees": row, "`GET /health`": Call(f"{service.url}/health")}
        tables.append(wrk.compare("One row, one connection", calls, 1, "median_us"))

        for form, body in (("a matrix", {"X": many}), ("records", records(many))):
            calls = {
                "Ours, `contributions=none`": Call(f"{url}?contributions=none", body),
                "Ours, with a million contributions": Call(url, body),
                "Plain route": Call(f"{plain}/{form.split()[-1]}", body),
            }
            tables.append(wrk.compare(f"10,000 rows as {form}", calls, 1, "median_us"))

        tables.append(while_training(service, data, wrk, record))
    publish("service.md", "serving", "\n\n".join(tables), "fastapi", "lightgbm")


if __name__ == "__main__":
    main()
