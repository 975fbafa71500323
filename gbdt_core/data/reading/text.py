"""The reading of a column of free text."""

from gbdt_core.codegen.graph import Graph, no_onnx
from gbdt_core.codegen.sql import Query, no_sql
from gbdt_core.compute.arrays import Floats
from gbdt_core.data.reading.base import Findings, Reading
from gbdt_core.data.table.cells import shown
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.data.text import Texts

_REMEDY = "Train it with derived=none, or with that column in ignore."


class TextReading(Reading[RawColumn]):
    """Keeps a column's texts for the model's word scores. No export can split them into words."""

    sql_options = onnx_options = frozenset({"missing_values"})

    def parse(self, raw: RawColumn) -> RawColumn:
        raw.check_scalars()
        return raw

    def values(self, parsed: RawColumn, findings: Findings) -> Floats:
        texts = Texts.of_cells(parsed.cells)
        findings.keep_texts(texts)
        return texts.values()

    def _write_sql(self, query: Query) -> str:
        raise no_sql(f"The model reads the text column {shown(self.column.name)}", _REMEDY)

    def _write_onnx(self, graph: Graph) -> str:
        raise no_onnx(f"The model reads the text column {shown(self.column.name)}", _REMEDY)
