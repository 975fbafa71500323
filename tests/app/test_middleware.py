import pytest

from app.access import AccessControl
from app.errors import Problem
from app.settings import Settings
from tests.app.samples import QUICK, refusal


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
    ],
)
def test_without_keys_other_sites_are_refused(client, headers):
    refusal(client.get("/models", headers=headers), 403)
    assert client.get("/docs", headers=headers).status_code == 200


def test_without_keys_our_own_page_is_not(server, client):
    for headers in ({"origin": server.url}, {"sec-fetch-site": "same-origin"}, {"host": "[::1]:1"}):
        assert client.get("/models", headers=headers).status_code == 200


def test_allowed_hosts():
    access = AccessControl(Settings(host="0.0.0.0", allowed_hosts="Trees.example"))
    access.check("GET", "/models", {b"host": b"trees.example:8000"})
    with pytest.raises(Problem, match="GBDT_ALLOWED_HOSTS"):
        access.check("GET", "/models", {b"host": b"other.example"})


def test_without_keys_the_host_is_checked_on_any_address():
    access = AccessControl(Settings(host="0.0.0.0"))
    assert access.check("GET", "/models", {b"host": b"localhost:8000"}) == "all"
    with pytest.raises(Problem, match="GBDT_ALLOWED_HOSTS"):
        access.check("GET", "/models", {b"host": b"rebound.example"})


def test_predict_keys_alone_close_everything_else():
    access = AccessControl(Settings(predict_keys="p"))
    with pytest.raises(Problem, match="needs a key"):
        access.check("GET", "/models", {})


def test_a_prediction_is_counted_under_its_route(client, train):
    model_id = train(**QUICK)["id"]
    response = client.post(f"/models/{model_id}/predict", json={"X": [[1]]})
    assert response.headers["x-model-id"] == model_id
    labels = 'method="POST",route="/models/{model_id}/predict",status="200"'
    assert f"gbdt_requests_total{{{labels}}}" in client.get("/metrics").text
