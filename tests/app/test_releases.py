import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.app.releases import FROZEN


def serve(frozen, start_app, folder):
    shutil.copytree(frozen / "models", folder / "models")
    with closing(sqlite3.connect(folder / "gbdt.sqlite3")) as database:
        database.executescript((frozen / "database.sql").read_text())
    return start_app(data_dir=folder, trainers=0).client


def assert_answers(response, frozen, case):
    assert response.is_success, (case, response.text)
    for key, expected in frozen.items():
        answer = response.json()[key]
        if np.array(expected).dtype.kind == "f":  # exp may differ in its last bit between CPUs
            np.testing.assert_allclose(answer, expected, rtol=1e-12, atol=1e-14, err_msg=case)
        else:
            assert answer == expected, case


@pytest.mark.parametrize("release", sorted(folder.name for folder in FROZEN.iterdir()))
def test_an_earlier_releases_data_folder_predicts_the_same(release, start_app, tmp_path):
    client = serve(FROZEN / release, start_app, tmp_path)
    for alias, case in json.loads((FROZEN / release / "answers.json").read_text()).items():
        path = f"/models/{alias}/{case.get('route', 'predict')}"
        assert_answers(client.post(path, json=case["request"]), case["answer"], alias)


def test_new_ways_of_typing_a_column_leave_earlier_models_alone(start_app, tmp_path):
    """Release 0.1.0 trained a model on each of these files, and explained the same file with it."""
    frozen = FROZEN.with_name("frozen_readings")
    client = serve(frozen, start_app, tmp_path)
    for name, answer in json.loads((frozen / "answers.json").read_text()).items():
        path = frozen / "files" / name
        response = client.post(
            f"/models/{path.stem}/explain", files={"file": (name, path.read_bytes())}
        )
        assert_answers(response, answer, name)
