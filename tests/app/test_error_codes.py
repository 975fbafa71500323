"""The manual's error codes are those that the source raises."""

import ast
import re
import runpy
from pathlib import Path

from app.error_codes import CODES_BY_STATUS

ROOT = Path(__file__).parents[2]
LISTED = {code for causes in CODES_BY_STATUS.values() for code in causes}


def texts_in(node):
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {text for text in constants if re.fullmatch("[a-z]+(_[a-z]+)*", str(text))}


def codes_in(source):
    """A code is the first text given to an error, or is assigned to `code`, or names a role."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "code":
            yield from (text for text in texts_in(node.value) if "_" in str(text))
        if not isinstance(node, ast.Call):
            continue
        name = ast.unparse(node.func).split(".")[-1]
        texts = [each.value for each in node.args[:2] if isinstance(each, ast.Constant)]
        texts = [text for text in texts if isinstance(text, str) and re.fullmatch("[a-z_]+", text)]
        if texts and re.search("[Ee]rror$|^Problem$", name):
            yield texts[0]
        if texts and name in ("check_complete", "parse_complete"):
            yield f"invalid_{texts[0]}"


def test_every_code_that_is_raised_is_listed_and_no_other():
    paths = [path for package in ("app", "gbdt_core") for path in (ROOT / package).rglob("*.py")]
    assert {code for path in paths for code in codes_in(path.read_text())} == LISTED


def test_the_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/write_errors.py"))
    assert script["PAGE"].read_text() == script["page"](), "Run scripts/write_errors.py."
