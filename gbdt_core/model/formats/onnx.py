"""Write a model as an ONNX graph that computes in double throughout."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import orjson
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.data import Column
from gbdt_core.errors import GBDTError
from gbdt_core.inputs import Input, derive
from gbdt_core.links import MAX_EXPONENT
from gbdt_core.model import Model
from gbdt_core.model.forest import Forest
from gbdt_core.params import Link

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
BRANCH_LT, BRANCH_MEMBER = 1, 6
MAX_MEMBERS = 2**27  # of 8 bytes each, in a file that protobuf caps at 2 GiB
# Each calendar part holds for so many seconds, and repeats after so many steps: the Gregorian
# calendar does every 400 years. So a table gives it exactly, for any date.
DAY = 86_400
CYCLES = {"hour": (3_600, 24), "weekday": (DAY, 7)}
GREGORIAN = (DAY, 146_097)


class Graph:
    """Collects nodes and constants, under names that no column has."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self.outputs: list[ValueInfoProto] = []
        self._taken = set(taken)
        self._serial = count()

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply an operator to names or to constants, and give the name of its result."""
        result = self._name(f"{operator}_{next(self._serial)}")
        results = [result, self._name(f"{result}_indices")] if operator == "TopK" else [result]
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return result

    def output(self, name: str, source: str, dtype: Any, width: int | None = None) -> None:
        name, kind = self._name(name), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes.append(helper.make_node("Identity", [source], [name]))
        shape: list[str | int] = ["N"] if width is None else ["N", width]
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def _constant(self, value: Any) -> str:
        name = self._name(f"constant_{next(self._serial)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        return wanted


def write_onnx(model: Model) -> bytes:
    schema, forest = model.schema, model.forest
    if not schema.columns:
        raise _inexpressible("The model uses no column to tell the number of rows by")
    columns = [*schema.columns, *([Column(schema.offset, "number")] if schema.offset else [])]
    kinds = {
        c.name: TensorProto.STRING if c.type == "category" else TensorProto.DOUBLE for c in columns
    }
    graph = Graph(list(kinds))
    features = _features(graph, schema.columns, forest.inputs or [Input(0)])
    raw = graph.add("TreeEnsemble", features, domain=ML, **_ensemble(forest))
    raw = graph.add("Add", raw, forest.base)
    if schema.offset:
        raw = graph.add("Add", raw, schema.offset)
    if schema.target.classes is None:
        _answer_numbers(graph, raw, model.link, forest.n_outputs)
    else:
        _answer_classes(graph, raw, model, schema.target.classes)
    inputs = [helper.make_tensor_value_info(name, kind, ["N", 1]) for name, kind in kinds.items()]
    document = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "gbdt", inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
        producer_name="gbdt-service",
    )
    about = {"classes": schema.target.classes, "quantiles": model.quantiles}
    helper.set_model_props(document, {k: orjson.dumps(v).decode() for k, v in about.items() if v})
    serialized: bytes = document.SerializeToString()
    return serialized


def _features(graph: Graph, columns: Sequence[Column], inputs: Sequence[Input]) -> str:
    """The matrix [row, input], as `inputs.derive` makes it."""
    positions: dict[int, str] = {}
    features = []
    for item in inputs:
        column = columns[item.source]
        if column.type != "category":
            is_plain = item.kind == "value"
            features.append(column.name if is_plain else _calendar(graph, column.name, item))
            continue
        if item.source not in positions:
            positions[item.source] = _level_positions(graph, column)
        by_level = _derived(item, np.append(np.arange(len(column.levels)), np.nan))
        features.append(graph.add("Gather", by_level, positions[item.source]))
    return graph.add("Concat", *features, axis=1)


def _derived(item: Input, cells: Floats) -> Floats:
    return derive([Input(0, item.kind, item.n_levels, item.lookup)], cells[:, None])[:, 0]


def _level_positions(graph: Graph, column: Column) -> str:
    """Any other text gets the position after the last level."""
    levels = column.levels or ("",)  # the operator needs a key
    return graph.add(
        "LabelEncoder",
        column.name,
        domain=ML,
        keys_strings=levels,
        values_int64s=range(len(levels)),
        default_int64=len(column.levels),
    )


def _calendar(graph: Graph, seconds: str, item: Input) -> str:
    step, n_steps = CYCLES.get(item.kind, GREGORIAN)
    parts = _derived(item, np.arange(0, n_steps * step, step, dtype=np.float64))
    known = graph.add("Less", graph.add("Abs", seconds), 2.0**53)
    whole = graph.add("Floor", graph.add("Where", known, seconds, 0.0))
    in_cycle = graph.add("Mod", graph.add("Cast", whole, to=TensorProto.INT64), step * n_steps)
    part = graph.add("Gather", parts.astype(np.int16), graph.add("Div", in_cycle, step))
    return graph.add("Where", known, graph.add("Cast", part, to=TensorProto.DOUBLE), np.nan)


def _ensemble(forest: Forest) -> dict[str, Any]:
    """The operator's attributes. It numbers splits and leaves apart, across all trees."""
    if forest.n_trees == 0:
        stump = np.zeros(1, forest.nodes.dtype)
        stump["input"] = -1
        forest = Forest.from_trees(forest.inputs, forest.base, [stump], forest.category_bits)
    nodes, starts = forest.nodes, forest.tree_starts
    tree = np.repeat(np.arange(forest.n_trees), np.diff(starts))
    is_leaf = nodes["input"] < 0
    is_split = ~is_leaf
    is_split[starts[:-1]] = True  # a lone leaf needs a split too, both of whose sides lead to it
    split_number, leaf_number = np.cumsum(is_split) - 1, np.cumsum(is_leaf) - 1
    splits = nodes[is_split]
    by_category = np.isin(
        splits["input"], [i for i, item in enumerate(forest.inputs) if item.kind == "category"]
    )
    sets = _list_the_fewer(forest, splits, np.flatnonzero(by_category))
    attributes = {
        "n_targets": forest.n_outputs,
        "tree_roots": split_number[starts[:-1]],
        "nodes_featureids": splits["input"].clip(0),
        "nodes_modes": _tensor(np.where(by_category, BRANCH_MEMBER, BRANCH_LT), np.uint8),
        "nodes_splits": _tensor(splits["threshold"]),
        "nodes_missing_value_tracks_true": splits["missing_left"].astype(int),
        "leaf_targetids": tree[is_leaf] % forest.n_outputs,
        "leaf_weights": _tensor(nodes["value"][is_leaf]),
    }
    for side, branch in (("left", "true"), ("right", "false")):
        child = starts[tree[is_split]] + np.where(splits["input"] < 0, 0, splits[side])
        attributes[f"nodes_{branch}leafs"] = is_leaf[child].astype(int)
        attributes[f"nodes_{branch}nodeids"] = np.where(is_leaf, leaf_number, split_number)[child]
    if sets:
        attributes["membership_values"] = _tensor(np.concatenate(sets))
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in attributes.items()}


def _list_the_fewer(forest: Forest, splits: Records, by_category: Ints) -> list[Floats]:
    """Each category split's levels, closed by NaN. Where most go left, its sides are swapped."""
    sets, n_members = [], 0
    for n in by_category:
        split, listed = splits[n], forest.left_levels(splits[n])
        if 2 * np.count_nonzero(listed) > len(listed):
            split["left"], split["right"] = split["right"], split["left"]
            split["missing_left"], listed = not split["missing_left"], ~listed
        levels = np.flatnonzero(listed) if listed.any() else [-1]  # a set may not be empty
        sets.append(np.append(levels, np.nan))
        n_members += len(levels) + 1
        if n_members > MAX_MEMBERS:
            raise _inexpressible(f"The model's splits list over {MAX_MEMBERS:,} levels in all")
    return sets


def _inexpressible(reason: str) -> GBDTError:
    return GBDTError("unsupported_model", f"{reason}, so it has no ONNX graph. Export it as json.")


def _tensor(cells: Any, dtype: Any = np.float64) -> TensorProto:
    return numpy_helper.from_array(np.ascontiguousarray(cells, dtype))


def _answer_numbers(graph: Graph, raw: str, link: Link, n_outputs: int) -> None:
    if link == "sort":
        in_order = graph.add("TopK", raw, [n_outputs], largest=0)
        graph.output("prediction", in_order, np.float64, n_outputs)
        return
    number = _exp(graph, raw) if link == "log" else raw
    graph.output("prediction", graph.add("Squeeze", number, [1]), np.float64)


def _answer_classes(graph: Graph, raw: str, model: Model, classes: Sequence[Any]) -> None:
    if model.link == "softmax":
        probabilities = graph.add("Softmax", raw, axis=1)
    else:
        if model.link == "logit":
            odds_against = _exp(graph, graph.add("Neg", raw))
            positive = graph.add("Div", 1.0, graph.add("Add", 1.0, odds_against))
        else:
            positive = graph.add("Clip", raw, 0.0, 1.0)
        probabilities = graph.add("Concat", graph.add("Sub", 1.0, positive), positive, axis=1)
    if len(classes) == 2:
        wins = graph.add("Greater", graph.add("Gather", probabilities, 1, axis=1), model.threshold)
        decided = graph.add("Cast", wins, to=TensorProto.INT64)
    else:
        decided = graph.add("ArgMax", probabilities, axis=1, keepdims=0)
    labels = np.array(classes)
    if labels.dtype.kind not in "bif":
        labels = np.array([str(label) for label in classes], dtype=object)
    graph.output("prediction", graph.add("Gather", labels, decided), labels.dtype)
    graph.output("probabilities", probabilities, np.float64, len(classes))


def _exp(graph: Graph, exponent: str) -> str:
    return graph.add("Exp", graph.add("Min", exponent, MAX_EXPONENT))
