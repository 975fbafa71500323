"""The options that say how a file was saved."""

import codecs

from pydantic import Field, field_validator

from gbdt_core.data.options import NotationOptions

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "pipe": "|"}
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined"}


class FileOptions(NotationOptions):
    """How a file was saved. Every route that takes a table takes these."""

    encoding: str | None = Field(default=None, description="Of a text file that is not UTF-8.")
    delimiter: str | None = Field(default=None, description="One character, or `tab`.")
    skip_rows: int | None = Field(
        default=None, ge=0, le=1_000_000, description="The number of lines above the header."
    )
    sheet: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A workbook's sheet: its name, or its position from 1.",
    )

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            if name is None or (
                codecs.lookup(name).name not in _NOT_FOR_FILES and "a".encode(name)
            ):
                return name
        except (LookupError, ValueError):
            pass
        raise ValueError('give an encoding such as "cp1252", "utf-16" or "gb18030"')

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, text: str | None) -> str | None:
        mark = None if text is None else _DELIMITERS.get(text, text)
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError('give one ASCII character, or "tab"')
        return mark
