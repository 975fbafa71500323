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


def test_the_report_names_the_scale_and_plots_each_target(client, train):
    model = train(data=TABLE, columns=["x"], n_estimators=2, targets=["late", "paid"])
    report = client.get(f"/models/{model['id']}/report").text
    for event in ("late is true", "paid is yes"):
        assert f"log-odds that {event}" in report
        assert f"Mean prediction by x: probability that {event}" in report


def test_a_table_gets_ranks_only_from_a_ranking_model_and_with_its_queries(client, train):
    def scored(model, **data):
        request = {"data": data, "ranks": True}
        path = f"/models/{model['id']}/predict"
        return client.post(path, json=request, headers={"Accept": "text/csv"})

    options = {"data": TABLE, "columns": ["x"], "n_estimators": 2, "target": "days"}
    assert "ranking models only" in scored(train(**options), x=[1, 2]).json()["detail"]
    ranker = train(**options, task="ranking", group="query")
    assert scored(ranker, x=[1, 2], query=[7, 7]).text.startswith("prediction,rank,warnings")
    assert scored(ranker, x=[1, 2]).text.startswith("prediction,warnings")
