"""The reading of a column of categories."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_core.codegen.graph import STRING, Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.parse.levels import UNSEEN, Levels
from gbdt_core.data.parse.numbers import parse_number
from gbdt_core.data.reading.base import Findings, Reading
from gbdt_core.data.reading.category_onnx import level_in_onnx
from gbdt_core.data.reading.category_sql import level_in_sql
from gbdt_core.data.reading.spellings import Spellings
from gbdt_core.data.table.cells import distinct_texts, listed, map_texts, take
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.data.text import Corpus, Texts


def _refuse_words(raw: RawColumn, rows: Ints) -> None:
    """Refuse a cell among these rows that is no number, in a column of integer codes."""
    is_word = map_texts(take(raw.cells, rows), lambda text: np.isnan(parse_number(text)).all())
    if is_word.any():
        problem = (
            "{} is not a code, and the model knows this column's levels only by their codes. Send "
            "0, 1, 2 and so on, or import the model again with level_order."
        )
        raise raw.error("invalid_cell", rows[is_word.argmax()], problem)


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
            if self.column.other_codes is not None:
                _refuse_words(parsed, rows)
            values[rows] = np.nan
            positions = np.full(len(values), -1)
            texts, positions[rows] = distinct_texts(take(parsed.cells, rows))
            findings.keep_texts(Texts(Corpus(texts), positions))
            message = f"{listed(texts)} did not occur in training, and counts as missing."
            findings.flag("unseen_category", rows, message)
        return values

    def _write_sql(self, query: Query) -> str:
        spellings = Spellings(self.matcher, self.missing_values)
        return level_in_sql(query, self.column, spellings, self._sql_text(query))

    def _write_onnx(self, graph: Graph) -> str:
        return level_in_onnx(graph, self.column, Spellings(self.matcher, self.missing_values))
