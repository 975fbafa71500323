"""Write a model as an ONNX graph that computes in double throughout."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import orjson

from gbdt_core.codegen.graph import ML, Graph, no_onnx
from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.data.reading import AnyReading, offset_reading, readings_of
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.features import Features
from gbdt_core.model import Model
from gbdt_core.model.forest import Forest
from gbdt_core.objectives.exports import answer_to_onnx

OPSETS = {"": 21, ML: 5}
BRANCH_LT, BRANCH_MEMBER = 1, 6  # TreeEnsemble's codes for a split by threshold and by set
MAX_MEMBERS = 2**27  # each listed level takes 8 bytes, and protobuf caps a file at 2 GiB


def write_onnx(model: Model) -> bytes:
    """Return a graph with one input [row, 1] for each column, and the objective's outputs."""
    if find_spec("onnx") is None:
        message = 'ONNX export needs an extra. Install it with: pip install ".[onnx]"'
        raise GBDTError("missing_extra", message)
    schema = model.schema
    forest = model.forest.without_unused_inputs()
    readings = readings_of(schema)
    offset = offset_reading(schema)
    taken = [reading for reading in readings if reading.column.type != "text"]
    input_types = {each.column.name: each.onnx_type for each in filter(None, [*taken, offset])}
    graph = Graph(input_types)
    inputs = _inputs(graph, readings, forest.features)
    if not (inputs or taken):
        raise no_onnx("The model uses no column but text to tell the number of rows by")
    # A forest with no splits still needs a matrix, for its number of rows.
    matrix = graph.add("Concat", *inputs, axis=1) if inputs else taken[0].to_onnx(graph)
    raw = graph.add("TreeEnsemble", matrix, domain=ML, **_ensemble(forest))
    raw = graph.add("Add", raw, forest.base)
    if offset:
        raw = graph.add("Add", raw, offset.to_onnx(graph))
    answer_to_onnx(model.objective, graph, raw)
    about = {"classes": schema.target.classes, "quantiles": model.objective.describe()["quantiles"]}
    metadata = {key: orjson.dumps(value).decode() for key, value in about.items() if value}
    return _serialize(graph, input_types, metadata)


def _serialize(graph: Graph, input_types: dict[str, int], metadata: dict[str, str]) -> bytes:
    """Return the file of a graph with these inputs. Array attributes become tensors."""
    from onnx import helper, numpy_helper  # an optional dependency

    def node(operator: str, inputs: list[str], outputs: list[str], given: dict[str, Any]) -> Any:
        tensors = {k: numpy_helper.from_array(v) for k, v in given.items() if type(v) is np.ndarray}
        return helper.make_node(operator, inputs, outputs, **(given | tensors))

    describe, type_of = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype
    proto = helper.make_graph(
        [node(*each) for each in graph.nodes],
        "gbdt",
        [describe(name, kind, ["N", 1]) for name, kind in input_types.items()],
        [describe(name, type_of(t), ["N", n] if n else ["N"]) for name, t, n in graph.outputs],
        [numpy_helper.from_array(value, name) for name, value in graph.constants.items()],
    )
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    file = helper.make_model_gen_version(proto, opset_imports=opsets, producer_name="gbdt-service")
    helper.set_model_props(file, metadata)
    return bytes(file.SerializeToString())


def _inputs(graph: Graph, readings: Sequence[AnyReading], features: Features) -> list[str]:
    """Add the feature stage to the graph, and return the name of each input [row, 1]."""
    encoded = cache(lambda j: readings[j].to_onnx(graph))
    for j in features.text_columns:
        encoded(j)  # a column of the type text raises an error of its own here
        reason = f"The model reads the words of {shown(readings[j].column.name)}"
        raise no_onnx(reason, "Train it with derived=none.")
    names = []
    for transform in features.transforms:
        [j, *others] = transform.sources
        column = readings[j].column
        if column.type == "category" and not (others or transform.is_identity):
            names.append(graph.look_up(encoded(j), transform.by_level(len(column.levels))))
        else:
            names.append(transform.to_onnx(graph, *map(encoded, transform.sources)))
    return names


def _ensemble(forest: Forest) -> dict[str, Any]:
    """Return the attributes of the TreeEnsemble operator.

    It numbers splits and leaves separately, across all trees.
    """
    if forest.n_trees == 0:
        stump = np.zeros(1, forest.nodes.dtype)
        stump["input"] = -1
        forest = Forest.from_trees(forest.features, forest.base, [stump], forest.category_bits)
    nodes, starts = forest.nodes, forest.tree_starts
    tree = np.repeat(np.arange(forest.n_trees), np.diff(starts))
    is_leaf = nodes["input"] < 0
    is_split = ~is_leaf
    is_split[starts[:-1]] = True  # a lone leaf needs a split too, both of whose sides lead to it
    split_number, leaf_number = np.cumsum(is_split) - 1, np.cumsum(is_leaf) - 1
    splits = nodes[is_split]
    by_category = np.isin(splits["input"], np.flatnonzero(forest.features.n_levels >= 0))
    sets = _membership_sets(forest, splits, np.flatnonzero(by_category))
    attributes = {
        "n_targets": forest.n_outputs,
        "tree_roots": split_number[starts[:-1]].tolist(),
        "nodes_featureids": splits["input"].clip(0).tolist(),
        "nodes_modes": np.where(by_category, BRANCH_MEMBER, BRANCH_LT).astype(np.uint8),
        "nodes_splits": splits["threshold"],
        "nodes_missing_value_tracks_true": splits["missing_left"].astype(int).tolist(),
        "leaf_targetids": (tree[is_leaf] % forest.n_outputs).tolist(),
        "leaf_weights": nodes["value"][is_leaf],
    }
    number = np.where(is_leaf, leaf_number, split_number)
    for side, branch in (("left", "true"), ("right", "false")):
        child = starts[tree[is_split]] + np.where(splits["input"] < 0, 0, splits[side])
        attributes[f"nodes_{branch}leafs"] = is_leaf[child].astype(int).tolist()
        attributes[f"nodes_{branch}nodeids"] = number[child].tolist()
    return attributes | ({"membership_values": np.concatenate(sets)} if sets else {})


def _membership_sets(forest: Forest, splits: Records, by_category: Ints) -> list[Floats]:
    """Return the levels that each split at `by_category` sends left, each set ending in NaN.

    Where most levels go left, the split's sides are swapped in place, to keep the file small.
    """
    sets = []
    n_members = 0
    for n in by_category:
        split = splits[n]
        listed = forest.left_levels(splits[n])
        if 2 * np.count_nonzero(listed) > len(listed):
            split["left"], split["right"] = split["right"], split["left"]
            split["missing_left"] = not split["missing_left"]
            listed = ~listed
        levels = np.flatnonzero(listed) if listed.any() else [-1]  # a set may not be empty
        sets.append(np.append(levels, np.nan))
        n_members += len(levels) + 1
        if n_members > MAX_MEMBERS:
            raise no_onnx(f"The model's splits list over {MAX_MEMBERS:,} levels in all")
    return sets
