"""A request's options and tables: at once for scoring, or through a folder for training."""

import asyncio
import multiprocessing
import shutil
import tempfile
import weakref
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from app.readers.body import TABLE, VALIDATION, Body, save_body
from app.readers.documents import document_table, parse_document, split_document, validation_table
from app.readers.files import SpooledFile, check_cell_lengths
from app.readers.formats import Format, is_one_document
from app.readers.options import FileOptions, OptionsT, merge, unknown_option, validated
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.table import Table, TableOptions

T = TypeVar("T")

_IN_MEMORY_BYTES = 2**24  # JSON up to this size is parsed without a spool
_LIGHT_BYTES = 2**14  # and up to this size, in less time than a thread takes to wake
_IN_SERVER_BYTES = 2**22
_JSON_LABELS = {b"application/json", b"application/x-www-form-urlencoded", b""}
_MANIFEST = "upload.json"


class Upload(Generic[OptionsT]):
    """A received table. `table` and `chunks` block, so call them inside `run`."""

    def __init__(
        self, options: OptionsT, source: Table | SpooledFile, is_light: bool = False
    ) -> None:
        self.options = options
        self._source = source
        self._is_light = is_light
        self._remove_spool = None
        if isinstance(source, SpooledFile):  # a route may fail before it calls `run`
            self._remove_spool = weakref.finalize(self, shutil.rmtree, source.path.parent, True)

    @property
    def n_parsed_rows(self) -> int:
        """The rows of a JSON body. A file's are not known until it is read."""
        return self._source.n_rows if isinstance(self._source, Table) else 0

    def table(self) -> Table:
        return self._source if isinstance(self._source, Table) else self._source.whole()

    def training_table(self) -> Table:
        """The table as training with these options would read it."""
        if isinstance(self._source, Table):
            return self._source
        assert isinstance(self.options, TableOptions)
        return self._source.for_training(self.options)

    def chunks(self, max_rows: int) -> Iterator[Table]:
        source = self._source
        for chunk in [source] if isinstance(source, Table) else source.chunks():
            if chunk.n_rows <= max_rows or chunk.is_flat:
                yield chunk
            else:
                for start in range(0, chunk.n_rows, max_rows):
                    yield chunk.take(slice(start, start + max_rows))

    async def run(self, work: Callable[[], T], heavy: bool = False) -> T:
        """Do the work that reads the table, in a thread unless it is tiny. Then drop the spool."""
        if self._is_light and not heavy:
            return work()
        try:
            return await run_in_threadpool(work)
        finally:
            if self._remove_spool is not None:
                self._remove_spool()


class _Manifest(BaseModel):
    formats: dict[str, Format]
    options: FileOptions


async def receive(request: Request, model: type[OptionsT], limits: Limits) -> Upload[OptionsT]:
    """The options and the table of a request that is answered by this process."""
    headers, query = dict(request.scope["headers"]), request.scope["query_string"]
    label = headers.get(b"content-type", b"").lower().removesuffix(b"; charset=utf-8")
    size = int(headers.get(b"content-length", _IN_MEMORY_BYTES + 1))
    content = None
    if label in _JSON_LABELS and size <= _IN_MEMORY_BYTES and b"content-encoding" not in headers:
        content = await _whole_body(request)
        if is_one_document(content):
            if size <= _LIGHT_BYTES:
                return _from_json(content, model, query, Body(), limits)
            return await run_in_threadpool(_from_json, content, model, query, Body(), limits)
    folder = Path(tempfile.mkdtemp(prefix="gbdt-"))
    try:
        stream = request.stream() if content is None else _once(content)
        body = await save_body(request.headers, stream, folder, limits)
        if body.no_table:
            raise body.no_table
        if VALIDATION in body.formats:
            raise unknown_option(model, VALIDATION)
        if body.formats[TABLE] == "json":
            content = await run_in_threadpool((folder / TABLE).read_bytes)
            shutil.rmtree(folder)
            return await run_in_threadpool(_from_json, content, model, query, body, limits)
        options, saved = _merged(model, query, body, {})
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Upload(options, SpooledFile(folder / TABLE, body.formats[TABLE], saved, limits))


async def spool(request: Request, model: type[OptionsT], folder: Path, limits: Limits) -> OptionsT:
    """Put a training request's tables in `folder` for `load`, and give its options."""
    body = await save_body(request.headers, request.stream(), folder, limits)
    query, others = request.scope["query_string"], dict[str, Any]()
    if body.no_table and "source" not in dict([*_pairs(query), *body.form]):
        raise body.no_table
    if body.formats.get(TABLE) == "json":
        arguments = folder / TABLE, _encoding(query, body), VALIDATION in body.formats, limits
        if (folder / TABLE).stat().st_size <= _IN_SERVER_BYTES:
            others = await run_in_threadpool(_options_in, *arguments)
        else:
            others = await _in_another_process(_options_in, *arguments)
    options, saved = _merged(model, query, body, others)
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


def _from_json(
    content: bytes, model: type[OptionsT], query: bytes, body: Body, limits: Limits
) -> Upload[OptionsT]:
    parts, others = split_document(parse_document(content, _encoding(query, body), limits))
    if others or body.form or body.charset:
        options, saved = _merged(model, query, body, others)
    else:
        options, saved = _query_options(model, query)
    table = document_table(parts, vars(options).get("target"), limits)
    has_room = len(content) > limits.max_cell_length
    return Upload(options, _checked(table, saved, limits, has_room), len(content) <= _LIGHT_BYTES)


def _checked(table: Table, saved: FileOptions, limits: Limits, has_room: bool = True) -> Table:
    if not table.n_rows:
        raise GBDTError("empty_table", "The table has no rows. Send at least one.")
    if has_room:  # for a cell that is too long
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


def _merged(
    model: type[OptionsT], query: bytes, body: Body, others: dict[str, Any]
) -> tuple[OptionsT, FileOptions]:
    options, saved = merge(model, [_pairs(query), body.form], others)
    saved.encoding = _encoding(query, body)
    return options, saved


@lru_cache(maxsize=256)
def _query_options(model: type[OptionsT], query: bytes) -> tuple[OptionsT, FileOptions]:
    return _merged(model, query, Body(), {})


def _encoding(query: bytes, body: Body) -> str | None:
    """It is needed to read the JSON, so it cannot come from there."""
    if not (body.form or body.charset or b"encoding" in query):
        return None
    given = dict([*_pairs(query), *body.form]).get("encoding", body.charset)
    return validated(FileOptions, {"encoding": given}).encoding


def _pairs(query: bytes) -> list[tuple[str, str]]:
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True)


async def _whole_body(request: Request) -> bytes:
    """`Request.body` without its generator, which costs more than parsing one row."""
    pieces = []
    while (message := await request.receive())["type"] == "http.request":
        pieces.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(pieces)
    raise ClientDisconnect


async def _once(content: bytes) -> AsyncGenerator[bytes, None]:
    yield content
