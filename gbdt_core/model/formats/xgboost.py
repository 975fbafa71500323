"""Read the JSON or the UBJSON that XGBoost's `save_model` writes."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, FailFast, Field, Json, ValidationError
from ubjson import decoder as ubjson  # the C decoder allocates whatever length an array claims

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.schema import Task
from gbdt_core.data.table.cells import shown, text_of
from gbdt_core.errors import GBDTError, Notice, malformed
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.model.forest import NODE
from gbdt_core.model.formats import importing
from gbdt_core.model.formats.imported_model import ImportedModel
from gbdt_core.model.formats.importing import CategoryCodes, ImportedTree, Names, unsupported
from gbdt_core.objectives.links import Link, Log, Logit, Softmax

LINKS: dict[str, Link] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror"), Link()),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror", "binary:logitraw"), Link()),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), Link()),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), Log()),
    **dict.fromkeys(("survival:cox", "survival:aft"), Log()),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), Logit()),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), Softmax()),
}
TASKS: dict[str, Sequence[Task]] = {  # as in `ImportedModel`
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), ("ranking", "regression")),
    "survival:cox": ("survival", "regression"),
    "reg:logistic": ("regression", "binary"),
}
# A model trained on integer codes does not say how many there were, so this many past the last
# that a split lists become levels, as far as the size of the file allows.
SPARE_CODES = 256
_UBJSON = re.compile(rb"\{[LliIU#$]")
# A key's empty list, past which the library reads a byte too far where it has no C extension.
_EMPTY_LIST = re.compile(rb"(?<=[a-z_]{3})\[#L\0{8}(?=L\0{7}|})")
_EMPTY_TYPE = re.compile(rb"[\[{]\$[ZTFN]#[LliIU]")

# The classes below are the parts of the file that are read. Each list stops at its first fault.
T = TypeVar("T")
ListOf = Annotated[list[T], FailFast()]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Indices = ListOf[Annotated[int, Field(ge=0, lt=2**31)]]


class TreeParam(BaseModel):
    size_leaf_vector: int = 1


class Tree(BaseModel):
    tree_param: TreeParam
    left_children: ListOf[Int32]
    right_children: ListOf[Int32]
    split_indices: Indices
    split_conditions: ListOf[float]  # a split's threshold, or a leaf's value
    default_left: ListOf[bool]
    loss_changes: ListOf[float]
    sum_hessian: ListOf[float]
    split_type: Indices = []
    categories: Indices = []
    categories_nodes: Indices = []
    categories_sizes: Indices = []


class Encoding(BaseModel):
    """A column's levels: integers, or the bytes of texts that start at `offsets`."""

    values: ListOf[int] = []
    offsets: Indices = []


class Categories(BaseModel):
    enc: ListOf[Encoding] = []


class EnsembleParam(BaseModel):
    num_parallel_tree: int = Field(1, ge=1)


class Ensemble(BaseModel):
    gbtree_model_param: EnsembleParam = EnsembleParam()
    trees: ListOf[Tree] = []
    tree_info: Indices = []  # each tree's output
    iteration_indptr: Indices = []
    cats: Categories | None = None  # since XGBoost 3.1
    weight_drop: ListOf[float] = []  # each tree's weight under dropout, since XGBoost 3.3


class InnerBooster(BaseModel):
    model: Ensemble


class Booster(BaseModel):
    name: str
    model: Ensemble | None = None
    # Where earlier releases keep the trees of dart, and their weights.
    gbtree: InnerBooster | None = None
    weight_drop: ListOf[float] = []


class Shape(BaseModel):
    base_score: str
    num_feature: int
    num_class: int = 0
    num_target: int = 1


class Objective(BaseModel):
    name: str


class SavedEstimator(BaseModel):
    """What one of XGBoost's scikit-learn estimators says of itself."""

    kind: str = Field("", alias="_estimator_type")
    missing: float | None = None  # before XGBoost 2


class Attributes(BaseModel):
    best_iteration: int | None = Field(None, ge=0)
    scikit_learn: Json[SavedEstimator] | None = None


class Learner(BaseModel):
    attributes: Attributes = Attributes()
    feature_names: ListOf[str] = []
    feature_types: ListOf[str] = []
    gradient_booster: Booster
    learner_model_param: Shape
    objective: Objective


class File(BaseModel):
    learner: Learner


def read_xgboost(data: bytes, names: Names, limits: Limits) -> Model:
    """Return the model in the bytes of an XGBoost file."""
    learner = _parse(data).learner
    shape, objective = learner.learner_model_param, learner.objective.name
    importing.check_supported("objective", objective, LINKS)
    n_outputs = shape.num_class or shape.num_target
    importing.check_count(limits, "max_classes", n_outputs, "classes")
    importing.check_count(limits, "max_columns", shape.num_feature, "features")
    column_names = learner.feature_names or [f"f{i}" for i in range(shape.num_feature)]
    n_types = len(learner.feature_types)
    if len(column_names) != shape.num_feature or n_types not in (0, shape.num_feature):
        raise malformed("num_feature does not match the features' names or types")
    ensemble, weights = _ensemble(learner.gradient_booster)
    importing.check_size(limits, "max_trees", len(ensemble.trees), "trees")
    n_trees, warnings = _trees_in_use(ensemble, learner.attributes, n_outputs)
    order = _round_by_round(ensemble.tree_info[:n_trees], n_outputs)
    trees = [_tree(ensemble.trees[t], weights[t]) for t in order]
    given = names.levels_by_column(column_names)
    encodings = ensemble.cats.enc if ensemble.cats else []
    named = {i: e for i, e in enumerate(encodings) if e.values and i not in given}
    categories = _categories(learner.feature_types, named, trees, len(data))
    if ensemble.cats is None:
        for position, name in enumerate(learner.feature_names):
            if position in categories and position not in given:
                raise _unnamed_levels_error(name)
    link = LINKS[objective]
    # A base_margin takes the place of the base score.
    base = np.zeros(n_outputs) if names.offset else _base(shape.base_score, link, n_outputs)
    tasks = TASKS.get(objective, ())
    model = ImportedModel(
        "xgboost",
        objective,
        link,
        tasks,
        column_names,
        categories,
        base,
        trees,
        absent_is_missing=True,
    )
    if estimator := learner.attributes.scikit_learn:
        names = _completed(names, estimator)
    return model.with_levels(given).build(names, listed_go_left=False, warnings=warnings)


def _parse(data: bytes) -> File:
    """Return the parts that are read of a JSON or UBJSON file."""
    try:
        if _UBJSON.match(data):
            return File.model_validate(_from_ubjson(data))
        return File.model_validate_json(data)
    except ValidationError as error:
        if error.errors(include_input=False)[0]["loc"] in ((), ("learner",)):
            wanted = "the JSON or the UBJSON that XGBoost's save_model writes"
            raise importing.WrongFormatError(wanted) from None
        raise importing.malformed_field(error) from None


def _completed(names: Names, estimator: SavedEstimator) -> Names:
    """Return the user's names, and what the estimator that saved the file adds to them."""
    if estimator.kind == "classifier" and names.task is None:
        names = replace(names, task="binary")
    if estimator.missing is not None and math.isfinite(estimator.missing):
        names = replace(names, missing_values=[*names.missing_values, text_of(estimator.missing)])
    return names


def _from_ubjson(data: bytes) -> Any:
    """Return what a UBJSON file holds."""
    if _EMPTY_TYPE.search(data):  # an array of these takes no bytes, whatever length it claims
        raise malformed("its UBJSON has an array of a type that XGBoost never writes")
    try:
        return ubjson.loadb(_EMPTY_LIST.sub(b"[]", data), no_bytes=True, object_hook=_checked)
    except (ubjson.DecoderException, RecursionError, MemoryError, OverflowError, ValueError):
        raise malformed("its UBJSON is damaged") from None


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    """Refuse a UBJSON object with a high-precision number, which could take hours to convert."""
    for value in fields.values():
        if Decimal in map(type, value if isinstance(value, list) else [value]):
            raise ValueError("XGBoost writes no high-precision numbers")
    return fields


def _ensemble(booster: Booster) -> tuple[Ensemble, list[float]]:
    """Return a booster's trees, and the weight of each."""
    importing.check_supported("booster", booster.name, ("gbtree", "dart"))
    ensemble = booster.gbtree.model if booster.gbtree else booster.model
    if ensemble is None:
        raise malformed("it has no trees")
    weights = ensemble.weight_drop or booster.weight_drop or [1.0] * len(ensemble.trees)
    if not len(ensemble.trees) == len(ensemble.tree_info) == len(weights):
        raise malformed("tree_info or weight_drop does not match the trees")
    if any(tree.tree_param.size_leaf_vector > 1 for tree in ensemble.trees):
        raise unsupported('multi_strategy="multi_output_tree"')
    return ensemble, weights


def _trees_in_use(
    ensemble: Ensemble, attributes: Attributes, n_outputs: int
) -> tuple[int, list[Notice]]:
    """Return how many trees to keep, and any warning.

    After early stopping, XGBoost's estimators predict with the rounds up to the best, but a Booster
    uses them all. The model does as the kind that saved it would.
    """
    n_trees = len(ensemble.trees)
    best = attributes.best_iteration
    per_round = n_outputs * ensemble.gbtree_model_param.num_parallel_tree
    starts: Sequence[int] = ensemble.iteration_indptr or range(0, n_trees, per_round)
    if best is None or best + 1 >= len(starts) or starts[best + 1] >= n_trees:
        return n_trees, []
    if attributes.scikit_learn is not None:
        return starts[best + 1], []
    advice = (
        "The file has rounds after its best one, and all are used, as in Booster.predict. "
        f"Predict with n_rounds={starts[best + 1] // n_outputs} to stop at the best."
    )
    return n_trees, [Notice("rounds_after_best", None, advice)]


def _round_by_round(outputs: list[int], n_outputs: int) -> list[int]:
    """Return the order that puts trees round by round, given the output of each.

    With `num_parallel_tree`, a round has several trees for each output, side by side. Here each of
    them gets a round of its own.
    """
    if sorted(outputs) != np.repeat(range(n_outputs), len(outputs) // n_outputs).tolist():
        raise malformed("tree_info does not give each output the same number of trees")
    by_output = np.argsort(outputs, kind="stable").reshape(n_outputs, len(outputs) // n_outputs)
    order: list[int] = by_output.T.ravel().tolist()
    return order


def _base(text: str, link: Link, n_outputs: int) -> Floats:
    """Return the base value [output] from `base_score`.

    That is on the scale of predictions, except under softmax.
    """
    try:
        scores = _as_float32([float(word) for word in text.strip("[]").split(",", n_outputs)])
        scores = np.broadcast_to(scores, n_outputs).copy()
    except ValueError:
        raise malformed("base_score is not a number for each output") from None
    return link.forward(scores)


def _as_float32(numbers: list[float]) -> Floats:
    return np.array(numbers).astype(np.float32).astype(np.float64)


def _tree(tree: Tree, weight: float) -> ImportedTree:
    """Read one tree, whose leaves count with this `weight`."""
    fields: dict[str, Sequence[float]] = {
        "left": tree.left_children,
        "right": tree.right_children,
        "input": tree.split_indices,
        "missing_left": tree.default_left,
        "gain": tree.loss_changes,
        "cover": tree.sum_hessian,
    }
    nodes = np.zeros(len(tree.split_conditions), NODE)
    for name, cells in fields.items():
        if not 0 < len(cells) == len(nodes):
            raise malformed("a tree's arrays are empty or differ in length")
        nodes[name] = cells
    is_leaf = nodes["left"] == -1
    conditions = _as_float32(tree.split_conditions)
    nodes["input"][is_leaf] = -1
    nodes["gain"][is_leaf] = 0
    nodes["value"] = np.where(is_leaf, conditions * weight, 0)
    nodes["threshold"] = np.where(is_leaf, 0, _float64_thresholds(conditions))
    listed = _category_sets(tree, len(nodes))
    nodes["threshold"][list(listed)] = 0
    return ImportedTree(nodes, {node: codes for node, codes in listed.items() if not is_leaf[node]})


def _float64_thresholds(conditions: Floats) -> Floats:
    """Return each float64 `t` for which `x < t` exactly when `float32(x) < condition`."""
    below = np.nextafter(conditions.astype(np.float32), np.float32(-np.inf))
    halfway = (conditions + below) / 2
    rounds_up = halfway.astype(np.float32) == conditions
    return np.where(rounds_up, halfway, np.nextafter(halfway, np.inf))


def _category_sets(tree: Tree, n_nodes: int) -> dict[int, Ints]:
    """Return the codes that each category split sends right, by node."""
    nodes = tree.categories_nodes
    bounds = np.cumsum([0, *tree.categories_sizes])
    if (
        len(nodes) != len(tree.categories_sizes)
        or bounds[-1] != len(tree.categories)
        or nodes != np.flatnonzero(tree.split_type).tolist()
        or len(tree.split_type) > n_nodes
    ):
        raise malformed("a set of categories is out of range")
    codes = np.array(tree.categories, np.int64)
    return {node: codes[a:b] for node, (a, b) in zip(nodes, pairwise(bounds), strict=True)}


def _categories(
    types: list[str], named: dict[int, Encoding], trees: Sequence[ImportedTree], n_bytes: int
) -> dict[int, CategoryCodes]:
    """Return each category's levels, by column. If the file has no names, codes stand in."""
    listed = {i: [np.zeros(0, np.int64)] for i, kind in enumerate(types) if kind == "c"}
    for tree in trees:
        for node, codes in tree.listed.items():
            listed.setdefault(int(tree.nodes["input"][node]), []).append(codes)
    found = {}
    for i, parts in listed.items():
        if i in named:
            found[i] = CategoryCodes.named(_level_names(named[i]))
            continue
        codes = np.unique(np.concatenate(parts))
        spare = int(codes.max(initial=0)) + 1  # to XGBoost, all codes that no split lists are alike
        n_first = min(spare - 1 + SPARE_CODES, n_bytes // len(listed))
        codes = np.union1d(np.append(codes, spare), np.arange(n_first))
        levels = tuple(map(str, codes.tolist()))
        found[i] = CategoryCodes(levels, codes, int(np.searchsorted(codes, spare)))
    importing.check_levels(sum(len(each.levels) for each in found.values()))
    return found


def _unnamed_levels_error(name: str) -> GBDTError:
    """Refuse a data frame's category, of which XGBoost before 3.1 kept only the codes."""
    message = (
        f"The file does not name the levels of {shown(name)}, so they cannot be matched to its "
        "splits. Set level_order to those levels, in the order of their codes. If the column "
        "holds the codes themselves, list 0, 1, 2 and so on."
    )
    return GBDTError("unsupported_model", message, name)


def _level_names(encoding: Encoding) -> tuple[str, ...]:
    """Return the names of one column's levels, in the order of their codes."""
    offsets = encoding.offsets
    if not offsets:
        return tuple(map(str, encoding.values))
    if not all(0 <= byte < 128 for byte in encoding.values):
        # XGBoost counts characters and then stores that many bytes, so later names shift.
        raise unsupported(
            "category names outside ASCII",
            "XGBoost garbles them in its file. List them in level_order, in their codes' order.",
        )
    if offsets != sorted(offsets) or offsets[-1] != len(encoding.values):
        raise malformed("the offsets of a category's names are out of range")
    text = bytes(encoding.values).decode()
    return tuple(text[start:stop] for start, stop in pairwise(offsets))
