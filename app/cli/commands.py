"""What each command does. Results go to stdout, and remarks to stderr.

A command's docstring is its line in `gbdt --help`.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal

import orjson

from gbdt_client import Client, ModelInfo
from gbdt_core.errors import Notice, summarise

Options = Mapping[str, Any]
_NONE: Options = MappingProxyType({})
_METRICS = (
    *("rmse", "mae", "r2", "log_loss", "accuracy", "auc", "ndcg_at_10", "concordance"),
    *("mase", "wape", "pinball", "coverage"),
)


def serve(**flags: Any) -> None:
    """start the service"""
    # Imported here, so that the other commands start without the compiler and the web framework.
    from pydantic import ValidationError

    from app.settings import Settings

    try:
        settings = Settings(**flags)
    except ValidationError as error:
        for fault in error.errors():
            names = [f"GBDT_{str(part).upper()}" for part in fault["loc"][:1]]
            _remark(": ".join(["gbdt", *names, fault["msg"]]))
        sys.exit(2)
    from app.cli.serve import serve

    serve(settings)


def inspect(client: Client, file: str, options: Options = _NONE) -> None:
    """show how training would read each column of a table"""
    found = client.inspect(file, params=options)
    keys = "name", "type", "role", "n_missing", "n_distinct"
    rows = []
    for column in found["columns"]:
        samples = ", ".join(map(str, column["samples"]))
        rows.append([*map(column.get, keys), samples[:50]])
    _print_table(["COLUMN", "TYPE", "ROLE", "MISSING", "DISTINCT", "FIRST VALUES"], rows)
    for role, meaning in (("time", "time"), ("group", "entities")):
        if found[role] is not None:
            _remark(f'The column of {meaning} is "{found[role]}". To name another, use --{role}.')
    if found["forecast"]:
        _describe_series(found["forecast"])
    errors = [found["error"], *(column["error"] for column in found["columns"])]
    for error in filter(None, errors):
        _remark(f"Error: {error['message']}")
    _warn(found["warnings"])


def train(client: Client, file: str | None = None, options: Options = _NONE, **given: Any) -> None:
    """train a model on a table, and print its id"""
    _announce(client.train(file, params=options, **given))


def predict(
    client: Client, model: str, file: str, output: str | None = None, options: Options = _NONE
) -> None:
    """score a table"""
    client.score_to_file(model, file, output or sys.stdout.buffer, params=options)


def forecast(
    client: Client,
    model: str,
    file: str | None = None,
    output: str | None = None,
    options: Options = _NONE,
) -> None:
    """continue the series of a forecast model"""
    client.score_to_file(model, file, output or sys.stdout.buffer, forecast=True, params=options)


def explain(
    client: Client,
    model: str,
    file: str | None = None,
    output: str | None = None,
    options: Options = _NONE,
) -> None:
    """score a table, with each column's effect"""
    client.score_to_file(model, file, output or sys.stdout.buffer, explain=True, params=options)


def evaluate(client: Client, model: str, file: str, options: Options = _NONE) -> None:
    """measure a model on a labelled table"""
    _print_json(client.evaluate(model, file, params=options))


def retrain(
    client: Client, model: str, file: str | None = None, options: Options = _NONE, **given: Any
) -> None:
    """train a new model with another's options, and print its id"""
    _announce(client.retrain(model, file, params=options, **given))


def copy(
    client: Client, model: str, file: str | None = None, options: Options = _NONE, **given: Any
) -> None:
    """copy a model with another threshold or a table's profile, and print the new id"""
    _announce(client.copy(model, file, params=options, **given))


def update(client: Client, model: str, **changes: Any) -> None:
    """change a model's name or tags"""
    client.update(model, **changes)


def drift(client: Client, model: str, file: str, options: Options = _NONE) -> None:
    """compare a table with a model's training data"""
    _print_json(client.drift(model, file, params=options))


def monitor(client: Client, model: str, **given: str) -> None:
    """show the drift and the live metrics of what a model has served"""
    _print_json(client.monitor(model, **given))


def outcomes(client: Client, model: str, file: str, options: Options = _NONE) -> None:
    """send the true targets of rows that were predicted with --row-id"""
    _print_json(client.outcomes(model, file, params=options))


def report(
    client: Client, model: str, output: str, data: str | None = None, options: Options = _NONE
) -> None:
    """write a model's report as one HTML file"""
    client.report(model, output, data, params=options)


def trace(client: Client, file: str, options: Options = _NONE) -> None:
    """print every round of a small fit, which is not stored"""
    _print_json(client.trace(file, params=options))


def models(client: Client, **filters: str) -> None:
    """list the models, newest first"""
    aliases = defaultdict(list)
    for each in client.aliases():
        aliases[each["model_id"]].append(each["alias"])
    rows = []
    for model in client.models(**filters):
        created = model["created_at"][:19]  # to the second
        facts = model["status"], model["task"], model["target"], model["name"]
        rows.append([model["id"], created, *facts, ",".join(aliases[model["id"]])])
    _print_table(["ID", "CREATED", "STATUS", "TASK", "TARGET", "NAME", "ALIASES"], rows)


def show(client: Client, model: str) -> None:
    """print all that is known about a model"""
    found = client.get(model)
    _print_json(found)
    _describe_uses(found)


def delete(client: Client, model: str, force: bool = False) -> None:
    """delete a model, or stop its training"""
    client.delete(model, force=force)


def alias(client: Client, name: str, model: str, force: bool = False) -> None:
    """point a lasting name at a model"""
    client.set_alias(name, model, force=force)


def rollback(client: Client, name: str, from_: str | None = None, force: bool = False) -> None:
    """move an alias back to the model before, and print that one's id"""
    print(client.roll_back_alias(name, from_=from_, force=force)["model_id"])


def export_model(client: Client, model: str, output: str, options: Options = _NONE) -> None:
    """write a model to a file"""
    given: dict[str, Any] = {
        name: values[-1] if name == "format" else values for name, values in options.items()
    }
    client.export_model(model, output, **given)


def import_model(
    client: Client,
    file: str,
    format: Literal["json", "lightgbm", "xgboost"] = "json",
    options: Options = _NONE,
) -> None:
    """bring in a model of ours, LightGBM's or XGBoost's, and print its id"""
    _announce(client.import_model(file, format, params=options))


def printable(text: object) -> str:
    """Escape control characters, which a column's name may hold and a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _print_json(value: object) -> None:
    """Print indented JSON in ASCII, which every terminal shows and none obeys."""
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    print(re.sub(r"[^\n -~]", _escaped, text))


def _escaped(match: re.Match[str]) -> str:
    return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def _print_table(header: list[str], rows: list[list[Any]]) -> None:
    lines = [header]
    for row in rows:
        lines.append(["-" if cell in (None, "") else printable(cell) for cell in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _announce(model: ModelInfo) -> None:
    if model["status"] == "ready":
        n_columns = len(model["features"] or ())
        _remark(
            f'Ready: a {model["task"]} model of "{model["target"]}", '
            f"with {model['n_trees']} trees on {n_columns} columns."
        )
    if metrics := model["metrics"]:
        for rows, figures in (("train", metrics["train"]), ("validation", metrics["validation"])):
            if figures:
                _remark(f"  {rows:<10}  {_main_metrics(figures)}")
        positive = (metrics["train"] or {}).get("positive_class")
        if positive is not None:
            _remark(f'  The positive class is "{positive}".')
    _describe_uses(model)
    if model["forecast"]:
        _describe_series(model["forecast"])
    _warn(model["warnings"])
    print(model["id"])


def _describe_uses(model: ModelInfo) -> None:
    """Say how good a model with a time or entities is for each use, and in each fold."""
    for sentence in model["summary"]:
        _remark(sentence)
    validation = model["metrics"] and model["metrics"]["validation"]
    if not model["summary"] or not validation:
        return
    _remark(f"Validation: {validation['method']}.")
    for number, fold in enumerate(validation.get("by_fold", []), start=1):
        period = f" from {fold['start']} to {fold['end']}" if "start" in fold else ""
        _remark(f"  fold {number}  {fold['n_rows']} rows{period}  {_main_metrics(fold)}")


def _describe_series(forecast: Mapping[str, Any]) -> None:
    """Say how many series a forecast has, and when each of its other columns is known."""
    _remark(f"Series: {forecast['n_series']:,}.")
    labels = {"known_ahead": "Known ahead", "past_only": "Past only", "fixed": "Fixed for a series"}
    for key, label in labels.items():
        if names := forecast.get(key):
            _remark(f"{label}: {', '.join(names)}.")
    if forecast.get("past_only"):
        _remark("If you will know a column's future values, name it with --known-ahead.")


def _main_metrics(figures: Mapping[str, Any]) -> str:
    known = [name for name in _METRICS if figures.get(name) is not None]
    return "  ".join(f"{name} {figures[name]:.4g}" for name in known)


def _warn(warnings: Iterable[Any]) -> None:
    for message in summarise(Notice(**warning) for warning in warnings):
        _remark(f"Warning: {message}")


def _remark(text: str) -> None:
    print(printable(text), file=sys.stderr)
