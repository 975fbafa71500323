"""Freeze a small data folder that every later release must open: python -m tests.app.releases"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.servers import Server

FROZEN = Path(__file__).with_name("frozen")

ROWS = [
    {
        "size": None if i % 11 == 0 else i * 37 % 50 / 4,
        "shop": "abcde"[i * 7 % 5],
        "day": f"2024-{i % 12 + 1:02}-{i % 27 + 1:02}",
        "amount": i * 37 % 50 / 8 + i * 7 % 5 + i % 12 / 3 + 0.5,
        "sold": i * 37 % 50 + i % 12 > 30,
        "grade": "xyz"[(i * 7 % 5 + i % 12 // 6) % 3],
    }
    for i in range(60)
]
TRAININGS = {
    "regression": {"target": "amount", "n_estimators": 3, "folds": 2},
    "binary": {"target": "sold", "n_estimators": 3, "threshold": 0.4},
    "multiclass": {"target": "grade", "n_estimators": 2},
    "poisson": {"target": "amount", "n_estimators": 3, "loss": "poisson"},
    "quantiles": {
        "target": "amount",
        "n_estimators": 2,
        "loss": "quantile",
        "quantiles": [0.2, 0.8],
    },
    "automatic": {"target": "amount", "effort": "fast", "learning_rate": 0.5},
}
ANSWERED = ("predictions", "probabilities", "intervals")


def freeze(folder, server):
    asked = {}
    for alias, options in TRAININGS.items():
        body = {"data": ROWS, "columns": ["size", "shop", "day"], "max_leaves": 4, **options}
        model = server.client.post("/models", json=body).raise_for_status().json()
        server.client.put(f"/aliases/{alias}", json={"model_id": model["id"]})
        request = {"data": ROWS[:4], "interval": 0.5 if model["has_intervals"] else None}
        answer = server.client.post(f"/models/{alias}/predict", json=request).raise_for_status()
        given = {key: value for key in ANSWERED if (value := answer.json().get(key))}
        asked[alias] = {"request": request, "answer": given}
    server.stop()
    shutil.copytree(server.data_dir / "models", folder / "models")
    with closing(sqlite3.connect(server.data_dir / "gbdt.sqlite3")) as database:
        (folder / "database.sql").write_text("\n".join(database.iterdump()) + "\n")
    (folder / "answers.json").write_text(json.dumps(asked) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, closing(Server(Path(scratch))) as running:
        freeze(FROZEN / version("gbdt-service"), running.start())
