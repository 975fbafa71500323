"""Decoding of text files, and their division into blocks of whole lines."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gbdt_core.errors import UnreadableError
from gbdt_core.limits import Limits

BLOCK_BYTES = 2**22


def read_blocks(path: Path, encoding: str | None, limits: Limits) -> Iterator[bytes]:
    """Yield a file as blocks of UTF-8, in which every line ends in a line feed.

    The caller validates the UTF-8 when it splits a block.
    """
    size, rest = min(BLOCK_BYTES, limits.max_line_length), b""
    with path.open("rb") as raw, decoding(encoding):
        file = raw if encoding is None else codecs.EncodedFile(raw, "utf-8", encoding)
        piece, after_return = file.read(size).removeprefix(codecs.BOM_UTF8), False
        while piece:
            text = piece.removeprefix(b"\n") if after_return else piece
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = text.rfind(b"\n") + 1
            length = len(rest) + (text.find(b"\n") if end else len(text))
            remedy = "Send the file with its line ends (with curl, by --data-binary)"
            limits.check("max_line_length", length, "A line has too many bytes", remedy)
            after_return, piece = piece.endswith(b"\r"), file.read(size)
            if not piece:
                yield rest + text + (b"" if text.endswith(b"\n") else b"\n")
            elif end:
                yield rest + memoryview(text)[:end]
            rest = text[end:] if end else rest + text


def count_byte(text: bytes, mark: bytes) -> int:
    """Return `text.count(mark)` for one byte, many times faster on a long text."""
    if len(text) < 10_000:
        return text.count(mark)
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(mark)))


@contextmanager
def decoding(encoding: str | None) -> Iterator[None]:
    """Turn a Unicode error inside the block into a refusal that says how to set the encoding."""
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.start + 10]
        raise encoding_error(encoding, f", near {bytes(near)!r}") from None
    except UnicodeError:
        raise encoding_error(encoding) from None


def encoding_error(encoding: str | None, where: str = "") -> UnreadableError:
    """Return the error for a file that is not in `encoding`. None stands for UTF-8."""
    return UnreadableError(
        "wrong_encoding",
        f"The file is not {encoding or 'UTF-8'} text{where}. Save it as UTF-8, or set encoding: "
        '"cp1252" for Excel on a Western Windows, "utf-16" for its "Unicode Text".',
    )
