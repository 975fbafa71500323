"""Every route, setting, command and name in the manual exists."""

import argparse
import inspect
import re
from dataclasses import fields
from functools import cache
from pathlib import Path

import pytest

import gbdt_client
import gbdt_core
from app.cli.arguments import grammar
from app.main import create_api
from app.settings import Settings
from gbdt_core import compat
from gbdt_core.limits import Limits

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CLIENT_SETTINGS = {"GBDT_URL", "GBDT_API_KEY"}
SETTING = re.compile(r"\bGBDT_[A-Z_]*[A-Z]\b")
# Other programs' names, and the columns of the manual's examples.
NAMES_OF_OTHERS = {"check_estimator", "pg_dump", "birth_date", "order_date", "order_no"}


def without_parameters(path):
    return re.sub(r"\{\w*\}", "{}", path)


@cache
def routes():
    paths = create_api().openapi()["paths"]
    return {(method.upper(), without_parameters(path)) for path in paths for method in paths[path]}


@cache
def options():
    """The query parameters of all routes, to which a command passes its further flags."""
    paths = create_api().openapi()["paths"].values()
    operations = [operation for path in paths for operation in path.values()]
    return {each["name"] for operation in operations for each in operation.get("parameters", ())}


def missing_routes(text):
    """The manual may give only the end of a path, as in `POST /predict`."""
    for method, path in re.findall(r"\b(GET|POST|PUT|PATCH|DELETE) (/[\w/{}-]*)", text):
        end = without_parameters(path)
        if not any(method == known and whole.endswith(end) for known, whole in routes()):
            yield f"{method} {path}"


def missing_settings(text):
    names = {*Settings.model_fields, *(field.name for field in fields(Limits))}
    known = CLIENT_SETTINGS | {f"GBDT_{name.upper()}" for name in names}
    return sorted(set(SETTING.findall(text)) - known - settings_of_compose_and_tests())


@cache
def settings_of_compose_and_tests():
    tests = [file for file in (ROOT / "tests").rglob("*.py") if file != Path(__file__)]
    of_tests = re.findall(r"GBDT_TEST_[A-Z_]+", " ".join(file.read_text() for file in tests))
    of_compose = re.findall(r"\$\{(GBDT_[A-Z_]+)", (ROOT / "docker-compose.yml").read_text())
    return {*of_tests, *of_compose}


def missing_commands(text):
    [commands] = [
        a.choices for a in grammar()._actions if isinstance(a, argparse._SubParsersAction)
    ]
    for command, rest in re.findall(r"(?:^|`)gbdt ([a-z]+)([^`|\n]*)", text, re.MULTILINE):
        if command not in commands:
            yield f"gbdt {command}"
            continue
        for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest):
            is_option = commands[command].passes_on and flag[2:].replace("-", "_") in options()
            if not is_option and flag not in commands[command]._option_string_actions:
                yield f"gbdt {command} {flag}"


@cache
def words_of_the_source():
    folders = ["app", "benchmarks", "gbdt_client", "gbdt_core"]
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    files += (ROOT / "tests").rglob("conftest.py")  # the architecture page names fixtures
    text = " ".join(f"{file.stem} {file.parent.name} {file.read_text()}" for file in files)
    words = set(re.findall(r"\w+", text))
    return words | {f"{word}_total" for word in words}  # Prometheus adds that to a counter's name


def missing_names(text):
    """Options, fields, attributes and the codes of errors are all words with an underscore."""
    names = set(re.findall(r"`([a-z]+_[a-z_]*)[`=(]", text))
    return sorted(names - words_of_the_source() - NAMES_OF_OTHERS)


def missing_methods(text):
    """Check each call such as `predict(X, coverage=0.9)` against the public classes' methods."""
    packages = (gbdt_core, gbdt_client, compat)
    public = [getattr(package, name) for package in packages for name in package.__all__]
    for name, arguments in re.findall(r"`([a-z_]+)\(([^`]*)\)`", text):
        members = [getattr(owner, name, None) for owner in public]
        methods = [each for each in members if inspect.isfunction(each) or inspect.ismethod(each)]
        keywords = dict.fromkeys(re.findall(r"(\w+)=", arguments))
        if not any(takes(method, keywords) for method in methods):
            yield f"{name}({arguments})"


def takes(method, keywords):
    try:
        inspect.signature(method).bind_partial(**keywords)
    except TypeError:
        return False
    return True


def missing(text, with_methods):
    checks = [missing_routes, missing_settings, missing_commands, missing_names]
    if with_methods:
        checks.append(missing_methods)
    return [name for check in checks for name in check(text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_all_that_a_page_names_exists(page):
    assert missing(page.read_text(), with_methods=page.stem == "python") == []


@pytest.mark.parametrize(
    "name",
    [
        "PUT /models/{id}/predict",
        "GBDT_MAX_APPLES",
        "gbdt prune",
        "gbdt train --prune",
        "max_apples",
        "predict_interval(X, level=0.9)",
    ],
)
def test_a_name_that_does_not_exist_is_noticed(name):
    assert missing(f"Use `{name}`.", with_methods=True) == [name]
