"""What the importers of other libraries' models have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints, Records
from gbdt_core.data import Column, Schema
from gbdt_core.errors import GBDTError, Notice, malformed
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.forest import VERSION, Forest, fingerprint
from gbdt_core.model.formats.refusals import unsupported
from gbdt_core.model.model import Model, Report
from gbdt_core.objectives.links import Link
from gbdt_core.objectives.registry import imported_objective

# A short file can name many levels and many splits, and each split takes a bit for every level.
MAX_CATEGORY_BYTES = 2**26


@dataclass(frozen=True)
class Names:
    """What another library's file does not say, or says in a garbled form."""

    target: str | None = None
    feature_names: Sequence[str] | None = None
    classes: Sequence[Any] | None = None


@dataclass(frozen=True)
class CodedLevels:
    """A category's levels, and the rising integer codes by which its splits list them."""

    names: tuple[str, ...]
    codes: Ints


@dataclass(frozen=True)
class ForeignTree:
    """Nodes in the source's order, root first."""

    nodes: Records
    listed: dict[int, Ints]  # for each category split, the codes that it names


@dataclass(frozen=True)
class ForeignModel:
    """A model as its file describes it. Nothing here is trusted yet."""

    library: str
    features: Sequence[str]
    levels: dict[int, CodedLevels]  # by feature, for the categories
    link: Link
    base: Floats
    trees: Sequence[ForeignTree]  # round by round
    listed_go_left: bool
    params: dict[str, Any]
    warnings: Sequence[Notice] = ()


def adopt(foreign: ForeignModel, names: Names) -> Model:
    """Make the model one of ours."""
    columns, target = _columns(foreign, names), names.target or "target"
    objective = imported_objective(foreign.link.name, len(foreign.base), target, names.classes)
    schema = Schema(columns, objective.target)
    if schema.target.name in {column.name for column in schema.columns}:
        raise _misnamed(f'A feature is called "{schema.target.name}". Give target another name.')
    forest = _forest(foreign)
    forest.validate(columns)
    provenance = {
        "version": VERSION,
        "imported_from": foreign.library,
        "fingerprint": fingerprint(schema, forest, objective),
    }
    report = Report(
        "imported", params=foreign.params, provenance=provenance, warnings=list(foreign.warnings)
    )
    return Model(schema, forest, objective, report)


def _columns(foreign: ForeignModel, names: Names) -> tuple[Column, ...]:
    features = foreign.features if names.feature_names is None else names.feature_names
    if len(features) != len(foreign.features):
        raise _misnamed(
            f"feature_names has {len(features)} names, but the model has "
            f"{len(foreign.features)} features. Name each of them, in order."
        )
    if not all(features) or len(set(features)) < len(features):
        raise _misnamed("A feature's name is empty or repeated. Give feature_names that differ.")
    if any(len(set(each.names)) < len(each.names) for each in foreign.levels.values()):
        raise malformed("a category has the same level twice")
    # The files do not say which columns had missing values, so none is warned about.
    return tuple(
        Column(name, "category", foreign.levels[i].names, has_missing=True)
        if i in foreign.levels
        else Column(name, "number", has_missing=True)
        for i, name in enumerate(features)
    )


def _misnamed(message: str) -> GBDTError:
    return GBDTError("invalid_option", message)


def _forest(foreign: ForeignModel) -> Forest:
    n_levels = {i: len(levels.names) for i, levels in foreign.levels.items()}
    features = Features(Identity(i, n_levels.get(i)) for i in range(len(foreign.features)))
    is_category = features.n_levels >= 0
    bits, trees = bytearray(), []
    for tree in foreign.trees:
        order = _parents_first(tree.nodes)
        for node in _category_splits(tree, order, is_category):
            codes = foreign.levels[tree.nodes["input"][node]].codes
            goes_left = np.isin(codes, tree.listed[node], invert=not foreign.listed_go_left)
            tree.nodes["category_start"][node] = len(bits)
            bits += np.packbits(goes_left, bitorder="little").tobytes()
            if len(bits) > MAX_CATEGORY_BYTES:
                what = f"more than {8 * MAX_CATEGORY_BYTES:,} category splits times levels"
                raise unsupported(what, "Merge the rare levels.")
        trees.append(_renumbered(tree.nodes, order))
    return Forest.from_trees(features, foreign.base, trees, np.array(bits, np.uint8))


def _parents_first(nodes: Records) -> Ints:
    """The nodes that the root leads to, breadth first. Pruning leaves others behind."""
    inputs, left, right = (nodes[name].tolist() for name in ("input", "left", "right"))
    order, seen = [0], {0}
    for node in order:
        for child in (left[node], right[node]) if inputs[node] >= 0 else ():
            if not 0 <= child < len(nodes):
                raise malformed("a child lies outside its tree")
            if child in seen:
                raise malformed("a tree has a cycle, or a node with two parents")
            seen.add(child)
            order.append(child)
    return np.array(order)


def _category_splits(tree: ForeignTree, order: Ints, is_category: Bools) -> list[int]:
    splits = order[tree.nodes["input"][order] >= 0]
    features = tree.nodes["input"][splits]
    if (features >= len(is_category)).any():
        raise malformed("a split's feature is out of range")
    on_categories: list[int] = splits[is_category[features]].tolist()
    if set(on_categories) != tree.listed.keys() & splits.tolist():
        raise malformed("a feature is split both as a number and as a category")
    return on_categories


def _renumbered(nodes: Records, order: Ints) -> Records:
    ordered = nodes[order]
    splits = np.flatnonzero(ordered["input"] >= 0)
    ordered["left"] = ordered["right"] = 0
    ordered["left"][splits] = 2 * np.arange(len(splits)) + 1
    ordered["right"][splits] = ordered["left"][splits] + 1
    return ordered
