from xml.etree import ElementTree

import numpy as np
import pytest

Y = [5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05]


@pytest.fixture(scope="module")
def path(train):
    stumps = {"n_estimators": 6, "learning_rate": 1, "max_depth": 1, "init": "zero"}
    model = train(data={"x": list(range(1, 11)), "y": Y}, target="y", trace=True, **stumps)
    return f"/models/{model['id']}"


def test_the_worked_example_as_trees(client, path):
    answer = client.get(f"{path}/trees").json()
    assert (answer["n_trees"], answer["next_cursor"]) == (6, None)
    roots = [tree["nodes"][0] for tree in answer["trees"]]
    assert [root["threshold"] for root in roots] == [6.5, 3.5, 6.5, 4.5, 6.5, 2.5]
    assert (roots[0]["feature"], roots[0]["rule"], roots[0]["cover"]) == ("x", "x < 6.5", 10)
    nodes = answer["trees"][1]["nodes"]
    leaves = [nodes[roots[1][side]]["value"] for side in ("left", "right")]
    assert leaves == pytest.approx([-0.513333333, 0.22], abs=1e-6)
    assert client.get(f"{path}/trees/1").json() == answer["trees"][1]


def test_pages_cover_the_trees(client, path):
    first = client.get(f"{path}/trees?limit=4").json()
    second = client.get(f"{path}/trees?limit=4&cursor={first['next_cursor']}").json()
    assert [tree["index"] for tree in first["trees"] + second["trees"]] == list(range(6))
    assert second["next_cursor"] is None
    assert client.get(f"{path}/trees?cursor={10**30}&limit={10**30}").json()["trees"] == []


def test_a_tree_as_text_and_svg(client, path):
    text = client.get(f"{path}/trees/0?format=text").text
    assert text == "x < 6.5: +6.23667 (cover 6)\nx ≥ 6.5: +8.9125 (cover 4)\n"
    assert client.get(f"{path}/trees/0", headers={"Accept": "text/plain"}).text == text
    picture = client.get(f"{path}/trees/0", headers={"Accept": "image/svg+xml"})
    assert "default-src 'none'" in picture.headers["content-security-policy"]
    assert "x < 6.5" in ElementTree.fromstring(picture.content).itertext()


@pytest.mark.parametrize(("suffix", "status"), [("6", 404), ("-1", 404), ("0?format=png", 422)])
def test_a_tree_that_cannot_be_given(client, path, suffix, status):
    assert client.get(f"{path}/trees/{suffix}").status_code == status


def test_each_round_of_the_trace_holds_the_tree_of_its_best_candidate(client, path):
    rounds = client.get(f"{path}/trace").json()["rounds"]
    assert [each["tree"] for each in rounds] == client.get(f"{path}/trees").json()["trees"]
    for each in rounds:
        best = min(each["candidates"], key=lambda candidate: candidate["sse"])
        assert best["threshold"] == each["tree"]["nodes"][0]["threshold"]
        assert each["mse"] == pytest.approx(np.mean((np.array(Y) - each["predictions"]) ** 2))
    assert rounds[-1]["mse"] == pytest.approx(0.0172178065, abs=1e-6)


def test_a_model_with_no_trace_says_how_to_get_one(client, train):
    model = train(X=list(range(10)), y=Y, n_estimators=1)
    response = client.get(f"/models/{model['id']}/trace")
    assert response.status_code == 404
    assert "trace=true" in response.json()["detail"]
