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
import psutil

from benchmarks.servers import Running, free_port, launch, ours

NAMES = [f"x{i}" for i in range(20)]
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
        script, text = self.folder / "call.lua", _REPORT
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

    def compare(self, title: str, calls: Mapping[str, Call], connections: int, figure: str) -> None:
        """Prints each call's median over the rounds, its range, and its median ratio to the first.

        A ratio is taken within a round, so that a slow spell of the machine hits both sides.
        """
        rounds = [
            {name: getattr(self.run(call, connections), figure) for name, call in calls.items()}
            for _ in range(self.repeats)
        ]
        print(f"\n{title}")
        for name in calls:
            median = statistics.median(each[name] for each in rounds)
            low, *_, high = sorted(each[name] for each in rounds * 2)
            ratio = statistics.median(each[name] / next(iter(each.values())) for each in rounds)
            print(f"  {name:<40}{median:>10,.0f}  ({low:,.0f} to {high:,.0f})  {ratio:.3f}x")


def plain_route(folder: Path) -> AbstractContextManager[Running]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.plain_route:app", f"--port={port}"]
    command += ["--no-access-log", "--no-proxy-headers", "--no-server-header"]
    environment = {"LIGHTGBM_MODEL": str(folder / "model.bst")}
    return launch(command, port, "/openapi.json", environment, folder / "plain.log")


def mlserver(folder: Path, program: str) -> AbstractContextManager[Running]:
    """In its quickest form for one worker: no pool of processes, no debug log, one thread."""
    port, home = free_port(), folder / "mlserver"
    home.mkdir()
    shutil.copy(folder / "model.bst", home)
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
    settings |= {"metrics_dir": str(home / "metrics"), "environments_dir": str(home / "envs")}
    model = {"name": "trees", "implementation": "mlserver_lightgbm.LightGBMModel"}
    (home / "settings.json").write_text(json.dumps(settings))
    (home / "model-settings.json").write_text(json.dumps(model | {"parameters": {"uri": "."}}))
    command, ready = [program, "start", str(home)], "/v2/models/trees/ready"
    return launch(command, port, ready, {"OMP_NUM_THREADS": "1"}, folder / "mlserver.log")


def records(rows: list[list[float]]) -> dict[str, Any]:
    return {"data": [dict(zip(NAMES, row, strict=True)) for row in rows]}


def while_training(service: Running, table: dict[str, Any], measure: Callable[[], object]) -> None:
    endless = {"n_estimators": 100_000, "learning_rate": 0.001, "wait": False}
    job = service.client.post("/models", json=table | endless).headers["location"]
    while not service.client.get(job).json()["progress"]:
        time.sleep(0.1)
    measure()
    trainer = max(psutil.Process(service.pid).children(), key=lambda p: p.memory_info().rss)
    asked = time.perf_counter()
    service.client.post(f"{job}/cancel").raise_for_status()  # a 409 if it had ended too soon
    trainer.wait()
    print(f"\nThe trainer stopped {time.perf_counter() - asked:.2f} s after a cancel")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlserver")
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    x = random.normal(size=(50_000, len(NAMES))).round(4)
    y = np.sin(x[:, :10]).sum(axis=1) + x[:, 10] * x[:, 11] + random.normal(size=len(x))
    table, one, many = {"X": x.tolist(), "y": y.tolist()}, x[:1].tolist(), x[:10_000].tolist()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        wrk = Wrk(folder, arguments.seconds, arguments.repeats)
        dataset = lightgbm.Dataset(x, y, feature_name=NAMES)
        lightgbm.train({"verbose": -1}, dataset, 100).save_model(folder / "model.bst")
        plain = stack.enter_context(plain_route(folder)).url
        service = stack.enter_context(ours(folder))
        model = service.client.post("/models", json=table | {"n_estimators": 100})
        url = f"{service.url}{model.headers['location']}/predict"
        row, record = Call(url, {"X": one}), Call(url, records(one))

        calls = {"our /health": Call(f"{service.url}/health"), "matrix": row, "record": record}
        wrk.compare("One row with contributions, median microseconds", calls, 1, "median_us")

        calls = {
            "ours": row,
            "plain route": Call(f"{plain}/matrix", row.body),
            "plain route, not async": Call(f"{plain}/matrix-in-thread", row.body),
        }
        (folder / "two").mkdir()
        two = stack.enter_context(
            ours(folder / "two", data_dir=folder / "data", workers=2, trainers=0)
        )
        calls["ours, two workers"] = Call(url.replace(service.url, two.url), row.body)
        if arguments.mlserver:
            peer = stack.enter_context(mlserver(folder, arguments.mlserver)).url
            tensor = {"name": "x", "shape": [1, len(NAMES)], "datatype": "FP64", "data": one[0]}
            calls["MLServer"] = Call(f"{peer}/v2/models/trees/infer", {"inputs": [tensor]})
        wrk.compare("One row as a matrix, requests a second", calls, 32, "per_second")
        calls = {"ours": record, "plain route": Call(f"{plain}/records", records(one))}
        wrk.compare("One row as a record, requests a second", calls, 32, "per_second")

        for form, body in (("matrix", {"X": many}), ("records", records(many))):
            calls = {
                "plain route": Call(f"{plain}/{form}", body),
                "ours": Call(f"{url}?contributions=none", body),
                "ours, with a million contributions": Call(url, body),
            }
            wrk.compare(f"10,000 rows as {form}, median microseconds", calls, 1, "median_us")

        def p99(state: str) -> None:
            wrk.compare("One row, p99 microseconds", {state: record}, 1, "p99_us")

        p99("idle")
        while_training(service, table, lambda: p99("while a model trains"))


if __name__ == "__main__":
    main()
