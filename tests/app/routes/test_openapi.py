import re

import pytest


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def example(operation):
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    return body.get("example")


def test_the_examples_run(client, document):
    model = client.post("/models", json=example(document["paths"]["/models"]["post"])).json()
    statuses = {
        path: client.post(path.format(model_id=model["id"]), json=body).status_code
        for path, operations in document["paths"].items()
        if path.startswith("/models/{") and (body := example(operations.get("post", {})))
    }
    # Only a model of another task has a threshold, or a forecast.
    refused = {path.rpartition("/")[2] for path, status in statuses.items() if status > 201}
    assert len(statuses) >= 7
    assert refused == {"copy", "forecast"}, statuses


def test_every_reference_resolves(document):
    named = set(re.findall(r"'\$ref': '([^']*)'", str(document)))
    assert named <= {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}


def test_the_reference_page_needs_no_other_host(client):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert links
    for link in links:
        assert re.match(r"/[^/]", link)
        assert client.get(link).status_code == 200
