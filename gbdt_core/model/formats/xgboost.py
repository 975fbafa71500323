"""What an XGBoost model means, in our terms."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.cells import text_of
from gbdt_core.errors import Notice, malformed
from gbdt_core.limits import Limits
from gbdt_core.model.forest import NODE
from gbdt_core.model.formats.foreign import CodedLevels, ForeignModel, ForeignTree
from gbdt_core.model.formats.refusals import check_count, check_levels, check_size, unsupported
from gbdt_core.model.formats.xgboost_file import (
    Attributes,
    Booster,
    Encoding,
    Ensemble,
    Tree,
    parse,
)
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
# A model trained on integer codes does not say how many there were. Codes past the last that a
# split lists are not missing values to XGBoost, so this many more count as levels.
SPARE_CODES = 256


def read_xgboost(data: bytes, limits: Limits) -> ForeignModel:
    learner = parse(data)
    shape, objective = learner.learner_model_param, learner.objective.name
    if objective not in LINKS:
        raise unsupported(f'the objective "{objective[:50]}"', f"These can be: {', '.join(LINKS)}.")
    if shape.num_target != 1:
        raise unsupported("several targets or quantiles", "Train one model for each.")
    n_outputs = shape.num_class or 1
    check_count("classes", n_outputs, limits.max_classes)
    check_count("features", shape.num_feature, limits.max_columns)
    features = learner.feature_names or [f"f{i}" for i in range(shape.num_feature)]
    if len(features) != shape.num_feature or len(learner.feature_types) not in (0, len(features)):
        raise malformed("num_feature does not match the features' names or types")
    ensemble, weights = _ensemble(learner.gradient_booster)
    check_size(limits, "max_trees", len(ensemble.trees), "trees")
    n_trees, warnings = _trees_in_use(ensemble, learner.attributes, n_outputs)
    order = _round_by_round(ensemble.tree_info[:n_trees], n_outputs)
    trees = [_tree(ensemble.trees[t], weights[t]) for t in order]
    return ForeignModel(
        library="xgboost",
        features=features,
        levels=_levels(learner.feature_types, ensemble.cats.enc, trees),
        link=LINKS[objective],
        base=_base(shape.base_score, LINKS[objective], n_outputs),
        trees=trees,
        listed_go_left=False,
        params={"objective": objective},
        warnings=warnings,
    )


def _ensemble(booster: Booster) -> tuple[Ensemble, list[float]]:
    """The trees, and the weight of each."""
    if booster.name not in ("gbtree", "dart"):
        raise unsupported(f'the booster "{booster.name[:50]}"', "These can be: gbtree, dart.")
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
    """After early stopping, XGBoost's estimators stop at the best round. A Booster goes on."""
    n_trees, best = len(ensemble.trees), attributes.best_iteration
    starts: Sequence[int] = ensemble.iteration_indptr or range(0, n_trees, n_outputs)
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
    """With `num_parallel_tree`, an output's trees stand together. Each gets a round of its own."""
    if sorted(outputs) != np.repeat(range(n_outputs), len(outputs) // n_outputs).tolist():
        raise malformed("tree_info does not give each output the same number of trees")
    by_output = np.argsort(outputs, kind="stable").reshape(n_outputs, len(outputs) // n_outputs)
    order: list[int] = by_output.T.ravel().tolist()
    return order


def _base(text: str, link: Link, n_outputs: int) -> Floats:
    """`base_score` is on the scale of predictions, except under softmax."""
    try:
        scores = _as_float32([float(word) for word in text.strip("[]").split(",", n_outputs)])
        scores = np.broadcast_to(scores, n_outputs).copy()
    except ValueError:
        raise malformed("base_score is not a number for each output") from None
    return link.forward(scores)


def _as_float32(numbers: list[float]) -> Floats:
    return np.array(numbers).astype(np.float32).astype(np.float64)


def _tree(tree: Tree, weight: float) -> ForeignTree:
    columns: dict[str, Sequence[float]] = {
        "left": tree.left_children,
        "right": tree.right_children,
        "input": tree.split_indices,
        "missing_left": tree.default_left,
        "gain": tree.loss_changes,
        "cover": tree.sum_hessian,
    }
    nodes = np.zeros(len(tree.split_conditions), NODE)
    for name, cells in columns.items():
        if not 0 < len(cells) == len(nodes):
            raise malformed("a tree's arrays are empty or differ in length")
        nodes[name] = cells
    is_leaf, conditions = nodes["left"] == -1, _as_float32(tree.split_conditions)
    nodes["input"][is_leaf] = -1
    nodes["gain"][is_leaf] = 0
    nodes["value"] = np.where(is_leaf, conditions * weight, 0)
    nodes["threshold"] = np.where(is_leaf, 0, _first_to_round_to(conditions))
    listed = _category_sets(tree, len(nodes))
    nodes["threshold"][list(listed)] = 0
    return ForeignTree(nodes, {node: codes for node, codes in listed.items() if not is_leaf[node]})


def _first_to_round_to(conditions: Floats) -> Floats:
    """The float64 `t` for which `x < t` just when `float32(x) < condition`."""
    below = np.nextafter(conditions.astype(np.float32), np.float32(-np.inf))
    halfway = (conditions + below) / 2
    rounds_up = halfway.astype(np.float32) == conditions
    return np.where(rounds_up, halfway, np.nextafter(halfway, np.inf))


def _category_sets(tree: Tree, n_nodes: int) -> dict[int, Ints]:
    """The codes that each category split sends right."""
    nodes, bounds = tree.categories_nodes, np.cumsum([0, *tree.categories_sizes])
    if (
        len(nodes) != len(tree.categories_sizes)
        or bounds[-1] != len(tree.categories)
        or nodes != np.flatnonzero(tree.split_type).tolist()
        or len(tree.split_type) > n_nodes
    ):
        raise malformed("a set of categories is out of range")
    codes = np.array(tree.categories, np.int64)
    return {node: codes[a:b] for node, (a, b) in zip(nodes, pairwise(bounds), strict=True)}


def _levels(
    types: list[str], encodings: list[Encoding], trees: Sequence[ForeignTree]
) -> dict[int, CodedLevels]:
    highest = {i: 0 for i, kind in enumerate(types) if kind == "c"}
    for tree in trees:
        for node, codes in tree.listed.items():
            feature = int(tree.nodes["input"][node])
            highest[feature] = int(codes.max(initial=highest.get(feature, 0)))
    names = {i: _level_names(each) for i, each in enumerate(encodings) if each.values}
    counts = {i: len(names[i]) if i in names else top + SPARE_CODES for i, top in highest.items()}
    check_levels(sum(counts.values()))
    return {
        i: CodedLevels(names.get(i) or tuple(map(str, range(count))), np.arange(count))
        for i, count in counts.items()
    }


def _level_names(encoding: Encoding) -> tuple[str, ...]:
    offsets = encoding.offsets
    if not offsets:
        return tuple(map(str, encoding.values))
    if not all(0 <= byte < 128 for byte in encoding.values):
        # It counts characters and then stores that many bytes, so later names shift.
        raise unsupported(
            "category names outside ASCII",
            "XGBoost garbles them in its file. Train it on integer codes, or train here.",
        )
    if offsets != sorted(offsets) or offsets[-1] != len(encoding.values):
        raise malformed("the offsets of a category's names are out of range")
    text = bytes(encoding.values).decode()
    return tuple(text_of(text[start:stop]) for start, stop in pairwise(offsets))
