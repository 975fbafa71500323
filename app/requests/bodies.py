"""From an HTTP request to its options and its tables.

`read_upload` serves the routes that answer in this process. A training request takes two steps:
the server calls `save_job` to put it in a folder, and a trainer process calls `read_job` there.
"""

import asyncio
import gzip
import multiprocessing
import shutil
import weakref
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from app.errors import Problem, invalid_options
from app.readers.formats import (
    FORMAT_OF_MEDIA_TYPE,
    GENERIC_MEDIA_TYPES,
    TableFile,
    check_cell_lengths,
    empty_body_error,
    identify,
    is_one_document,
    unsupported_error,
)
from app.readers.json import document_table, parse_document, split_document, validation_table
from app.readers.options import (
    FileOptions,
    JobOptions,
    OptionsT,
    TextOptions,
    known_options,
    parse_options,
    unknown_option,
)
from app.readers.text import size_of
from app.threads import ANALYSING, Pool
from gbdt_core.data import Schema, Table, TableOptions
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

T = TypeVar("T")
# Opens an empty file for one of a request's tables, given the table's name.
FileOpener = Callable[[str], IO[bytes]]

# The names of the files in a request's folder.
TABLE, VALIDATION, _MANIFEST, _OPTIONS = "table", "validation", "upload.json", "train-options.json"
_FIELDS = {"file": TABLE, "data": TABLE, "validation": VALIDATION}

_SMALL_BYTES = 2**14  # JSON up to this size is parsed in less time than a thread takes to wake
_IN_SERVER_BYTES = 2**22  # a training's JSON up to this size is parsed in the serving process
_IN_MEMORY_BYTES = 2**24  # JSON to score up to this size is parsed without a temporary file
_JSON_LABELS = {b"application/json", b"application/x-www-form-urlencoded", b""}
_PIECE = 2**20
_GZIP = b"\x1f\x8b"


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
        body = await _save_body(
            request, lambda name: files.enter_context((folder / name).open("w+b")), limits
        )
    text, json_options = body.options, dict[str, Any]()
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


class Upload(Generic[OptionsT]):
    """A request's options and its table, which is in memory or in a temporary file.

    That file has no name on the disk, so nothing of it stays even if the process is killed.
    The methods that return tables may block, so call them inside `run`.
    """

    def __init__(
        self, options: OptionsT, source: Table | TableFile, is_small: bool = False
    ) -> None:
        self.options = options
        self._source = source
        self.is_small = is_small  # a tiny JSON body, whose table may be used without `run`
        self._remove_file = None
        if isinstance(source, TableFile):  # a route may fail before it calls `run`
            self._remove_file = weakref.finalize(self, source.file.close)

    def table(self) -> Table:
        """Return the whole table."""
        return self._source if isinstance(self._source, Table) else self._source.whole()

    def labelled_table(self) -> Table:
        """Return the whole table to measure a model on, without the totals that people add."""
        return self._source if isinstance(self._source, Table) else self._source.for_training(None)

    def training_table(self) -> Table:
        """Return the whole table, as a training with these options would read it."""
        if isinstance(self._source, Table):
            return self._source
        assert isinstance(self.options, TableOptions)
        return self._source.for_training(self.options)

    def chunks(self, max_rows: int) -> Iterator[Table]:
        """Yield the table in order, in chunks of at most `max_rows` rows."""
        source = self._source
        for chunk in [source] if isinstance(source, Table) else source.chunks():
            if chunk.n_rows <= max_rows or chunk.is_flat:
                yield chunk
            else:
                for start in range(0, chunk.n_rows, max_rows):
                    yield chunk.take(slice(start, start + max_rows))

    async def run(self, work: Callable[..., T], *arguments: object, pool: Pool = ANALYSING) -> T:
        """Return the result of `work(*arguments)` from `pool`, and delete the temporary file."""
        try:
            return await pool.run(work, *arguments)
        finally:
            if self._remove_file is not None:
                self._remove_file()


async def read_upload(
    request: Request,
    model: type[OptionsT],
    limits: Limits,
    trained: Schema | None = None,
    needs_table: bool = True,
) -> Upload[OptionsT]:
    """Receive a request's table, and its options as an instance of `model`.

    `trained` is the schema of the model that is to read the table, if there is one. Unless it
    `needs_table`, a request without one gets a table without columns.
    """
    headers = dict(request.scope["headers"])
    label = headers.get(b"content-type", b"").lower().removesuffix(b"; charset=utf-8")
    size = int(headers.get(b"content-length", _IN_MEMORY_BYTES + 1))
    if label in _JSON_LABELS and size <= _IN_MEMORY_BYTES and b"content-encoding" not in headers:
        content, text = await request.body(), TextOptions(request.scope["query_string"])
        if is_one_document(content):
            if size <= _SMALL_BYTES:
                return _json_upload(content, model, text, limits, needs_table)
            return await run_in_threadpool(_json_upload, content, model, text, limits, needs_table)
    with ExitStack() as files:
        body = await _save_body(request, lambda _: files.enter_context(TemporaryFile()), limits)
        if body.no_table and needs_table:
            raise body.no_table
        if body.no_table:
            return Upload(parse_options(model, body.options, {}, limits)[0], Table([], 0))
        if VALIDATION in body.formats:
            raise unknown_option(VALIDATION, known_options(model))
        file, format = body.files[TABLE], body.formats[TABLE]
        if format == "json":
            file.seek(0)
            content = await run_in_threadpool(file.read)
            return await run_in_threadpool(
                _json_upload, content, model, body.options, limits, needs_table
            )
        options, file_options = parse_options(model, body.options, {}, limits)
        files.pop_all()
    return Upload(options, TableFile(file, format, file_options.for_model(trained), limits))


def _json_upload(
    content: bytes, model: type[OptionsT], text: TextOptions, limits: Limits, needs_table: bool
) -> Upload[OptionsT]:
    parts, json_options = split_document(parse_document(content, text.encoding(), limits))
    options, file_options = parse_options(model, text, json_options, limits)
    if not (parts or needs_table):
        return Upload(options, Table([], 0))
    table = document_table(parts, vars(options).get("target"), limits, file_options.feature_names)
    if len(content) > limits.max_cell_length:
        check_cell_lengths(table, limits)
    return Upload(options, file_options.apply(table), len(content) <= _SMALL_BYTES)


@dataclass
class _Body:
    """A request whose body has been saved as plain files."""

    options: TextOptions
    files: dict[str, IO[bytes]] = field(default_factory=dict)  # by the name of each table
    formats: dict[str, str] = field(default_factory=dict)
    no_table: GBDTError | None = None  # to raise, unless the options say where the table is


async def _save_body(request: Request, new_file: FileOpener, limits: Limits) -> _Body:
    """Save a request's body, or each file of its form, in a new file."""
    media_type, charset = _media_type(request.headers.get("content-type"))
    coding = request.headers.get("content-encoding", "identity").lower()
    if coding not in ("identity", "gzip", "x-gzip"):
        raise unsupported_error(f"Content-Encoding {shown(coding)}, unlike gzip,")
    if media_type == "multipart/form-data":
        if coding == "identity":
            return await _save_form(request, request.stream(), new_file, limits)
        with TemporaryFile() as form:
            await _save(request.stream(), form, limits.max_body_bytes, limits)
            return await _save_form(request, _pieces(UploadFile(form)), new_file, limits)
    if media_type not in FORMAT_OF_MEDIA_TYPE and media_type not in GENERIC_MEDIA_TYPES:
        raise unsupported_error(f"Content-Type {shown(media_type)}")
    query, file = request.scope["query_string"], new_file(TABLE)
    if not await _save(request.stream(), file, limits.max_body_bytes, limits):
        return _Body(TextOptions(query), no_table=empty_body_error())
    format = await run_in_threadpool(identify, file, media_type)
    return _Body(TextOptions(query, (), charset), {TABLE: file}, {TABLE: format})


def _media_type(header: str | None) -> tuple[str, str | None]:
    """Return the media type in a Content-Type header, and its charset if it names one."""
    name, parameters = parse_options_header(header)
    media_type, charset = name.decode("latin-1").lower(), parameters.get(b"charset", b"")
    media_type = "application/json" if media_type.endswith("+json") else media_type
    return media_type, charset.decode("latin-1") or None


async def _save_form(
    request: Request, stream: AsyncGenerator[bytes, None], new_file: FileOpener, limits: Limits
) -> _Body:
    parser = MultiPartParser(request.headers, stream, max_files=4, max_fields=10_000)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        message = f"The form cannot be read: {error.message} Send one as curl -F file=@FILE does."
        raise UnreadableError("invalid_form", message) from None
    fields: list[tuple[str, str]] = []
    body, room = _Body(TextOptions(request.scope["query_string"], fields)), limits.max_body_bytes
    try:
        for key, value in form.multi_items():
            if isinstance(value, str):
                if key in _FIELDS and value:
                    message = (
                        f"The form's {key} is text, not a file. With curl, write -F {key}=@FILE."
                    )
                    raise GBDTError("invalid_form", message)
                if value:  # browsers send empty fields too
                    fields.append((key, value))
            elif value.size or key != VALIDATION:
                if key not in _FIELDS or _FIELDS[key] in body.formats:
                    message = (
                        f"The form has a file {shown(key)} too many. "
                        "Send one as file, and for training perhaps one as validation."
                    )
                    raise GBDTError("invalid_form", message)
                name, (media_type, charset) = _FIELDS[key], _media_type(value.content_type)
                file = body.files[name] = new_file(name)
                room -= await _save(_pieces(value), file, room, limits)
                filename = value.filename or ""
                body.formats[name] = await run_in_threadpool(identify, file, media_type, filename)
                body.options = replace(body.options, charset=body.options.charset or charset)
    finally:
        await form.close()
    if TABLE not in body.formats:
        message = "The form has no table. With curl, add -F file=@FILE."
        body.no_table = GBDTError("invalid_form", message)
    return body


async def _pieces(file: UploadFile) -> AsyncGenerator[bytes, None]:
    await file.seek(0)
    while piece := await file.read(_PIECE):
        yield piece


async def _save(stream: AsyncIterator[bytes], file: IO[bytes], room: int, limits: Limits) -> int:
    """Write a stream of at most `room` bytes, unpacked if it is gzip. Return the file's size."""
    async for piece in stream:
        _check_size(file.tell() + len(piece), room, limits)
        if len(piece) > 2**14:
            await run_in_threadpool(file.write, piece)
        else:
            file.write(piece)
    file.seek(0)
    if file.read(2) == _GZIP:
        await run_in_threadpool(_unpack, file, room, limits)
    return size_of(file)


def _unpack(file: IO[bytes], room: int, limits: Limits) -> None:
    """Replace a file's gzip data with what it holds."""
    with TemporaryFile() as packed:
        file.seek(0)
        shutil.copyfileobj(file, packed)
        file.truncate(file.seek(0))
        packed.seek(0)
        try:
            with gzip.open(packed, "rb") as source:
                while piece := source.read(_PIECE):
                    _check_size(file.tell() + len(piece), room, limits)
                    file.write(piece)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            message = f"The gzip data is damaged ({error}). With curl, send it by --data-binary."
            raise UnreadableError("invalid_gzip", message) from None


def _check_size(n_bytes: int, room: int, limits: Limits) -> None:
    if n_bytes > room:
        raise limits.refusal(
            "max_body_bytes", "The body has too many bytes", "Send a smaller table"
        )


async def read_small_json(request: Request, model: type[OptionsT], example: str) -> OptionsT:
    """Read a few options from the query and from a JSON body, whatever its media type says."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _SMALL_BYTES:
            raise Problem(413, "limit_exceeded", f"This body has {_SMALL_BYTES:,} bytes at most.")
    query = request.query_params
    given: dict[str, Any] = {
        key: query.getlist(key) if key == "tags" else query[key] for key in query
    }
    try:
        return model.model_validate(
            given | TypeAdapter(dict[str, Any]).validate_json(body or b"{}")
        )
    except ValidationError as error:
        raise invalid_options(error.errors(), f"Send, for example, {example}.") from None
