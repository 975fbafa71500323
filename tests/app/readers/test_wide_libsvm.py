"""A wide LibSVM file is trained on and scored without being made dense."""

import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from gbdt_core.limits import Limits


def libsvm(n_rows, seed):
    """Return a file of 3,000 columns, three of which decide the target, and that target."""
    random = np.random.default_rng(seed)
    common = random.random((n_rows, 3)) < 0.4
    rare = random.random((n_rows, 2_997)) < 0.003
    y = common @ np.array([4.0, -3, 2]) + random.normal(0, 0.3, n_rows)
    file = io.BytesIO()
    dump_svmlight_file(sparse.csr_matrix(np.hstack([common, rare]).astype(float)), y, file)
    return ("rows.svm", file.getvalue()), y


@pytest.mark.heavy
def test_a_wide_file_works_where_its_absent_cells_may_not_be_held(start_app):
    client = start_app(limits=Limits(max_absent_cells=1_000)).client
    files = {"file": libsvm(600, 0)[0], "validation": libsvm(100, 1)[0]}
    trained = client.post("/models", files=files, params={"effort": "fast"})
    assert trained.status_code == 201, trained.text
    assert trained.json()["metrics"]["validation"]["rmse"] < 0.5

    path = f"/models/{trained.json()['id']}"
    file, y = libsvm(200, 2)
    answer = client.post(f"{path}/predict", files={"file": file}, params={"interval": 0.9}).json()
    rmse = np.sqrt(np.mean((answer["predictions"] - y) ** 2))
    assert rmse < 0.5
    assert len(answer["intervals"]) == 200

    as_csv = client.post(f"{path}/predict", files={"file": file}, headers={"Accept": "text/csv"})
    streamed = [float(line.split(",")[0]) for line in as_csv.text.splitlines()[1:]]
    assert streamed == pytest.approx(answer["predictions"])
    evaluation = client.post(f"{path}/evaluate", files={"file": file}).json()
    assert evaluation["metrics"]["rmse"] == pytest.approx(rmse)

    needs_dense = client.post("/models", files=files, params={"missing_values": "-1"})
    assert "max_absent_cells" in needs_dense.text
