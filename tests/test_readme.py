"""The README's example, run by a shell against a real server."""

import json
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def parse(answer):
    """Ids differ from run to run, and the last digits from CPU to CPU."""
    return json.loads(answer, parse_float=lambda text: round(float(text), 6)) | {"model_id": ""}


def test_the_example_prints_what_the_readme_shows(server):
    [session] = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    commands, shown = re.split(r"^(?=\{)", session, maxsplit=1, flags=re.MULTILINE)
    script = re.sub(r"^\$ ", "", commands, flags=re.MULTILINE).replace("localhost:8000", server.url)
    result = subprocess.run(["sh", "-ec", script], cwd=ROOT, capture_output=True, check=True)
    assert parse(result.stdout) == parse(shown)
