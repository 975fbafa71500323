import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.app.releases import FROZEN


@pytest.mark.parametrize("release", sorted(folder.name for folder in FROZEN.iterdir()))
def test_an_earlier_releases_data_folder_predicts_the_same(release, start_server, tmp_path):
    shutil.copytree(FROZEN / release / "models", tmp_path / "models")
    with closing(sqlite3.connect(tmp_path / "gbdt.sqlite3")) as database:
        database.executescript((FROZEN / release / "database.sql").read_text())
    client = start_server(data_dir=tmp_path, trainers=0).client
    for alias, case in json.loads((FROZEN / release / "answers.json").read_text()).items():
        answer = client.post(f"/models/{alias}/predict", json=case["request"]).json()
        for key, expected in case["answer"].items():
            if np.array(expected).dtype.kind == "f":  # exp may differ in its last bit between CPUs
                np.testing.assert_allclose(answer[key], expected, rtol=1e-12)
            else:
                assert answer[key] == expected
