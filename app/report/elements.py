"""What a report is made of. Each element names the template that writes it as HTML.

Elements hold plain values, and never markup.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self


class Element(Protocol):
    """Anything that a section can hold."""

    template: ClassVar[str]


@dataclass(frozen=True)
class Section:
    """One part of a report."""

    heading: str
    elements: list[Element]


@dataclass(frozen=True)
class Paragraph:
    """A few sentences."""

    template: ClassVar[str] = "paragraph.html"

    text: str


@dataclass(frozen=True)
class Verbatim:
    """Someone's own text, in full and with its line breaks."""

    template: ClassVar[str] = "verbatim.html"

    text: str


@dataclass(frozen=True)
class BulletList:
    """Sentences in a list, under a title."""

    template: ClassVar[str] = "bullet_list.html"

    title: str
    entries: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of cells. A cell may be any value that JSON can hold."""

    template: ClassVar[str] = "table.html"

    rows: Sequence[Sequence[object]]
    header: Sequence[object] = ()
    title: str | None = None

    @classmethod
    def of_records(cls, title: str, records: Sequence[Mapping[str, object]]) -> Self:
        """Return a table with a row for each record, and a column for each key of the first."""
        header = list(records[0])
        return cls([[record.get(key) for key in header] for record in records], header, title)
