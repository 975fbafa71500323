"""What the readers of model files share: their refusals, and how imported trees become a model."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import jiter
import numpy as np
from pydantic import ValidationError

from gbdt_core.compute.arrays import Bools, Floats, Ints, Records
from gbdt_core.data import Column, Schema, Target
from gbdt_core.data.schema import Task
from gbdt_core.data.table.cells import listed, shown, text_of
from gbdt_core.errors import GBDTError, Notice, malformed
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.limits import Limits
from gbdt_core.model import VERSION, Model, Report
from gbdt_core.model.forest import Forest, fingerprint
from gbdt_core.model.report import Provenance
from gbdt_core.objectives import Objective
from gbdt_core.objectives.links import Link
from gbdt_core.objectives.proportion import Proportion
from gbdt_core.objectives.registry import imported_objective

# A short file can name many levels and many splits, and each split takes a bit for every level.
MAX_CATEGORY_BYTES = 2**26
MAX_LEVELS = 1_000_000  # a short file can claim far more


@dataclass(frozen=True)
class Names:
    """Names from the user, for what another library's file leaves out or garbles."""

    target: str | None = None
    feature_names: Sequence[str] | None = None
    classes: Sequence[Any] | None = None
    level_order: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # in the order of codes
    offset: str | None = None  # the column of `base_margin` or `init_score`
    # It follows from the objective if left out. "regression" and "binary" are preferences, which
    # count only where the objective serves that task too.
    task: Literal["regression", "binary", "ranking", "survival"] | None = None
    group: str | None = None
    event: str | None = None
    missing_values: Sequence[str] = ()  # such as XGBoost's `missing`

    def levels_by_feature(self, features: Sequence[str]) -> dict[int, tuple[str, ...]]:
        """Return the given levels by their feature's position. `features` are the file's names."""
        positions = {name: i for i, name in enumerate(self.feature_names or features)}
        found = {}
        for name, levels in self.level_order.items():
            position = positions.get(name, positions.get(name.replace(" ", "_")))
            if position is None or len(set(map(level_text, levels))) < len(levels):
                message = (
                    f"level_order names {shown(name)}, but that is no feature, or a level of it is "
                    f"repeated. The features are {listed(list(positions), 20)}."
                )
                raise GBDTError("invalid_option", message)
            found[position] = tuple(map(level_text, levels))
        return found


def level_text(level: object) -> str:
    """Return another library's level as text. Its blanks count, as they do in that library."""
    return level if isinstance(level, str) else text_of(level)


class CategoryCodes(NamedTuple):
    """A category's levels, and the ascending integer codes by which the file's splits list them."""

    levels: tuple[str, ...]
    codes: Ints
    other_codes: int | None = None  # as in `Levels`
    is_ordered: bool = False  # whether the splits compare its codes as numbers

    @classmethod
    def named(cls, levels: Sequence[str], is_ordered: bool = False) -> "CategoryCodes":
        """Return a category whose codes are its levels' positions."""
        return cls(tuple(levels), np.arange(len(levels)), None, is_ordered)


class ImportedTree(NamedTuple):
    """A tree as its file describes it, which is not yet trusted."""

    nodes: Records  # [node] of `NODE`, in the file's order, with the root first
    listed: dict[int, Ints]  # for each category split, the codes that it lists


class WrongFormatError(Exception):
    """A file is not in the format that was asked for. The argument describes that format."""


def malformed_field(error: ValidationError) -> GBDTError:
    """Return the refusal that names the first field of a file that failed validation."""
    first = error.errors(include_input=False)[0]
    return malformed(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")


def unsupported(what: str, remedy: str = "Train it without that, or train here.") -> GBDTError:
    """Return the refusal of a model that has `what`, which a `Model` cannot represent."""
    return GBDTError("unsupported_model", f"A model with {what} cannot be imported. {remedy}")


def check_supported(what: str, name: str, known: Collection[str]) -> None:
    """Refuse a model whose `what`, such as its objective, has a name that is not `known`."""
    if name not in known:
        raise unsupported(f'the {what} "{name[:50]}"', f"These can be: {', '.join(known)}.")


def check_size(limits: Limits, limit: str, count: int, what: str) -> None:
    """Refuse a model whose `count` of `what` is above the field of `limits` named `limit`."""
    limits.check(limit, count, f"The model has {count:,} {what}", "Import a smaller one")


def check_levels(count: int) -> None:
    """Refuse a model whose categories have too many levels in all."""
    if count > MAX_LEVELS:
        raise unsupported(f"more than {MAX_LEVELS:,} levels or codes", "Merge the rare ones.")


def check_count(limits: Limits, limit: str, count: int, what: str) -> None:
    """Check a count that a file merely claims, before it sizes an array."""
    if count < 1:
        raise malformed(f"it claims {count:,} {what}")
    check_size(limits, limit, count, what)


def parse_json(data: bytes) -> Any:
    """Parse standard JSON whose numbers can all be written again, or raise a ValueError."""
    return _within_64_bits(jiter.from_json(data, allow_inf_nan=False))


def _within_64_bits(value: Any) -> Any:
    """Turn integers of over 64 bits into floats, and refuse numbers too large for a float."""
    if isinstance(value, dict):
        return {key: _within_64_bits(each) for key, each in value.items()}
    if isinstance(value, list):
        with suppress(TypeError):  # a shortcut for long lists of ordinary numbers
            if max(map(abs, value), default=0) < 2**63:
                return value
        return list(map(_within_64_bits, value))
    if isinstance(value, int | float) and not -(2**63) <= value < 2**64:
        return np.asarray_chkfinite(float(str(value))).item()
    return value


@dataclass(frozen=True)
class ImportedModel:
    """Another library's model as its file describes it, which is not yet trusted."""

    library: str
    objective: str  # that library's name for it
    link: Link
    tasks: Sequence[Task]  # those that the objective serves, the usual first, if its link hides it
    features: Sequence[str]
    categories: dict[int, CategoryCodes]  # by the position of the feature
    base: Floats  # [output]
    trees: Sequence[ImportedTree]  # round by round
    absent_is_missing: bool = False  # as in `Schema`

    def with_levels(self, given: Mapping[int, Sequence[str]]) -> "ImportedModel":
        """Return it with the levels that the user gave, by feature. A number is then ordered."""
        highest = dict.fromkeys(given, -1)
        for tree in self.trees if given else ():
            for node, codes in tree.listed.items():
                if (feature := int(tree.nodes["input"][node])) in highest:
                    highest[feature] = int(codes.max(initial=highest[feature]))
        for i, levels in given.items():
            if len(levels) <= highest[i]:
                message = (
                    f"level_order lists {len(levels):,} levels for a feature that is split on the "
                    f"code {highest[i]:,}. List all its levels, in the order of their codes."
                )
                raise GBDTError("invalid_option", message)
        named = {
            i: CategoryCodes.named(each, i not in self.categories) for i, each in given.items()
        }
        return replace(self, categories=self.categories | named)

    def build(
        self, names: Names, *, listed_go_left: bool, warnings: Sequence[Notice] = ()
    ) -> Model:
        """Return it as a validated `Model`.

        `listed_go_left` says which way a category split sends the codes that it lists.
        """
        columns, target = self._columns(names.feature_names), names.target or "target"
        objective = self._objective(names, target, columns)
        if target in {column.name for column in columns}:
            message = f'A feature is called "{target}". Give target another name.'
            raise GBDTError("invalid_option", message)
        if names.offset and (
            len(self.base) > 1 or names.offset in {target, *(c.name for c in columns)}
        ):
            message = "offset needs a model with one output, and a column of its own. Leave it out."
            raise GBDTError("invalid_option", message)
        schema = Schema(
            columns,
            objective.target,
            offset=names.offset,
            missing_values=tuple(names.missing_values),
            absent_is_missing=self.absent_is_missing,
            notation={"spelling": "exact"},  # as the libraries take levels
        )
        forest = self._forest(listed_go_left)
        forest.validate(columns)
        digest, params = fingerprint(schema, forest, objective), {"objective": self.objective}
        provenance = Provenance(version=VERSION, imported_from=self.library, fingerprint=digest)
        report = Report("imported", params=params, provenance=provenance, warnings=list(warnings))
        return Model(schema, forest, objective, report)

    def _task(self, names: Names) -> Task | None:
        """Return the task, or None if it follows from the link and the number of outputs."""
        if names.task in self.tasks:
            return names.task
        if names.task == "ranking":  # the scores of any regression can put rows in order
            return names.task
        if names.task == "survival":
            message = (
                f'task=survival needs a Cox model, but the objective "{self.objective}" predicts '
                "no risk. Leave task and event out, and the model answers as its library does."
            )
            raise GBDTError("invalid_option", message)
        if names.classes is not None and "binary" in self.tasks:
            return "binary"
        return self.tasks[0] if self.tasks else None

    def _objective(self, names: Names, target: str, columns: Sequence[Column]) -> Objective:
        task = self._task(names)
        if (names.group and task != "ranking") or (names.event and task != "survival"):
            message = "group goes with task=ranking, and event with task=survival. Set task."
            raise GBDTError("invalid_option", message)
        taken = {target, *(column.name for column in columns)}
        wanted = Target(target, "regression")
        if task == "ranking":
            wanted = Target(target, task, group=names.group or _free_name("group", taken))
        elif task == "survival":
            wanted = Target(target, task, event=names.event or _free_name("event", taken))
        if task != "regression" or self.link.name != "logit":
            return imported_objective(self.link.name, len(self.base), wanted, names.classes)
        if len(self.base) > 1:
            remedy = "Import a model for each target or, if they are classes, set classes."
            raise unsupported(f'several targets under "{self.objective}"', remedy)
        return Proportion(wanted, is_loss_known=False)

    def _columns(self, given: Sequence[str] | None) -> tuple[Column, ...]:
        names = self.features if given is None else given
        if len(names) != len(self.features):
            raise GBDTError(
                "invalid_option",
                f"feature_names has {len(names)} names, but the model has "
                f"{len(self.features)} features. Name each of them, in order.",
            )
        if not all(names) or len(set(names)) < len(names):
            message = "A feature's name is empty or repeated. Give feature_names that differ."
            raise GBDTError("invalid_option", message)
        # The files do not say which columns had missing values, so none is warned about.
        columns = [Column(name, "number", has_missing=True) for name in names]
        for i, (levels, _, other_codes, is_ordered) in self.categories.items():
            if len(set(levels)) < len(levels):
                raise malformed("a category has the same level twice")
            if 0 <= i < len(names):
                columns[i] = Column(
                    names[i], "category", levels, None, None, True, is_ordered, other_codes
                )
        return tuple(columns)

    def _forest(self, listed_go_left: bool) -> Forest:
        n_levels = {
            i: len(each.levels) for i, each in self.categories.items() if not each.is_ordered
        }
        features = Features(Identity(i, n_levels.get(i)) for i in range(len(self.features)))
        is_category = features.n_levels >= 0
        bits, trees = bytearray(), []
        for tree in self.trees:
            order = _breadth_first(tree.nodes)
            for node in _category_splits(tree, order, is_category):
                codes = self.categories[tree.nodes["input"][node]].codes
                goes_left = np.isin(codes, tree.listed[node], invert=not listed_go_left)
                tree.nodes["category_start"][node] = len(bits)
                bits += np.packbits(goes_left, bitorder="little").tobytes()
                if len(bits) > MAX_CATEGORY_BYTES:
                    what = f"more than {8 * MAX_CATEGORY_BYTES:,} category splits times levels"
                    raise unsupported(what, "Merge the rare levels.")
            trees.append(_renumbered(tree.nodes, order))
        return Forest.from_trees(features, self.base, trees, np.array(bits, np.uint8))


def _free_name(name: str, taken: Collection[str]) -> str:
    """Return a default name for a column, so that no feature is mistaken for that column."""
    while name in taken:
        name += "_"
    return name


def _breadth_first(nodes: Records) -> Ints:
    """List the nodes that the root leads to, breadth first. Pruning may leave others in a file."""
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


def _category_splits(tree: ImportedTree, order: Ints, is_category: Bools) -> list[int]:
    """List the nodes in `order` that split on a category, which must be those that list codes."""
    splits = order[tree.nodes["input"][order] >= 0]
    features = tree.nodes["input"][splits]
    if (features >= len(is_category)).any():
        raise malformed("a split's feature is out of range")
    on_categories: list[int] = splits[is_category[features]].tolist()
    if set(on_categories) != tree.listed.keys() & splits.tolist():
        raise malformed("a feature is split both as a number and as a category")
    return on_categories


def _renumbered(nodes: Records, order: Ints) -> Records:
    """Return the nodes in breadth-first `order`, with their children renumbered to match."""
    ordered = nodes[order]
    splits = np.flatnonzero(ordered["input"] >= 0)
    ordered["left"] = ordered["right"] = 0
    ordered["left"][splits] = 2 * np.arange(len(splits)) + 1
    ordered["right"][splits] = ordered["left"][splits] + 1
    return ordered
