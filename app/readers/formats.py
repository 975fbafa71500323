"""Which format a file is in."""

import re
from pathlib import Path, PurePosixPath
from typing import Literal

from gbdt_core.errors import GBDTError, UnreadableError

Format = Literal["csv", "json", "jsonl", "parquet", "xlsx"]

# The first of each is the one that the OpenAPI document lists.
MEDIA_TYPES: dict[Format, tuple[str, ...]] = {
    "json": ("application/json", "text/json"),
    "csv": ("text/csv", "text/tab-separated-values", "application/csv", "text/x-csv", "text/tsv"),
    "jsonl": (
        "application/x-ndjson",
        "application/ndjson",
        "application/jsonl",
        "application/x-jsonl",
        "application/jsonlines",
        "application/x-jsonlines",
        "text/jsonl",
    ),
    "parquet": ("application/vnd.apache.parquet", "application/parquet", "application/x-parquet"),
    "xlsx": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",),
}
FORMATS = {media: name for name, all_media in MEDIA_TYPES.items() for media in all_media}
# Labels that say nothing: `curl -d` sends the second, and Windows calls a CSV file the last.
UNTOLD = {
    "",
    "application/x-www-form-urlencoded",
    "application/octet-stream",
    "application/gzip",
    "application/x-gzip",
    "text/plain",
    "application/vnd.ms-excel",
}
_SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*[\[{]")
_ONE_OBJECT_A_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_ADVICE = "Send CSV, TSV, JSON, JSON Lines, Parquet or xlsx, as the body or as the form field file."


class MediaTypeError(GBDTError):
    """A body in a format that is not read."""


def unsupported(what: str) -> MediaTypeError:
    return MediaTypeError("unsupported_media_type", f"{what} is not supported. {_ADVICE}")


def empty_body() -> UnreadableError:
    return UnreadableError("empty_body", f"There is no table in the request. {_ADVICE}")


def is_one_document(body: bytes) -> bool:
    # The pattern is slow on one long line, which most bodies are.
    has_lines = body.find(b"\n", 0, -2) >= 0 or body.find(b"\r", 0, -2) >= 0
    return bool(_OPENS_AS_JSON.match(body)) and not (has_lines and _ONE_OBJECT_A_LINE.match(body))


def identify(path: Path, media_type: str, filename: str = "") -> Format:
    """By the file's signature, else its label, else its name, else its first character."""
    with path.open("rb") as file:
        head = file.read(2**20)
    if not head.strip():
        raise empty_body()
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise unsupported("An .xls workbook, or one with a password,")
    suffix = PurePosixPath(filename.lower().removesuffix(".gz")).suffix
    found = FORMATS.get(media_type) or _SUFFIXES.get(suffix)
    if found is None:
        found = "json" if _OPENS_AS_JSON.match(head) else "csv"
    return "jsonl" if found == "json" and _ONE_OBJECT_A_LINE.match(head) else found
