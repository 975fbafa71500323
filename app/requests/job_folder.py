"""A training request's folder, by which its tables and options reach another process.

The server calls `save_job` and `save_options` to fill it, and a trainer process calls `read_job`.
"""

import asyncio
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from app.errors import Problem
from app.readers.formats import TableFile, check_cell_lengths
from app.readers.json import document_table, parse_document, split_document, validation_table
from app.readers.options import FileOptions
from app.requests.options import OptionsT, parse_options
from app.requests.saving import TABLE, VALIDATION, save_body
from app.requests.training import JobOptions
from gbdt_core.data import Schema, Table
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

T = TypeVar("T")

_MANIFEST = "upload.json"
_OPTIONS = "train-options.json"
_IN_SERVER_BYTES = 2**22  # a training's JSON up to this size is parsed in the serving process


class _Manifest(BaseModel):
    """How to read the tables in a job's folder: the format of each file, and their options."""

    formats: dict[str, str]
    options: FileOptions


async def save_job(
    request: Request,
    model: type[OptionsT],
    folder: Path,
    limits: Limits,
    parent: Schema | None = None,
) -> OptionsT:
    """Save a training request's tables in `folder`, and return its options as a `model`.

    `parent` is the schema of a model that is being retrained, whose file may have had no header.
    """
    with ExitStack() as files:
        body = await save_body(
            request, lambda name: files.enter_context((folder / name).open("w+b")), limits
        )
    text = body.options
    json_options: dict[str, Any] = {}
    if body.no_table and "source" not in text.unvalidated():
        raise body.no_table
    if body.formats.get(TABLE) == "json":
        arguments = folder / TABLE, text.encoding(), VALIDATION in body.formats, limits
        if (folder / TABLE).stat().st_size <= _IN_SERVER_BYTES:
            json_options = await run_in_threadpool(_options_in, *arguments)
        else:
            json_options = await _in_another_process(_options_in, *arguments)
    options, file_options = parse_options(model, text, json_options, limits)
    if parent and parent.layout == "headerless" and file_options.header is None:
        names = file_options.feature_names or list(parent.file_columns)
        file_options = file_options.model_copy(update={"header": False, "feature_names": names})
    manifest = _Manifest(formats=dict(sorted(body.formats.items())), options=file_options)
    (folder / _MANIFEST).write_bytes(manifest.model_dump_json().encode())
    return options


def save_options(options: JobOptions, folder: Path) -> None:
    """Complete a job's folder. The options that a subclass adds are not saved."""
    saved = options.model_dump_json(include=set(JobOptions.model_fields), exclude_unset=True)
    (folder / _OPTIONS).write_bytes(saved.encode())


def read_job(folder: Path, limits: Limits) -> tuple[Table, JobOptions, Table | None]:
    """Return the training table, the options and any validation table that `save_job` saved.

    Where the options name a `source` instead, the training table has no rows.
    """
    if not (folder / _OPTIONS).exists():
        detail = "The table of this training is gone from the data folder. Post it again."
        raise Problem(409, "table_lost", detail)
    options = JobOptions.model_validate_json((folder / _OPTIONS).read_bytes())
    manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
    file_options, inline = manifest.options, None
    tables = {TABLE: Table([], 0)}
    for name, format in manifest.formats.items():
        if format == "json":
            document = parse_document((folder / name).read_bytes(), file_options.encoding, limits)
            parts, others = split_document(document)
            inline = others.get(VALIDATION) if name == TABLE else None
            if parts or name != TABLE or not options.source:
                table = document_table(parts, options.target, limits, file_options.feature_names)
                tables[name] = _checked(table, file_options, limits)
        else:
            with (folder / name).open("rb") as opened:
                file = TableFile(opened, format, file_options, limits)
                tables[name] = file.for_training(options if name == TABLE else None)
    if inline is not None:
        table = validation_table(inline, tables[TABLE], limits)
        tables[VALIDATION] = _checked(table, file_options, limits)
    return tables[TABLE], options, tables.get(VALIDATION)


def _checked(table: Table, file_options: FileOptions, limits: Limits) -> Table:
    check_cell_lengths(table, limits)
    return file_options.apply(table)


def _options_in(
    path: Path, encoding: str | None, has_validation: bool, limits: Limits
) -> dict[str, Any]:
    """Return the keys of a JSON file other than its tables."""
    _, others = split_document(parse_document(path.read_bytes(), encoding, limits))
    if others.pop(VALIDATION, None) is not None and has_validation:
        message = "validation is given twice, in the JSON and as a file. Give it once."
        raise GBDTError("conflicting_option", message)
    return others


async def _in_another_process(work: Callable[..., T], *arguments: Any) -> T:
    """Call `work` in a new process, which returns all its memory when it ends.

    The JSON parser holds the interpreter's lock, so in a thread it would stall predictions.
    """
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return await asyncio.wrap_future(await run_in_threadpool(pool.submit, work, *arguments))
    except BrokenProcessPool:
        raise MemoryError from None
    finally:
        pool.shutdown(wait=False)
