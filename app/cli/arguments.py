"""The command line's grammar."""

import argparse
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from app.cli import commands
from gbdt_client.client import DEFAULT_URL

_MODEL = "a model's id, or an alias"
_TABLE = "CSV, TSV, JSON, JSON Lines, Parquet, xlsx or LibSVM"


class Command(argparse.ArgumentParser):
    """A parser that, with `passes_on`, takes each unknown flag as an option for the service."""

    passes_on = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Declare each unknown flag as an option to pass on, and then parse as usual."""
        flags = {word.partition("=")[0] for word in args if word.startswith("--") and word != "--"}
        for flag in flags - self._option_string_actions.keys() if self.passes_on else ():
            name, dot, column = flag[2:].partition(".")
            dest = f"option {name.replace('-', '_')}{dot}{column}"
            self.add_argument(
                flag, dest=dest, action="append", nargs="?", const="true", help=argparse.SUPPRESS
            )
        return super().parse_known_args(args, namespace)


def parse(words: Sequence[str]) -> dict[str, Any]:
    """Return the command's function as `run`, with its arguments. Unknown flags are `options`."""
    given = vars(grammar().parse_args(words))
    passed_on = [key for key in given if key.startswith("option ")]
    if passed_on:
        given["options"] = {key.removeprefix("option "): given.pop(key) for key in passed_on}
    return given


def grammar() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = Command(prog="gbdt", description="Gradient-boosted trees as a web service.")
    parser.add_argument("--version", action="version", version=version("gbdt-service"))
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: Callable[..., None], examples: str = "") -> Command:
        command = choices.add_parser(
            name,
            help=run.__doc__,
            description=run.__doc__,
            epilog=examples and f"Any other option of the route is a flag too: {examples}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        command.passes_on = bool(examples)
        command.set_defaults(run=run)
        if run is not commands.serve:
            command.add_argument(
                "--url", help=f"default GBDT_URL or {DEFAULT_URL}; a key is read from GBDT_API_KEY"
            )
        return command

    serve = add("serve", commands.serve)
    serve.add_argument("--host", help="default 127.0.0.1")
    serve.add_argument("--port", type=int, help="default 8000")
    serve.add_argument("--data-dir", help="where models are kept; default ./gbdt-data")
    serve.add_argument("--workers", type=int, help="serving processes; default 1")
    serve.epilog = "Every setting is also an environment variable, such as GBDT_PORT."

    add("inspect", commands.inspect, "--target price").add_argument("file", help=_TABLE)

    train = add("train", commands.train, "--ignore id --max-depth 3 --monotone area:1")
    train.add_argument("--target", help="the column to predict")
    retrain = add("retrain", commands.retrain, "--search false --name march")
    retrain.add_argument("model", help=_MODEL)
    for each in (train, retrain):
        each.add_argument("file", nargs="?", help=_TABLE)
        each.add_argument("--validation", metavar="FILE", help="a second table to measure on")
        each.add_argument(
            "--wait", action=argparse.BooleanOptionalAction, help="until it is trained; the default"
        )
    add("trace", commands.trace, "--target y --n-estimators 6").add_argument("file", help=_TABLE)

    predict = add("predict", commands.predict, "--keep id --interval 0.9")
    forecast = add("forecast", commands.forecast, "--horizon 3 --interval 0.9 --quantiles 0.1,0.9")
    explain = add("explain", commands.explain, "--keep id --top 3")
    for each in (
        predict,
        forecast,
        explain,
        add("evaluate", commands.evaluate, "--against OTHER_MODEL --by region"),
        add("drift", commands.drift, "--delimiter tab"),
        add("outcomes", commands.outcomes, "--row-id id"),
    ):
        each.add_argument("model", help=_MODEL)
        each.add_argument("file", help=_TABLE, nargs="?" if each in (forecast, explain) else None)
    for each in (predict, forecast, explain):
        each.add_argument("-o", "--output", help="a .csv, .jsonl or .parquet file; default stdout")

    models = add("models", commands.models)
    models.add_argument("--name", help="only those with this name")
    models.add_argument("--tag", help="only those with this tag")

    models.add_argument("-q", "--search", dest="q", help="words in their name, tags or target")
    models.add_argument("--task", help="only those for this task")

    monitor = add("monitor", commands.monitor)
    monitor.add_argument("model", help=_MODEL)
    monitor.add_argument("--period", choices=("day", "week", "month"), help="default day")
    monitor.add_argument("--since", metavar="DAY", help="such as 2025-03-01")
    monitor.add_argument("--until", metavar="DAY", help="the last day, which is included")

    report = add("report", commands.report, "--by region --by age --notes TEXT")
    report.add_argument("model", help=_MODEL)
    report.add_argument("output", help="the HTML file to write")
    report.add_argument("--data", metavar="FILE", help="a labelled table to measure the model on")

    copy = add("copy", commands.copy, "--delimiter tab")
    copy.add_argument("--threshold", type=float, help="above it, the answer is positive")
    for each in (copy, add("update", commands.update)):
        each.add_argument("model", help=_MODEL)
        each.add_argument("--name")
        each.add_argument("--tags", action="append", help="once for each tag")
    copy.add_argument("file", nargs="?", help="a table of typical rows, for the copy's profile")

    add("show", commands.show).add_argument("model", help=_MODEL)
    delete = add("delete", commands.delete)
    delete.add_argument("model", help="a model's id")
    delete.add_argument("--force", action="store_true", help="even if a rollback needs it")

    alias = add("alias", commands.alias)
    alias.add_argument("name")
    alias.add_argument("model", help=_MODEL)
    alias.add_argument("--force", action="store_true", help="even if that may break its callers")

    rollback = add("rollback", commands.rollback)
    rollback.add_argument("name", help="an alias")
    rollback.add_argument(
        "--from", dest="from_", metavar="ID", help="refuse unless this model is the live one"
    )
    rollback.add_argument("--force", action="store_true", help="even if that may break its callers")

    export = add("export", commands.export_model, "--dialect postgresql --table sales")
    export.add_argument("model", help=_MODEL)
    export.add_argument(
        "output", help="the file to write; .onnx, .sql and .lightgbm give those formats, else JSON"
    )

    import_ = add("import", commands.import_model, "--name old --target price")
    import_.add_argument("file")
    import_.add_argument("--format", choices=("json", "lightgbm", "xgboost"), help="default json")
    return parser
