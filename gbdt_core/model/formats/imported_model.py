"""Check the trees that were read from another library's file, and make a model of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints, Records
from gbdt_core.data import Column, Schema, Target
from gbdt_core.data.schema import Task
from gbdt_core.errors import GBDTError, Notice, malformed
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model import VERSION, Model, Report
from gbdt_core.model.fingerprint import fingerprint
from gbdt_core.model.forest import Forest
from gbdt_core.model.formats.importing import CategoryCodes, ImportedTree, Names, unsupported
from gbdt_core.model.report import Provenance
from gbdt_core.objectives import Objective
from gbdt_core.objectives.links import Link
from gbdt_core.objectives.proportion import Proportion
from gbdt_core.objectives.registry import imported_objective

# A short file can name many levels and many splits, and each split takes a bit for every level.
MAX_CATEGORY_BYTES = 2**26


@dataclass(frozen=True)
class ImportedModel:
    """Another library's model as its file describes it, which is not yet trusted."""

    library: str
    objective: str  # that library's name for it
    link: Link
    tasks: Sequence[Task]  # those that the objective serves, the usual first, if its link hides it
    column_names: Sequence[str]
    categories: dict[int, CategoryCodes]  # by the position of the column
    base: Floats  # [output]
    trees: Sequence[ImportedTree]  # round by round
    absent_is_missing: bool = False  # as in `Schema`

    def with_levels(self, given: Mapping[int, Sequence[str]]) -> "ImportedModel":
        """Return it with the levels that the user gave, by column. A number is then ordered."""
        if not given:
            return self
        highest = dict.fromkeys(given, -1)  # the highest code that a split lists
        for tree in self.trees:
            for node, codes in tree.listed.items():
                column = int(tree.nodes["input"][node])
                if column in highest:
                    highest[column] = int(codes.max(initial=highest[column]))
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
        columns = self._columns(names.feature_names)
        target = names.target or "target"
        objective = self._objective(names, target, columns)
        column_names = {column.name for column in columns}
        if target in column_names:
            message = f'A feature is called "{target}". Give target another name.'
            raise GBDTError("invalid_option", message)
        if names.offset and (len(self.base) > 1 or names.offset in {target, *column_names}):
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
        digest = fingerprint(schema, forest, objective)
        params = {"objective": self.objective}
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
        names = self.column_names if given is None else given
        if len(names) != len(self.column_names):
            raise GBDTError(
                "invalid_option",
                f"feature_names has {len(names)} names, but the model has "
                f"{len(self.column_names)} features. Name each of them, in order.",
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
                    names[i],
                    "category",
                    levels,
                    has_missing=True,
                    is_ordered=is_ordered,
                    other_codes=other_codes,
                )
        return tuple(columns)

    def _forest(self, listed_go_left: bool) -> Forest:
        n_levels = {
            i: len(each.levels) for i, each in self.categories.items() if not each.is_ordered
        }
        features = Features(Identity(i, n_levels.get(i)) for i in range(len(self.column_names)))
        is_category = features.n_levels >= 0
        bits = bytearray()
        trees = []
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
    """Return a default name for a column, which none of the model's other columns has."""
    while name in taken:
        name += "_"
    return name


def _breadth_first(nodes: Records) -> Ints:
    """List the nodes that the root leads to, breadth first. Pruning may leave others in a file."""
    inputs, left, right = (nodes[name].tolist() for name in ("input", "left", "right"))
    order = [0]
    seen = {0}
    for node in order:
        if inputs[node] < 0:
            continue
        for child in (left[node], right[node]):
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
    inputs = tree.nodes["input"][splits]
    if (inputs >= len(is_category)).any():
        raise malformed("a split's feature is out of range")
    on_categories: list[int] = splits[is_category[inputs]].tolist()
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
