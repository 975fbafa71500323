import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl

ROOT = Path(__file__).parents[2]


def test_the_examples_in_the_manual_run(server, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GBDT_URL", server.url)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    page = (ROOT / "docs/python.md").read_text().replace("penguins $MODEL", "manual $MODEL")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.replace('"penguins"', '"manual"'), re.S)
    for language, code in blocks:
        if language == "sh":
            subprocess.run(["sh", "-e", "-c", code], check=True, capture_output=True)
        else:
            exec(code, {})
    assert "['Chinstrap']" in capsys.readouterr().out
    for scored in (pl.read_csv("scored.csv"), pl.read_parquet("scored.parquet")):
        assert (scored["prediction"] == scored["species"]).mean() > 0.95
