"""The reading of a column of categories."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.graph import ML, STRING, Graph
from gbdt_core.compute.sql import Query
from gbdt_core.data.cells import TRUTH, distinct_texts, listed, take, text_of
from gbdt_core.data.levels import UNSEEN, Levels
from gbdt_core.data.reading.base import Findings, Reading
from gbdt_core.data.table import RawColumn
from gbdt_core.data.text import Corpus, Texts


class CategoryReading(Reading[RawColumn]):
    """Reads each cell as the position of its level. An unseen level counts as missing."""

    sql_options = onnx_options = frozenset({"levels", "other_codes", "missing_values", "spelling"})
    shortcut_options = frozenset({"levels", "other_codes", "missing_values", "spelling"})
    onnx_type = STRING

    @property
    def matcher(self) -> Levels:
        """Matches cells to levels by the model's own `spelling`."""
        return self._matcher_for(self.schema.notation.get("spelling"))

    def _matcher_for(self, spelling: str | None) -> Levels:
        return self._exact_matcher if spelling == "exact" else self.column.matcher

    @cached_property
    def _exact_matcher(self) -> Levels:
        return Levels(self.column.levels, self.column.other_codes, is_exact=True)

    def plain_values(self, cells: Sequence[Any]) -> Iterable[Any]:
        return map(self.column.matcher.by_text.get, cells)

    def parse(self, raw: RawColumn) -> RawColumn:
        raw.check_scalars()
        return raw

    def values(self, parsed: RawColumn, findings: Findings) -> Floats:
        """Flag the unseen levels, and keep their texts, since a word score may still read them."""
        matcher = self._matcher_for(parsed.setting("spelling"))
        values = matcher.positions(parsed.cells, parsed.is_text)
        if len(rows := np.flatnonzero(values == UNSEEN)):
            values[rows] = np.nan
            positions = np.full(len(values), -1)
            texts, positions[rows] = distinct_texts(take(parsed.cells, rows))
            findings.keep_texts(Texts(Corpus(texts), positions))
            message = f"{listed(texts)} did not occur in training, and counts as missing."
            findings.flag("unseen_category", rows, message)
        return values

    def _write_sql(self, query: Query) -> str:
        """Match a cell by its text, else as a number, else as a truth value.

        The spellings are those in which engines write cells as text. The column's own matcher says
        which level each stands for.
        """
        text, levels = self._sql_text(query), self.column.levels

        def among(value: str, spellings: Iterable[tuple[str, str]], default: str) -> str:
            found = {key: self.matcher.position(text_of(cell)) for key, cell in spellings}
            known = ((key, at) for key, at in found.items() if at >= 0 and query.can_hold(key))
            arms = ((query.text(key), str(int(at))) for key, at in known)
            return query.case(value, arms, default)

        words = [(word, word.upper() if word in levels else word) for word in TRUTH]
        position = among(f"lower({text})", words, "CAST(NULL AS INTEGER)")
        numbers = filter(None, map(_without_zeros, (*levels, "0", "1")))
        has_point = query.position(text, "'.'")
        shortest = f"CASE WHEN {has_point} > 0 THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"
        position = among(shortest, ((number, f"{number}e0") for number in numbers), position)
        forms = (unicodedata.normalize(form, level) for level in levels for form in ("NFC", "NFD"))
        return among(text, ((form, form) for form in forms), position)

    def _write_onnx(self, graph: Graph) -> str:
        levels = self.column.levels
        positions = graph.add(
            "LabelEncoder",
            self.column.name,
            domain=ML,
            keys_strings=levels or ("",),  # the operator needs a key
            values_int64s=range(len(levels) or 1),
            default_int64=len(levels),
        )
        return graph.add("Gather", np.append(np.arange(len(levels)), np.nan), positions)


def _without_zeros(level: str) -> str | None:
    """Return a level such as "2.50" as "2.5", or None if it is not written in digits."""
    if not level.removeprefix("-").replace(".", "", 1).isdecimal():
        return None
    return level.rstrip("0").rstrip(".") if "." in level else level
