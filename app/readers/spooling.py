"""A training request: put in a folder by the server, and read from there by a trainer."""

import asyncio
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from app.readers.body import TABLE, VALIDATION, save_body
from app.readers.documents import document_table, parse_document, split_document, validation_table
from app.readers.file_options import FileOptions
from app.readers.files import SpooledFile, check_cell_lengths
from app.readers.formats import Format
from app.readers.options import OptionsT, encoding_of, gather, text_options
from gbdt_core.data import Table, TableOptions
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits

T = TypeVar("T")

_IN_SERVER_BYTES = 2**22
_MANIFEST = "upload.json"


class _Manifest(BaseModel):
    formats: dict[str, Format]
    options: FileOptions


async def spool(request: Request, model: type[OptionsT], folder: Path, limits: Limits) -> OptionsT:
    """Put a training request's tables in `folder` for `load`, and give its options."""
    body = await save_body(request.headers, request.stream(), folder, limits)
    query, others = request.scope["query_string"], dict[str, Any]()
    if body.no_table and "source" not in text_options(query, body):
        raise body.no_table
    if body.formats.get(TABLE) == "json":
        arguments = folder / TABLE, encoding_of(query, body), VALIDATION in body.formats, limits
        if (folder / TABLE).stat().st_size <= _IN_SERVER_BYTES:
            others = await run_in_threadpool(_options_in, *arguments)
        else:
            others = await _in_another_process(_options_in, *arguments)
    options, saved = gather(model, query, body, others)
    manifest = _Manifest(formats=dict(sorted(body.formats.items())), options=saved)
    (folder / _MANIFEST).write_bytes(manifest.model_dump_json().encode())
    return options


def load(folder: Path, options: TableOptions, limits: Limits) -> tuple[Table, Table | None]:
    """The training table that `spool` left, and the validation table if there is one.

    Where the options name a `source` instead, the training table has no rows.
    """
    manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
    saved, inline = manifest.options, None
    tables = {TABLE: Table([], 0)}
    for name, kind in manifest.formats.items():
        if kind == "json":
            document = parse_document((folder / name).read_bytes(), saved.encoding, limits)
            parts, others = split_document(document)
            inline = others.get(VALIDATION) if name == TABLE else None
            if parts or name != TABLE or not getattr(options, "source", None):
                table = document_table(parts, options.target, limits)
                tables[name] = _checked(table, saved, limits)
        else:
            spooled = SpooledFile(folder / name, kind, saved, limits)
            tables[name] = spooled.for_training(options if name == TABLE else None)
    if inline is not None:
        tables[VALIDATION] = _checked(
            validation_table(inline, tables[TABLE], limits), saved, limits
        )
    return tables[TABLE], tables.get(VALIDATION)


def _checked(table: Table, saved: FileOptions, limits: Limits) -> Table:
    check_cell_lengths(table, limits)
    table.notation.given = saved.notation
    return table


def _options_in(
    path: Path, encoding: str | None, has_validation: bool, limits: Limits
) -> dict[str, Any]:
    _, others = split_document(parse_document(path.read_bytes(), encoding, limits))
    if others.pop(VALIDATION, None) is not None and has_validation:
        message = "validation is given twice, in the JSON and as a file. Give it once."
        raise GBDTError("conflicting_option", message)
    return others


async def _in_another_process(work: Callable[..., T], *arguments: Any) -> T:
    """The JSON parser holds the interpreter's lock, so in a thread it would stall predictions."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return await asyncio.wrap_future(await run_in_threadpool(pool.submit, work, *arguments))
    except BrokenProcessPool:
        raise MemoryError from None
    finally:
        pool.shutdown(wait=False)
