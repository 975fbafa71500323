"""The tutorial's commands, run by a shell against a real server, and what it says of them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

PAGE = (Path(__file__).parent.parent / "docs/guides/tutorial.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def test_the_tutorial_runs_and_is_true(server_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    one_answer_a_line = 'curl() { command curl --fail-with-body "$@" && echo; }\n'
    script = one_answer_a_line + blocks("sh").replace("localhost:8000", server_process.url)
    printed = subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, check=True).stdout
    inspected, model, judged, ranked, along, explained, _, priced = (
        json.loads(line) for line in printed.splitlines() if line
    )

    types = {column["name"]: column["type"] for column in inspected["columns"]}
    assert (types["id"], types["heating"]) == ("number", "category")
    figures = model["metrics"]["validation"]
    said = [1000 * int(thousands) for thousands in re.findall(r"\$(\d+),000", PAGE)]
    assert [figures["rmse"], figures["baseline"]["rmse"]] == pytest.approx(said, rel=0.04)
    assert judged["against"]["interval"][1] < 0
    assert {each["feature"] for each in ranked["importance"][:2]} == {"livingArea", "landValue"}
    assert along["predictions"][0] < along["predictions"][-1]
    total = explained["expected_value"] + sum(explained["values"][0])
    assert [total] == pytest.approx(explained["predictions"])
    assert {warning["code"] for warning in priced["warnings"]} == {"unexpected_missing"}

    scored = pd.read_csv("scored.csv")
    assert list(scored) == ["id", "price", "prediction", "low", "high", "warnings"]
    assert 0.85 < scored["price"].between(scored["low"], scored["high"]).mean() < 0.95
    exec(blocks("python"), names := {})
    assert names["prices"] == pytest.approx(scored["prediction"])
