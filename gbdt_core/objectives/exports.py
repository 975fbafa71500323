"""Write an objective's answer as part of an ONNX graph or of an SQL query.

A link writes its own inverse, so a new loss needs nothing here. A new task does.
"""

from collections.abc import Sequence

import numpy as np

from gbdt_core.codegen.graph import INT64, Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.objectives.base import Objective
from gbdt_core.objectives.classification import Binary, BinarySquaredError, Classification
from gbdt_core.objectives.several import MultiLabel, Several


def answer_to_onnx(objective: Objective, graph: Graph, raw: str) -> None:
    """Add the outputs to a graph, in which `raw` names the raw scores [row, output]."""
    if isinstance(objective, Classification):
        _classes_to_onnx(objective, graph, raw)
        return
    n_outputs = objective.n_outputs
    response = objective.link.to_onnx(graph, raw, n_outputs)
    if isinstance(objective, MultiLabel):
        # The prediction is true for a last class, since the targets' classes may differ.
        is_last = graph.add("Greater", response, objective.threshold)
        graph.output("prediction", is_last, np.bool_, n_outputs)
        graph.output("target_probabilities", response, np.float64, n_outputs)
    elif isinstance(objective, Several) or n_outputs > 1:
        graph.output("prediction", response, np.float64, n_outputs)
    else:
        graph.output("prediction", graph.add("Squeeze", response, [1]), np.float64)


def answer_to_sql(objective: Objective, query: Query, raw: Sequence[str]) -> dict[str, str]:
    """Return the objective's `answer_columns` as expressions, given the raw scores' names."""
    if isinstance(objective, Classification):
        return _classes_to_sql(objective, query, raw)
    if isinstance(objective, Several):
        by_part = [answer_to_sql(part, query, [raw[k]]) for k, part in enumerate(objective.parts)]
        return objective.join_columns(by_part)
    names = objective.answer_columns(np.zeros((1, objective.n_outputs)))
    return dict(zip(names, objective.link.to_sql(query, raw), strict=True))


def _classes_to_onnx(objective: Classification, graph: Graph, raw: str) -> None:
    classes = np.array(objective.target.classes)
    if classes.dtype.kind not in "bif":
        classes = np.array([str(label) for label in objective.output_names], dtype=object)
    probabilities = _onnx_probabilities(objective, graph, raw)
    if len(classes) == 2:
        of_last = graph.add("Gather", probabilities, 1, axis=1)
        decided = graph.add("Cast", graph.add("Greater", of_last, objective.threshold), to=INT64)
    else:
        decided = graph.add("ArgMax", probabilities, axis=1, keepdims=0)
    graph.output("prediction", graph.add("Gather", classes, decided), classes.dtype)
    graph.output("probabilities", probabilities, np.float64, len(classes))


def _onnx_probabilities(objective: Classification, graph: Graph, raw: str) -> str:
    """Add the probabilities [row, class] to a graph, and return their name."""
    if not isinstance(objective, Binary):
        return objective.link.to_onnx(graph, raw, objective.n_outputs)
    if isinstance(objective, BinarySquaredError):
        of_last = graph.add("Clip", raw, 0.0, 1.0)
    else:
        of_last = objective.link.to_onnx(graph, raw, 1)
    return graph.add("Concat", graph.add("Sub", 1.0, of_last), of_last, axis=1)


def _classes_to_sql(objective: Classification, query: Query, raw: Sequence[str]) -> dict[str, str]:
    probabilities = list(map(query.let, _sql_probabilities(objective, query, raw)))
    classes = objective.output_names
    is_mixed = len({isinstance(label, str) for label in classes}) > 1
    labels = list(map(query.literal, objective.spellings if is_mixed else classes))
    if len(labels) == 2:
        is_last = f"{probabilities[1]} > {query.number(objective.threshold)}"
        decided = query.case(f"({is_last})", zip(("FALSE", "TRUE"), labels, strict=True))
    else:
        highest = query.greatest(probabilities)
        decided = query.case(highest, zip(probabilities, labels, strict=True))
    columns = {"prediction": decided}
    for spelling, probability in zip(objective.spellings, probabilities, strict=True):
        columns[f"probability_{spelling}"] = probability
    return columns


def _sql_probabilities(objective: Classification, query: Query, raw: Sequence[str]) -> list[str]:
    """Return an expression for the probability of each class."""
    if not isinstance(objective, Binary):
        return objective.link.to_sql(query, raw)
    if isinstance(objective, BinarySquaredError):
        of_last = query.let(query.clip(raw[0], 0.0, 1.0))
    else:
        of_last = query.let(objective.link.to_sql(query, raw)[0])
    return [f"1 - {of_last}", of_last]
