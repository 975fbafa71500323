"""The options and the table of a request that this process answers."""

import shutil
import tempfile
import weakref
from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from app.readers.body import TABLE, VALIDATION, Body, save_body
from app.readers.documents import document_table, parse_document, split_document
from app.readers.files import SpooledFile, check_cell_lengths
from app.readers.formats import is_one_document
from app.readers.options import OptionsT, encoding_of, gather, known_options
from app.readers.suggestions import unknown_option
from gbdt_core.data import Table, TableOptions
from gbdt_core.limits import Limits

T = TypeVar("T")

_IN_MEMORY_BYTES = 2**24  # JSON up to this size is parsed without a spool
_LIGHT_BYTES = 2**14  # and up to this size, in less time than a thread takes to wake
_JSON_LABELS = {b"application/json", b"application/x-www-form-urlencoded", b""}
_NO_FORM = Body()


class Upload(Generic[OptionsT]):
    """A received table. `table` and `chunks` block, so call them inside `run`."""

    def __init__(
        self, options: OptionsT, source: Table | SpooledFile, is_light: bool = False
    ) -> None:
        self.options = options
        self._source = source
        self.is_light = is_light  # a tiny JSON body, whose table may be used without `run`
        self._remove_spool = None
        if isinstance(source, SpooledFile):  # a route may fail before it calls `run`
            self._remove_spool = weakref.finalize(self, shutil.rmtree, source.path.parent, True)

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

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        """Do the work that reads the table, in a thread. Then drop the spool."""
        try:
            return await run_in_threadpool(work, *arguments)
        finally:
            if self._remove_spool is not None:
                self._remove_spool()


async def receive(request: Request, model: type[OptionsT], limits: Limits) -> Upload[OptionsT]:
    headers, query = dict(request.scope["headers"]), request.scope["query_string"]
    label = headers.get(b"content-type", b"").lower().removesuffix(b"; charset=utf-8")
    size = int(headers.get(b"content-length", _IN_MEMORY_BYTES + 1))
    content = None
    if label in _JSON_LABELS and size <= _IN_MEMORY_BYTES and b"content-encoding" not in headers:
        content = await _whole_body(request)
        if is_one_document(content):
            if size <= _LIGHT_BYTES:
                return _from_json(content, model, query, _NO_FORM, limits)
            return await run_in_threadpool(_from_json, content, model, query, _NO_FORM, limits)
    folder = Path(tempfile.mkdtemp(prefix="gbdt-"))
    try:
        stream = request.stream() if content is None else _once(content)
        body = await save_body(request.headers, stream, folder, limits)
        if body.no_table:
            raise body.no_table
        if VALIDATION in body.formats:
            raise unknown_option(VALIDATION, known_options(model))
        if body.formats[TABLE] == "json":
            content = await run_in_threadpool((folder / TABLE).read_bytes)
            shutil.rmtree(folder)
            return await run_in_threadpool(_from_json, content, model, query, body, limits)
        options, saved = gather(model, query, body, {})
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Upload(options, SpooledFile(folder / TABLE, body.formats[TABLE], saved, limits))


def _from_json(
    content: bytes, model: type[OptionsT], query: bytes, body: Body, limits: Limits
) -> Upload[OptionsT]:
    parts, others = split_document(parse_document(content, encoding_of(query, body), limits))
    options, saved = gather(model, query, body, others)
    table = document_table(parts, vars(options).get("target"), limits)
    if len(content) > limits.max_cell_length:
        check_cell_lengths(table, limits)
    table.notation.given = saved.notation
    return Upload(options, table, len(content) <= _LIGHT_BYTES)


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
