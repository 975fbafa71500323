"""From an HTTP request to its options and its table, for the routes that answer in this process."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from app.errors import Problem, invalid_options
from app.readers.formats import TableFile, check_cell_lengths, is_one_document
from app.readers.json import document_table, parse_document, split_document
from app.requests.options import OptionsT, TextOptions, known_options, parse_options
from app.requests.saving import TABLE, VALIDATION, save_body
from app.requests.suggestions import unknown_option
from app.threads import ANALYSING, Pool
from gbdt_core.data import Schema, Table, TableOptions
from gbdt_core.limits import Limits

T = TypeVar("T")

_SMALL_BYTES = 2**14  # JSON up to this size is parsed in less time than a thread takes to wake
_IN_MEMORY_BYTES = 2**24  # JSON to score up to this size is parsed without a temporary file
_JSON_LABELS = {b"application/json", b"application/x-www-form-urlencoded", b""}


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
        content = await request.body()
        text = TextOptions(request.scope["query_string"])
        if is_one_document(content):
            if size <= _SMALL_BYTES:
                return _json_upload(content, model, text, limits, needs_table)
            return await run_in_threadpool(_json_upload, content, model, text, limits, needs_table)
    with ExitStack() as files:
        body = await save_body(request, lambda _: files.enter_context(TemporaryFile()), limits)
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
