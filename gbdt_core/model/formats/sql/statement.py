"""Put the statement together: the table's columns, the inputs, the trees and the answer."""

from functools import cache
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from gbdt_core.codegen.dialects import DIALECTS, DialectName
from gbdt_core.codegen.sql import Query, no_sql
from gbdt_core.data import Schema
from gbdt_core.data.reading import offset_reading, readings_of
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.features import Features
from gbdt_core.model import Model
from gbdt_core.model.formats.sql.trees import tree_expressions
from gbdt_core.objectives.exports import answer_to_sql

_Identifier = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]


class SqlOptions(BaseModel):
    """Which engine runs the statement, and on which table."""

    model_config = ConfigDict(extra="forbid")

    dialect: DialectName = Field("duckdb", description="For SQL: the engine that will run it.")
    table: _Identifier = Field("rows", description="For SQL: the table or view to score.")
    table_schema: _Identifier | None = Field(None, description="For SQL: the table's schema.")
    keep: list[_Identifier] = Field(
        [], max_length=1000, description="For SQL: columns to copy into the result, such as an id."
    )


def write_sql(model: Model, options: SqlOptions) -> bytes:
    """Return a SELECT whose result has the kept columns, and then those of a table of scores."""
    query = DIALECTS[options.dialect]()
    forest = model.forest.without_unused_inputs()
    trees = tree_expressions(query, forest, _inputs(query, model.schema, forest.features))
    offset = [reading.to_sql(query)] if (reading := offset_reading(model.schema)) else []
    raw = [  # in the predictor's order, so that the sums round alike
        query.sum([*trees[output :: forest.n_outputs], query.number(base), *offset])
        for output, base in enumerate(forest.base.tolist())
    ]
    answer = answer_to_sql(model.objective, query, raw)
    if clashes := answer.keys() & set(options.keep):
        message = f"keep names {shown(min(clashes))}, as does the result. Rename it in a view."
        raise GBDTError("invalid_option", message)
    kept = {name: query.column(name) for name in options.keep}
    return query.select(kept | answer, options.table, options.table_schema).encode()


def _inputs(query: Query, schema: Schema, features: Features) -> list[str]:
    """Add the feature stage to the query, and return the name of each input."""
    readings = readings_of(schema)
    encoded = cache(lambda j: readings[j].to_sql(query))
    for j in features.text_columns:
        encoded(j)  # a column of the type text raises an error of its own here
        reason = f"The model reads the words of {shown(schema.columns[j].name)}"
        raise no_sql(reason, "Train it with derived=none.")
    names = []
    for transform in features.transforms:
        [j, *others] = transform.sources
        if schema.columns[j].type == "category" and not (others or transform.is_identity):
            values = transform.by_level(len(schema.columns[j].levels))
            names.append(query.look_up(encoded(j), values.tolist()))
        else:
            names.append(transform.to_sql(query, *map(encoded, transform.sources)))
    return list(map(query.let, names))
