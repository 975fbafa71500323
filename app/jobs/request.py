"""A job on disk: the table as it was uploaded, and its options beside it."""

from pathlib import Path

from app.errors import Problem
from app.readers import load
from gbdt_core.limits import Limits
from gbdt_core.table import Table
from gbdt_core.train import TrainOptions

_OPTIONS = "train-options.json"


def write_options(folder: Path, options: TrainOptions) -> None:
    """Only the booster's options: a subclass's own say nothing about the learning."""
    text = options.model_dump_json(include=set(TrainOptions.model_fields), exclude_unset=True)
    (folder / _OPTIONS).write_bytes(text.encode())


def read_job(folder: Path, limits: Limits) -> tuple[Table, TrainOptions, Table | None]:
    if not (folder / _OPTIONS).exists():
        detail = "The table of this training is gone from the data folder. Post it again."
        raise Problem(409, "table_lost", detail)
    options = TrainOptions.model_validate_json((folder / _OPTIONS).read_bytes())
    table, validation = load(folder, options, limits)
    return table, options, validation
