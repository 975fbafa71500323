"""A job on disk: the table as it was uploaded, and its options beside it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from app.errors import Problem
from app.readers import load
from gbdt_core.data import Table
from gbdt_core.limits import Limits
from gbdt_core.training import TrainOptions

_OPTIONS = "train-options.json"

SourcePath = Annotated[str, StringConstraints(min_length=1, max_length=1024)]


class JobOptions(TrainOptions):
    engine: Literal["local", "dask"] | None = Field(
        None,
        description="Where to train. If left out: `dask` with a source, else `local`.",
    )
    source: SourcePath | None = Field(
        None,
        description="Parquet files under the operator's root, in place of an upload.",
    )
    validation_source: SourcePath | None = Field(
        None, description="The same for the validation table."
    )


def write_options(folder: Path, options: JobOptions) -> None:
    """A subclass's own options say nothing about the training."""
    text = options.model_dump_json(include=set(JobOptions.model_fields), exclude_unset=True)
    (folder / _OPTIONS).write_bytes(text.encode())


def read_job(folder: Path, limits: Limits) -> tuple[Table, JobOptions, Table | None]:
    if not (folder / _OPTIONS).exists():
        detail = "The table of this training is gone from the data folder. Post it again."
        raise Problem(409, "table_lost", detail)
    options = JobOptions.model_validate_json((folder / _OPTIONS).read_bytes())
    table, validation = load(folder, options, limits)
    return table, options, validation
