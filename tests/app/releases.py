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
        "width": i * 13 % 17 + 1,
        "area": (i * 37 % 50 + 1) / (i * 13 % 17 + 1),
        "stars": i * 37 % 50 // 13,
        "returned": i % 3 == 0,
        "review": f"{['Very good', 'Quite poor'][i * 37 % 50 + i % 12 <= 30]} item, order {i}",
        "month": f"{2020 + i // 24}-{i // 2 % 12 + 1:02}-01",
        "region": ["north", "south"][i % 2],
    }
    for i in range(60)
]
SHORT_SEARCH = {"effort": "fast", "learning_rate": 0.7, "early_stopping_rounds": 1}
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
    "automatic": {"target": "amount", **SHORT_SEARCH},
    "later": {"target": "amount", "time": "day", **SHORT_SEARCH},
    "derived": {"target": "area", "columns": ["size", "width", "shop"], **SHORT_SEARCH},
    "text": {
        "target": "sold",
        "columns": ["review"],
        "types": {"review": "text"},
        "n_estimators": 3,
    },
    "ranking": {"task": "ranking", "target": "stars", "group": "region", "n_estimators": 3},
    "survival": {"task": "survival", "target": "amount", "event": "sold", "n_estimators": 3},
    "multioutput": {"targets": ["amount", "area"], "n_estimators": 2},
    "multilabel": {"targets": ["sold", "returned"], "n_estimators": 2},
    "forecast": {
        "task": "forecast",
        "target": "amount",
        "time": "month",
        "series": ["region"],
        "horizon": 2,
        "columns": ["month"],
        "n_estimators": 3,
    },
}
ANSWERED = ("predictions", "probabilities", "intervals", "target_probabilities", "ranks")
ANSWERED += ("survival", "series", "times")


def questions(alias, model):
    """The route by which to ask a model, and the request."""
    if alias == "forecast":
        return "forecast", {"interval": 0.5}
    request = {"data": ROWS[:4], "interval": 0.5 if model["has_intervals"] else None}
    return "predict", request | ({"times": [4, 8]} if alias == "survival" else {})


def freeze(folder, server):
    asked = {}
    for alias, options in TRAININGS.items():
        body = {"data": ROWS, "columns": ["size", "shop", "day"], "max_leaves": 4, **options}
        model = server.client.post("/models", json=body).raise_for_status().json()
        server.client.put(f"/aliases/{alias}", json={"model_id": model["id"]})
        route, request = questions(alias, model)
        answer = server.client.post(f"/models/{alias}/{route}", json=request).raise_for_status()
        given = {key: value for key in ANSWERED if (value := answer.json().get(key))}
        asked[alias] = {"route": route, "request": request, "answer": given}
    server.stop()
    shutil.copytree(server.data_dir / "models", folder / "models")
    with closing(sqlite3.connect(server.data_dir / "gbdt.sqlite3")) as database:
        (folder / "database.sql").write_text("\n".join(database.iterdump()) + "\n")
    (folder / "answers.json").write_text(json.dumps(asked) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, closing(Server(Path(scratch))) as running:
        freeze(FROZEN / version("gbdt-service"), running.start())
