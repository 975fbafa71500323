"""Small tables and requests that several test modules use."""

import numpy as np

from tests.servers import wait_until

X = np.arange(1.0, 201.0)
WAVE = {"x": X.tolist(), "y": (np.sin(X / 20) + (X > 100)).tolist()}
QUICK = {"data": WAVE, "target": "y", "n_estimators": 20}


def noisy(n_rows, seed=0):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, n_rows)).round(4)
    return {"a": a.tolist(), "b": b.tolist(), "y": (a * b + a + noise).tolist()}


# Runs for minutes, so a test can count on finding it under way.
ENDLESS = {
    "data": noisy(20_000),
    "target": "y",
    "params": {"n_estimators": 150_000, "learning_rate": 0.001, "max_leaves": 16},
    "wait": False,
}


def submit(client, body, **options):
    response = client.post("/models", json=body | {"wait": False}, **options)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def show(client, model_id):
    return client.get(f"/models/{model_id}").json()


def under_way(client, model_id):
    return wait_until(lambda: show(client, model_id)["progress"])


def ended(client, model_id):
    wait_until(lambda: show(client, model_id)["status"] not in ("queued", "training"))
    return show(client, model_id)


def predictions(client, model_id, data=WAVE):
    response = client.post(f"/models/{model_id}/predict", json={"data": data})
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def refusal(response, status):
    """The problem document, once its form is checked."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["code"]
    assert problem["detail"]
    return problem


def work_folders(server):
    return [path.name for path in (server.data_dir / "work").iterdir()]
