"""The options that say how a file was saved, which every reader takes."""

import codecs
from collections.abc import Sequence
from typing import Self

from pydantic import Field, PrivateAttr, field_validator

from gbdt_core.data import Schema
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.table.names import fold

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "pipe": "|"}
_DELIMITERS["space"] = " "
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined"}


class FileOptions(NotationOptions):
    """How a file was saved. Every route that takes a table takes these."""

    encoding: str | None = Field(default=None, description="Of a text file that is not UTF-8.")
    delimiter: str | None = Field(
        default=None, description="One character, `tab`, or `space` for runs of blanks."
    )
    header: bool | None = Field(default=None, description="Whether the first line holds names.")
    feature_names: list[str] | None = Field(
        default=None, description="The names of all columns, for a table that has none of its own."
    )
    skip_rows: int | None = Field(
        default=None, ge=0, le=1_000_000, description="The number of lines above the header."
    )
    sheet: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A workbook's sheet: its name, or its position from 1.",
    )
    _trained: Schema | None = PrivateAttr(None)

    @property
    def trained(self) -> Schema | None:
        """The schema of the model that the file is for, which knows how its training file was."""
        return self._trained

    @property
    def expects_no_header(self) -> bool:
        """Whether the request says that there is no header, or else the model's training did."""
        if self.header is None and self.trained is not None:
            return self.trained.layout == "headerless"
        return self.header is False

    @property
    def expects_names(self) -> bool:
        """Whether the header is taken on trust. The names of a forecast's table may be dates."""
        is_for_forecast = self.trained is not None and self.trained.target.task == "forecast"
        return bool(self.header) or is_for_forecast

    def for_model(self, schema: Schema | None) -> Self:
        """Return the options of a file that the model with this schema is to read."""
        options = self.model_copy()
        options._trained = schema
        return options

    def is_trained_header(self, cells: Sequence[str]) -> bool:
        """Say whether a line's cells name all the columns that the model needs, if there is one."""
        needed = [c.name for c in self.trained.columns if c.type != "text"] if self.trained else []
        return bool(needed) and set(map(fold, needed)) <= set(map(fold, cells))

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
            raise ValueError('give one ASCII character, "tab" or "space"')
        return mark
