"""The Open Inference Protocol, with the clients that people use."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from tests.app.samples import QUICK

ROWS = {"x": [1.0, None, 150.0], "shop": ["é", None, "b"]}
TRAINING = {"x": list(range(200)), "shop": ["é", "b"] * 100, "y": ["low"] * 100 + ["high"] * 100}


@pytest.fixture(scope="module")
def model(client, train):
    found = train(data=TRAINING, target="y", n_estimators=5)
    client.put("/aliases/tensors", json={"model_id": found["id"]})
    return found | client.post("/models/tensors/predict", json={"data": ROWS}).json()


@pytest.fixture
def peer(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as opened:
        yield opened


def test_health_and_metadata(peer, model):
    assert (peer.is_server_live(), peer.is_server_ready(), peer.is_model_ready("tensors")) == (
        True,
    ) * 3
    assert (
        peer.is_model_ready("tensors", model["id"]),
        peer.is_model_ready("tensors", "2"),
        peer.is_model_ready("none"),
    ) == (True, False, False)
    assert "binary_tensor_data" in peer.get_server_metadata()["extensions"]
    assert [each["datatype"] for each in peer.get_model_metadata("tensors")["inputs"]] == [
        "FP64",
        "BYTES",
    ]


@pytest.mark.parametrize("binary", [True, False])
def test_columns_with_text_and_gaps(peer, model, binary):
    x, shop = triton.InferInput("x", [3], "FP32"), triton.InferInput("shop", [3, 1], "BYTES")
    x.set_data_from_numpy(np.array(ROWS["x"], np.float32))
    shop.set_data_from_numpy(np.array([["é"], [""], ["b"]], object), binary)
    outputs = [
        triton.InferRequestedOutput(name, binary) for name in ("predictions", "contributions")
    ]
    result = peer.infer("tensors", [shop, x], outputs=outputs, request_id="r1")
    assert result.as_numpy("predictions").astype(str).tolist() == model["predictions"]
    assert result.as_numpy("contributions").tolist() == model["contributions"]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == (
        "r1",
        model["id"],
    )


@pytest.mark.parametrize("datatype", ["FP64", "FP32", "INT32"])
def test_a_matrix_is_scored_and_monitored(peer, client, train, datatype):
    model_id, rows = (
        train(X=[[k, k % 7] for k in range(99)], y=list(range(99)), n_estimators=5)["id"],
        [[3, 4], [80, 1]],
    )
    matrix = triton.InferInput("input-0", [2, 2], datatype)
    matrix.set_data_from_numpy(np.array(rows, triton.triton_to_np_dtype(datatype)))
    ours = peer.infer(model_id, [matrix]).as_numpy("predictions").tolist()
    assert client.get(f"/models/{model_id}/monitor").json()["n_rows"] == 2
    assert (
        ours == client.post(f"/models/{model_id}/predict", json={"X": rows}).json()["predictions"]
    )
    with pytest.raises(InferenceServerException, match="no output"):
        peer.infer(model_id, [matrix], outputs=[triton.InferRequestedOutput("scores")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [2, 2]}, "do not fill"),
        ({"shape": [10**12, 0], "data": []}, "no rows"),
        ({"datatype": "FP8"}, "datatype"),
        ({"data": [[1], [2, 3]]}, "differ in length"),
        ({"data": ["one", 2]}, "one"),
        ({"parameters": {"binary_data_size": 16}}, "cut short"),
        ({"name": None}, "name"),
    ],
)
def test_errors_have_the_protocols_shape(client, train, change, message):
    tensor = {"name": "rows", "shape": [2, 1], "datatype": "FP64", "data": [1, 2]} | change
    answer = client.post(f"/v2/models/{train(**QUICK)['id']}/infer", json={"inputs": [tensor]})
    assert (answer.status_code, list(answer.json()), message in answer.json()["error"]) == (
        400,
        ["error"],
        True,
    )


def test_keys(start_app):
    client = start_app(api_keys="all", predict_keys="some").client
    model = client.post("/models", json=QUICK, headers={"Authorization": "Bearer all"}).json()["id"]
    body, key = (
        {"inputs": [{"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}]},
        {"Authorization": "Bearer some"},
    )
    assert client.get("/v2/health/ready").json() == {"ready": True}
    assert list(client.post(f"/v2/models/{model}/infer", json=body).json()) == ["error"]
    assert client.post(f"/v2/models/{model}/infer", json=body, headers=key).is_success
    assert client.get(f"/v2/models/{model}", headers=key).is_success
    assert client.get(f"/models/{model}/monitor", headers=key).status_code == 403


PROGRAMS = {
    "mlserver": """
from mlserver.codecs import PandasCodec
from mlserver.types import InferenceResponse
frame["shop"] = frame.shop.fillna("").astype(object)  # the only text that its codec takes
request = PandasCodec.encode_request(frame, use_bytes=False)
text = httpx.post(f"{url}/v2/models/tensors/infer", content=request.model_dump_json()).text
answer = InferenceResponse.model_validate_json(text)
outputs = {each.name: list(each.data) for each in answer.outputs}
""",
    "kserve": """
import asyncio
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
async def call():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_ready(url) and await client.is_model_ready(url, "tensors")
    x, shop = InferInput("x", [3], "FP64"), InferInput("shop", [3], "BYTES")
    x.set_data_from_numpy(frame.x.to_numpy())
    shop.set_data_from_numpy(frame.shop.fillna("").to_numpy(object))
    return await client.infer(url, InferRequest("tensors", [x, shop]), "tensors")
outputs = {each.name: each.as_numpy().ravel().tolist() for each in asyncio.run(call()).outputs}
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("library", PROGRAMS)
def test_requests_of_other_servers_libraries(library, server, model, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "-q", library, "httpx", "pandas"], check=True)
    start = f"import httpx, json, pandas\nurl, frame = {server.url!r}, pandas.DataFrame({ROWS!r})"
    program = f"{start}{PROGRAMS[library]}print(json.dumps(outputs['probabilities']))"
    printed = subprocess.run(
        [tmp_path / "bin/python", "-c", program], check=True, stdout=subprocess.PIPE
    ).stdout
    assert json.loads(printed.splitlines()[-1]) == np.ravel(model["probabilities"]).tolist()
