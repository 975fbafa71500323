"""Save a request's body, or the files of its form, unpacked and within the limit of size."""

import gzip
import shutil
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from tempfile import TemporaryFile
from typing import IO

from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from app.readers.formats import (
    FORMAT_OF_MEDIA_TYPE,
    GENERIC_MEDIA_TYPES,
    empty_body_error,
    identify,
    unsupported_error,
)
from app.readers.text import size_of
from app.requests.options import TextOptions
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

# Opens an empty file for one of a request's tables, given the table's name.
FileOpener = Callable[[str], IO[bytes]]

# The names of a request's tables.
TABLE = "table"
VALIDATION = "validation"
_FIELDS = {"file": TABLE, "data": TABLE, "validation": VALIDATION}
_PIECE_BYTES = 2**20
_GZIP_SIGNATURE = b"\x1f\x8b"


@dataclass
class SavedBody:
    """A request whose body has been saved as plain files."""

    options: TextOptions
    files: dict[str, IO[bytes]] = field(default_factory=dict)  # by the name of each table
    formats: dict[str, str] = field(default_factory=dict)
    no_table: GBDTError | None = None  # to raise, unless the options say where the table is


async def save_body(request: Request, new_file: FileOpener, limits: Limits) -> SavedBody:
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
    query = request.scope["query_string"]
    file = new_file(TABLE)
    if not await _save(request.stream(), file, limits.max_body_bytes, limits):
        return SavedBody(TextOptions(query), no_table=empty_body_error())
    format = await run_in_threadpool(identify, file, media_type)
    return SavedBody(TextOptions(query, (), charset), {TABLE: file}, {TABLE: format})


def _media_type(header: str | None) -> tuple[str, str | None]:
    """Return the media type in a Content-Type header, and its charset if it names one."""
    name, parameters = parse_options_header(header)
    media_type = name.decode("latin-1").lower()
    charset = parameters.get(b"charset", b"")
    if media_type.endswith("+json"):
        media_type = "application/json"
    return media_type, charset.decode("latin-1") or None


async def _save_form(
    request: Request, stream: AsyncGenerator[bytes, None], new_file: FileOpener, limits: Limits
) -> SavedBody:
    parser = MultiPartParser(request.headers, stream, max_files=4, max_fields=10_000)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        message = f"The form cannot be read: {error.message} Send one as curl -F file=@FILE does."
        raise UnreadableError("invalid_form", message) from None
    fields: list[tuple[str, str]] = []
    body = SavedBody(TextOptions(request.scope["query_string"], fields))
    room = limits.max_body_bytes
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
                name = _FIELDS[key]
                media_type, charset = _media_type(value.content_type)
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
    while piece := await file.read(_PIECE_BYTES):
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
    if file.read(2) == _GZIP_SIGNATURE:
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
                while piece := source.read(_PIECE_BYTES):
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
