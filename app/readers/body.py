"""A request's body, put on disk as plain files."""

import gzip
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.readers.formats import FORMATS, UNTOLD, Format, empty_body, identify, unsupported
from gbdt_core.data.cells import shown
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

TABLE, VALIDATION = "table", "validation"  # the files' names in their folder
_FIELDS = {"file": TABLE, "data": TABLE, "validation": VALIDATION}
_PIECE = 2**20
_GZIP = b"\x1f\x8b"


@dataclass
class Body:
    formats: dict[str, Format] = field(default_factory=dict)  # of each file
    form: list[tuple[str, str]] = field(default_factory=list)
    charset: str | None = None
    no_table: GBDTError | None = None  # to raise, unless the options say where the table is


async def save_body(
    headers: Headers, stream: AsyncGenerator[bytes, None], folder: Path, limits: Limits
) -> Body:
    media_type, parameters = _media_type(headers.get("content-type"))
    coding = headers.get("content-encoding", "identity").lower()
    if coding not in ("identity", "gzip", "x-gzip"):
        raise unsupported(f"Content-Encoding {shown(coding)}, unlike gzip,")
    if media_type == "multipart/form-data":
        if coding == "identity":
            return await _save_form(headers, stream, folder, limits)
        await _save(stream, folder / "form", limits.max_body_bytes, limits)
        body = await _save_form(headers, _pieces(folder / "form"), folder, limits)
        (folder / "form").unlink()
        return body
    if media_type not in FORMATS and media_type not in UNTOLD:
        raise unsupported(f"Content-Type {shown(media_type)}")
    if not await _save(stream, folder / TABLE, limits.max_body_bytes, limits):
        return Body(no_table=empty_body())
    charset = parameters.get(b"charset", b"").decode("latin-1") or None
    return Body({TABLE: identify(folder / TABLE, media_type)}, charset=charset)


def _media_type(header: str | None) -> tuple[str, dict[bytes, bytes]]:
    name, parameters = parse_options_header(header)
    media_type = name.decode("latin-1").lower()
    return "application/json" if media_type.endswith("+json") else media_type, parameters


async def _save_form(
    headers: Headers, stream: AsyncGenerator[bytes, None], folder: Path, limits: Limits
) -> Body:
    try:
        form = await MultiPartParser(headers, stream, max_files=4, max_fields=10_000).parse()
    except MultiPartException as error:
        message = f"The form cannot be read: {error.message} Send one as curl -F file=@FILE does."
        raise UnreadableError("invalid_form", message) from None
    body, room = Body(), limits.max_body_bytes
    try:
        for key, value in form.multi_items():
            if isinstance(value, str):
                if key in _FIELDS and value:
                    message = (
                        f"The form's {key} is text, not a file. With curl, write -F {key}=@FILE."
                    )
                    raise GBDTError("invalid_form", message)
                body.form += [(key, value)] if value else []  # browsers send empty fields too
            elif value.size or key != VALIDATION:
                if key not in _FIELDS or _FIELDS[key] in body.formats:
                    message = (
                        f"The form has a file {shown(key)} too many. "
                        "Send one as file, and for training perhaps one as validation."
                    )
                    raise GBDTError("invalid_form", message)
                path = folder / _FIELDS[key]
                room -= await _save(_uploaded(value), path, room, limits)
                media_type, _ = _media_type(value.content_type)
                body.formats[path.name] = identify(path, media_type, value.filename or "")
    finally:
        await form.close()
    if TABLE not in body.formats:
        message = "The form has no table. With curl, add -F file=@FILE."
        body.no_table = GBDTError("invalid_form", message)
    return body


async def _uploaded(file: UploadFile) -> AsyncIterator[bytes]:
    while piece := await file.read(_PIECE):
        yield piece


async def _pieces(path: Path) -> AsyncGenerator[bytes, None]:
    async with await anyio.open_file(path, "rb") as file:
        while piece := await file.read(2**16):
            yield piece


async def _save(stream: AsyncIterator[bytes], path: Path, room: int, limits: Limits) -> int:
    """Write the stream, unpacked if it is gzip. Gives the file's size."""
    with path.open("wb") as file:
        async for piece in stream:
            _check_size(file.tell() + len(piece), room, limits)
            if len(piece) > 2**14:
                await run_in_threadpool(file.write, piece)
            else:
                file.write(piece)
    with path.open("rb") as file:
        is_packed = file.read(2) == _GZIP
    if is_packed:
        await run_in_threadpool(_unpack, path, room, limits)
    return path.stat().st_size


def _unpack(path: Path, room: int, limits: Limits) -> None:
    packed = path.rename(path.with_suffix(".gz"))
    try:
        with gzip.open(packed) as source, path.open("wb") as file:
            while piece := source.read(_PIECE):
                _check_size(file.tell() + len(piece), room, limits)
                file.write(piece)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        message = f"The gzip data is damaged ({error}). With curl, send it by --data-binary."
        raise UnreadableError("invalid_gzip", message) from None
    finally:
        packed.unlink()


def _check_size(n_bytes: int, room: int, limits: Limits) -> None:
    if n_bytes > room:
        raise limits.refusal(
            "max_body_bytes", "The body has too many bytes", "Send a smaller table"
        )
