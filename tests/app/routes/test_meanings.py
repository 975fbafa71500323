"""A model's document says what each of its outputs measures."""

import pytest

from tests.app.releases import FROZEN
from tests.app.test_releases import serve

TABLE = {
    "x": list(range(60)),
    "days": [1 + i % 9 for i in range(60)],
    "rate": [0.05 + i / 6000 for i in range(60)],
    "query": [i // 6 for i in range(60)],
    "late": [i % 3 == 0 for i in range(60)],
    "paid": ["no", "yes"] * 30,
    "grade": ["a", "b", "c"] * 20,
}
MEANINGS = [
    ({"target": "rate"}, [("rate", "rate")]),
    ({"target": "days", "loss": "poisson"}, [("days", "log of days")]),
    ({"target": "rate", "quantiles": [0.9]}, [("0.9 quantile of rate", "0.9 quantile of rate")]),
    ({"target": "paid"}, [("probability that paid is yes", "log-odds that paid is yes")]),
    ({"target": "days", "event": "late"}, [("relative risk", "log of the relative risk")]),
    ({"target": "days", "task": "ranking", "group": "query"}, [("ranking score", "ranking score")]),
    ({"targets": ["days", "rate"]}, [("days", "days"), ("rate", "rate")]),
    (
        {"targets": ["late", "paid"]},
        [
            ("probability that late is true", "log-odds that late is true"),
            ("probability that paid is yes", "log-odds that paid is yes"),
        ],
    ),
    (
        {"target": "grade"},
        [(f"probability that grade is {c}", f"score of the class {c}") for c in "abc"],
    ),
]


@pytest.mark.parametrize(("options", "expected"), MEANINGS)
def test_each_output_is_described_in_its_own_tasks_words(train, options, expected):
    model = train(data=TABLE, columns=["x"], n_estimators=2, **options)
    assert [(each["prediction"], each["raw_score"]) for each in model["outputs"]] == expected


@pytest.mark.parametrize("release", sorted(folder.name for folder in FROZEN.iterdir()))
def test_an_earlier_releases_models_are_described_as_their_copies_are(release, start_app, tmp_path):
    client = serve(FROZEN / release, start_app, tmp_path)
    models = client.get("/models", params={"status": "ready"}).json()["items"]
    assert models
    for model in models:
        copy = client.post(f"/models/{model['id']}/copy", json={}).json()
        assert model["outputs"] == copy["outputs"]
