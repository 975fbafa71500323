"""Decoding of text files, and their division into blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

import numpy as np

from gbdt_core.errors import UnreadableError
from gbdt_core.limits import Limits

BLOCK_BYTES = 2**22
_LINE_END = re.compile(rb"\r\n?|\n")


def read_blocks(raw: IO[bytes], encoding: str | None, limits: Limits) -> Iterator[bytes]:
    """Yield a file as blocks of whole lines in UTF-8. The lines end as they do in the file.

    The file is in `encoding`, or else in UTF-8: no encoding is guessed. The caller validates the
    UTF-8 when it splits a block.
    """
    size = min(BLOCK_BYTES, limits.max_line_length)
    unfinished = b""  # the start of a line that the next piece continues
    raw.seek(0)
    with decoding(encoding):
        file = raw if encoding is None else codecs.EncodedFile(raw, "utf-8", encoding)
        following = file.read(size).removeprefix(codecs.BOM_UTF8)
        while piece := following:
            following = file.read(size)
            if piece.endswith(b"\r") and following.startswith(b"\n"):  # these are one line end
                piece += b"\n"
                following = following[1:] or file.read(size)
            end = _end_of_whole_lines(piece)
            first_end = _LINE_END.search(piece) if end else None
            length = len(unfinished) + (first_end.start() if first_end else len(piece))
            remedy = "Send the file with its line ends (with curl, by --data-binary)"
            limits.check("max_line_length", length, "A line has too many bytes", remedy)
            if not following:
                yield unfinished + piece + (b"" if end == len(piece) else b"\n")
            elif end:
                yield unfinished + memoryview(piece)[:end]
                unfinished = piece[end:]
            else:
                unfinished += piece


def _end_of_whole_lines(piece: bytes) -> int:
    """Return the position after the last line end, or 0 if there is none."""
    after_feed = piece.rfind(b"\n") + 1
    after_return = piece.rfind(b"\r", after_feed) + 1
    return max(after_feed, after_return)


def with_line_feeds(block: bytes) -> bytes:
    """Return a block in which every line ends in a line feed."""
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def first_lines(block: bytes, n_lines: int) -> list[str]:
    """Return up to so many of a block's first lines as text, each with its line end."""
    with io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="") as lines:
        return list(islice(lines, n_lines))


def skip_lines(block: bytes, n_lines: int) -> tuple[bytes, int]:
    """Return a block without up to so many of its first lines, and how many those were."""
    *skipped, rest = _LINE_END.split(block, n_lines) if n_lines else [block]
    return rest, len(skipped)


def size_of(file: IO[bytes]) -> int:
    """Return a file's length in bytes."""
    return file.seek(0, io.SEEK_END)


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
