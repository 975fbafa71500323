"""Read the text that LightGBM's `save_model` writes."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.data.parse.numbers import parse_number
from gbdt_core.data.schema import Task
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.model.forest import NODE
from gbdt_core.model.formats import importing
from gbdt_core.model.formats.imported_model import ImportedModel
from gbdt_core.model.formats.importing import CategoryCodes, ImportedTree, Names, unsupported
from gbdt_core.objectives.links import Link, Log, Logit, Softmax

LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), Link()),
    **dict.fromkeys(("mape", "lambdarank", "rank_xendcg", "custom"), Link()),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Log()),
    **dict.fromkeys(("binary", "cross_entropy", "multiclassova"), Logit()),
    "multiclass": Softmax(),
}
TASKS: dict[str, Sequence[Task]] = {  # as in `ImportedModel`
    **dict.fromkeys(("lambdarank", "rank_xendcg"), ("ranking", "regression")),
    "cross_entropy": ("regression", "binary"),
}
# The bits of decision_type.
IS_CATEGORY = 1
DEFAULT_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8

TINY = float(np.float32(1e-35))  # LightGBM reads anything this close to zero as zero


class Section(dict[str, str]):
    """A block of `key=value` lines. Asking for an absent key refuses the file."""

    def __init__(self, text: str) -> None:
        super().__init__(line.partition("=")[::2] for line in text.split("\n"))

    def __missing__(self, key: str) -> str:
        raise malformed(f"a line {key}= is absent")

    def numbers(self, key: str, dtype: DTypeLike, count: int | None = None) -> Any:
        """Return a line's numbers as an array, which must have `count` of them if that is given."""
        numbers = _parse(self[key].split(), dtype, key)
        if count not in (None, len(numbers)):
            raise malformed(f"{key} has {len(numbers):,} entries in place of {count:,}")
        return numbers

    def integer(self, key: str) -> int:
        return int(self.numbers(key, np.int64, 1)[0])


def read_lightgbm(data: bytes, names: Names, limits: Limits) -> Model:
    """Return the model in the bytes of a LightGBM text file."""
    try:
        text = data.decode().replace("\r\n", "\n")
    except UnicodeDecodeError:
        text = ""
    body, ended, tail = text.partition("\nend of trees")
    if not (text.startswith("tree\n") and ended):
        raise importing.WrongFormatError("the text that LightGBM's save_model writes")
    importing.check_size(limits, "max_trees", body.count("\nTree="), "trees")
    head, *blocks = body.split("\nTree=")
    header = Section(head)
    column_names = header["feature_names"].split(" ")
    importing.check_size(limits, "max_columns", len(column_names), "columns")
    if header.integer("max_feature_idx") != len(column_names) - 1:
        raise malformed("max_feature_idx does not match feature_names")
    n_outputs = header.integer("num_tree_per_iteration")
    importing.check_count(limits, "max_classes", n_outputs, "classes")
    objective, link, scale = _objective(header)
    if "average_output" in header and blocks:  # a random forest
        scale *= n_outputs / len(blocks)
    trees = [_tree(Section(block), scale) for block in blocks]
    given = names.levels_by_column(column_names)
    infos = header["feature_infos"].split(" ")
    if len(infos) != len(column_names):
        raise malformed("feature_infos does not match feature_names")
    codes = _codes(infos, trees)
    frame_levels = [] if given else _frame_levels(tail)
    categories = _categories(codes, frame_levels, infos, tail)
    categories = {i: _without_repeats(each, i, trees) for i, each in categories.items()}
    base = np.zeros(n_outputs)  # the first round's leaves include the base value
    model = ImportedModel(
        "lightgbm", objective, link, TASKS.get(objective, ()), column_names, categories, base, trees
    )
    return model.with_levels(given).build(names, listed_go_left=True)


def _parse(words: Sequence[str], dtype: DTypeLike, key: str) -> Any:
    convert = float if dtype is np.float64 else int
    try:
        return np.array([convert(word) for word in words], dtype)
    except (ValueError, OverflowError):
        raise malformed(f"{key} holds something other than numbers of its range") from None


def _objective(header: Section) -> tuple[str, Link, float]:
    """Return the objective's name, its link, and the factor from leaf values to raw scores."""
    name, *settings = header.get("objective", "custom").split(" ")
    importing.check_supported("objective", name, LINKS)
    if "sqrt" in settings:
        raise unsupported("reg_sqrt")
    slopes = [word.removeprefix("sigmoid:") for word in settings if word.startswith("sigmoid:")]
    return name, LINKS[name], math.prod(_parse(slopes, np.float64, "objective").tolist())


def _tree(section: Section, scale: float) -> ImportedTree:
    """Read one tree. Its splits keep their positions, and its leaves come after them."""
    if section.get("is_linear", "0") != "0":
        raise unsupported("linear_tree")
    n_leaves = section.integer("num_leaves")
    if n_leaves < 1:
        raise malformed("a tree is empty")
    n_splits = n_leaves - 1
    values = section.numbers("leaf_value", np.float64, n_leaves)
    nodes = np.zeros(n_splits + n_leaves, NODE)
    splits, leaves = nodes[:n_splits], nodes[n_splits:]
    leaves["input"] = -1
    leaves["value"] = values * scale
    if n_splits == 0:
        return ImportedTree(nodes, {})
    leaves["cover"] = section.numbers("leaf_count", np.float64, n_leaves)
    splits["cover"] = section.numbers("internal_count", np.float64, n_splits)
    splits["gain"] = section.numbers("split_gain", np.float64, n_splits)
    splits["input"] = section.numbers("split_feature", np.int32, n_splits)
    for side in ("left", "right"):
        children = section.numbers(f"{side}_child", np.int32, n_splits)
        if ((children >= n_splits) | (children < -n_leaves) | (splits["input"] < 0)).any():
            raise malformed("a split's child or feature is out of range")
        splits[side] = np.where(children < 0, n_splits + ~children, children)
    kinds = section.numbers("decision_type", np.uint8, n_splits)
    thresholds = section.numbers("threshold", np.float64, n_splits)
    by_category = (kinds & IS_CATEGORY) > 0  # such splits send missing values right
    splits[~by_category] = _number_splits(
        splits[~by_category], kinds[~by_category], thresholds[~by_category]
    )
    sets = _category_sets(section, thresholds[by_category]) if by_category.any() else []
    return ImportedTree(nodes, dict(zip(np.flatnonzero(by_category).tolist(), sets, strict=True)))


def _number_splits(splits: Records, kinds: Ints, thresholds: Floats) -> Records:
    """Set the thresholds of `splits`, turning LightGBM's `x <= threshold` into `x < threshold`."""
    if (kinds & ZERO_IS_MISSING).any():
        raise unsupported("zero_as_missing")
    # A column that had no NaN in training treats a NaN as zero when predicting.
    splits["missing_left"] = np.where(kinds & NAN_IS_MISSING, kinds & DEFAULT_LEFT, thresholds >= 0)
    splits["threshold"] = np.select(
        [(thresholds >= -TINY) & (thresholds < 0), (thresholds >= 0) & (thresholds < TINY)],
        [-TINY, np.nextafter(TINY, 1)],
        np.nextafter(thresholds, np.inf),
    )
    # Nothing lies above infinity, so `x <= inf` has to become `not x < -inf`.
    mirror = thresholds == np.inf
    splits["threshold"][mirror] = -np.inf
    splits["missing_left"] ^= mirror
    left, right = splits["left"], splits["right"]
    left[mirror], right[mirror] = right[mirror], left[mirror]
    return splits


def _category_sets(section: Section, indices: Floats) -> list[Ints]:
    """Return the codes that each category split sends left.

    Such a split's threshold is the index of a bit set.
    """
    bounds = section.numbers("cat_boundaries", np.uint32, len(indices) + 1)
    words = section.numbers("cat_threshold", np.dtype("<u4"), int(bounds[-1]))
    if (bounds[1:] < bounds[:-1]).any() or (np.sort(indices) != np.arange(len(indices))).any():
        raise malformed("a set of categories is out of range")
    sets = (words[bounds[i] : bounds[i + 1]].view(np.uint8) for i in indices.astype(int))
    return [np.flatnonzero(np.unpackbits(bits, bitorder="little")) for bits in sets]


def _categories(
    codes: dict[int, Ints], frame_levels: list[list[Any]], infos: Sequence[str], tail: str
) -> dict[int, CategoryCodes]:
    """Return each category's levels, by column: those of the pandas frame, or else its codes."""
    if not frame_levels:
        return {i: CategoryCodes(tuple(map(str, each.tolist())), each) for i, each in codes.items()}
    declared = sorted(_declared_categories(tail) | codes.keys())
    _check_pairing(frame_levels, declared, codes, infos)
    texts = (list(map(importing.level_text, levels)) for levels in frame_levels)
    return dict(zip(declared, map(CategoryCodes.named, texts), strict=True))


def _without_repeats(
    category: CategoryCodes, column: int, trees: Sequence[ImportedTree]
) -> CategoryCodes:
    """Keep one code of a level that has several, such as 7 and "7", unless a split parts them."""
    first_codes: dict[str, int] = {}
    pairs = zip(category.levels, category.codes.tolist(), strict=True)
    firsts = np.array([first_codes.setdefault(level, code) for level, code in pairs])
    if len(first_codes) == len(category.levels):
        return category
    for tree in trees:
        for node, listed in tree.listed.items():
            if tree.nodes["input"][node] != column:
                continue
            if (np.isin(firsts, listed) != np.isin(category.codes, listed)).any():
                return category
    return CategoryCodes(tuple(first_codes), np.unique(firsts))


def _codes(infos: Sequence[str], trees: Sequence[ImportedTree]) -> dict[int, Ints]:
    """Return the codes that the file knows of each category, by column."""
    known: dict[int, list[Ints]] = defaultdict(list)
    for i, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            known[i].append(_parse(info.split(":"), np.int64, "feature_infos"))
    for tree in trees:
        for node, listed in tree.listed.items():
            known[int(tree.nodes["input"][node])].append(listed)
    codes = {i: np.setdiff1d(np.concatenate(parts), [-1]) for i, parts in known.items()}
    importing.check_levels(sum(map(len, codes.values())))
    return codes


def _frame_levels(tail: str) -> list[list[Any]]:
    """Return the levels of each pandas category in the training frame, from left to right."""
    _, found, line = tail.rpartition("\npandas_categorical:")
    try:
        lists = (importing.parse_json(line.encode()) if found else None) or []
    except ValueError:
        raise malformed("pandas_categorical is not JSON") from None
    if not (isinstance(lists, list) and all(isinstance(each, list) for each in lists)):
        raise malformed("pandas_categorical is not a list of lists")
    if any(isinstance(level, list | dict) for each in lists for level in each):
        raise malformed("a level in pandas_categorical is not a plain value")
    importing.check_levels(sum(map(len, lists)))
    return lists


def _declared_categories(tail: str) -> set[int]:
    """Return the columns that were declared as categories.

    They include those that were constant in training, which `feature_infos` does not mark.
    """
    found = re.search(r"^\[categorical_feature: ([0-9,]+)\]$", tail, re.MULTILINE)
    words = found[1].split(",") if found else []
    return set(_parse(words, np.int32, "categorical_feature").tolist())


def _check_pairing(
    frame_levels: list[list[Any]],
    declared: list[int],
    codes: dict[int, Ints],
    infos: Sequence[str],
) -> None:
    """Refuse to pair the lists of pandas levels with the `declared` columns, if that may be wrong.

    The file does not say whose levels a list holds. An ordered category has a list, though it is
    split as a number, and a column of integers that was declared a category has none.
    """
    counts = {i: int(each.max(initial=-1)) + 1 for i, each in codes.items()}
    if len(declared) != len(frame_levels):
        raise _unknown_pairing()
    bounds = [-1, *declared, len(infos)]
    for k, (i, levels) in enumerate(zip(declared, frame_levels, strict=True)):
        if counts.get(i, 0) > len(levels):
            raise _unknown_pairing()
        between = range(bounds[k] + 1, min(bounds[k + 2], len(infos)))
        rivals = [j for j in between if infos[j] == f"[0:{len(levels) - 1}]"]
        # pandas sorts the levels of a category that has no order.
        is_usual = (
            len(set(map(type, levels))) == 1 and None not in levels and levels == sorted(levels)
        )
        if rivals and not (is_usual and counts.get(i) == len(levels)):
            raise _unknown_pairing()
        # A rival that is wrongly taken for a number refuses words, so only numbers can be misread.
        if rivals and _pass_for_other_codes(levels):
            raise _unknown_pairing()


def _pass_for_other_codes(levels: list[Any]) -> bool:
    """Say whether all levels are numbers, and not the very codes that stand for them."""
    numbers = [parse_number(importing.level_text(level))[0] for level in levels]
    return not any(map(math.isnan, numbers)) and numbers != list(range(len(levels)))


def _unknown_pairing() -> GBDTError:
    return unsupported(
        "ordered pandas categories, or pandas categories beside integer-coded ones,",
        "Its file does not say which levels belong to which column. Set level_order to the levels "
        "of each pandas category, in the order of their codes.",
    )
