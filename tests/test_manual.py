"""The manual's examples, run by a shell and by Python against a real server, and its links."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# The tutorial has a test of its own, which also checks what its prose says.
WITH_EXAMPLES = [
    page
    for page in PAGES
    if re.search(r"^```(sh|python)$", page.read_text(), re.MULTILINE) and page.stem != "tutorial"
]
# A refusal fails the script even inside a pipe, and each answer gets a line of its own.
PRELUDE = 'set -eo pipefail\ncurl() { command curl --fail-with-body "$@" && echo; }\n'
END_OF_BLOCK = "--- end of block ---"


def name(page):
    return str(page.relative_to(ROOT))


def is_part_of(shown, answer):
    """The manual leaves fields out, and rounds numbers, which also differ a little by CPU."""
    if isinstance(shown, dict):
        return isinstance(answer, dict) and all(
            key in answer and is_part_of(value, answer[key]) for key, value in shown.items()
        )
    if isinstance(shown, list):
        return len(shown) == len(answer or ()) and all(map(is_part_of, shown, answer or ()))
    return answer == (pytest.approx(shown, rel=0.05) if isinstance(shown, float) else shown)


def run(command, script, folder, url):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"GBDT_URL": url, "PATH": path}
    # The small edition of MLflow has no database, so its runs go into the test's folder.
    environment |= {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    environment["MLFLOW_TRACKING_URI"] = (folder / "mlruns").as_uri()
    script = script.replace("localhost:8000", url.removeprefix("http://"))
    result = subprocess.run(
        [command, "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name)
def test_a_pages_examples_run_and_answer_as_it_shows(page, server_process, tmp_path, request):
    server = server_process
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = page.read_text()
    if page.stem == "cluster":
        address = request.getfixturevalue("cluster").resize(1).address
        settings = {"dask_scheduler": address, "source_root": tmp_path / "tables"}
        server = request.getfixturevalue("start_server")(**settings)
        text = text.replace("tcp://127.0.0.1:8786", address)
        text = text.replace('read_parquet("tables/', f'read_parquet("{tmp_path}/tables/')
    blocks = BLOCK.findall(text)

    shell = [at for at, (language, _) in enumerate(blocks) if language == "sh"]
    script = PRELUDE + "".join(f"{blocks[at][1]}echo {END_OF_BLOCK}\n" for at in shell)
    outputs = run("bash", script, tmp_path, server.url).split(END_OF_BLOCK)
    for at, printed in zip(shell, outputs, strict=False):
        language, shown = [*blocks, ("", "")][at + 1]
        if language == "json":
            answers = map(json.loads, filter(None, printed.splitlines()))
            assert any(is_part_of(json.loads(shown), each) for each in answers), printed
        elif language == "text" and f"{blocks[at][1]}```\n\n```text" in text:
            assert shown in printed

    program = "\n".join(code for language, code in blocks if language == "python")
    run("python", program, tmp_path, server.url)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_pages_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_maps_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in PAGES[1:] if f"({name(page)})" not in readme] == []


def test_the_architecture_page_names_only_files_that_exist():
    page = (ROOT / "docs/reference/architecture.md").read_text()
    folders = [ROOT, ROOT / "gbdt_core", ROOT / "gbdt_core/model"]
    paths = re.findall(r"`([\w/]+/(?:\w+\.\w+)?)`", page)
    lost = [path for path in paths if not any((folder / path).exists() for folder in folders)]
    assert len(paths) > 40
    assert lost == ["vendor/"]  # which lies in the web page's folder
