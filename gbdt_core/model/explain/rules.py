"""Describe trees and the paths through them in the user's column names, categories and dates."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data import Column
from gbdt_core.data.parse.date_style import DEFAULT_STYLE, DateStyle
from gbdt_core.limits import DEFAULT_LIMITS, Limits, TextBudget
from gbdt_core.model.forest import Forest

MAX_LISTED_LEVELS = 8
_NEXT_TO_ZERO = 0.999999e-35, 1.000001e-35  # LightGBM's threshold between zero and the rest
_LARGEST_FLOAT = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Condition:
    """What a split tests.

    With neither `threshold` nor `categories`, it tests only whether a cell is missing.
    """

    sources: tuple[int, ...]  # the columns that it tests
    subject: str  # what its input is called
    yes: str  # in words, what sends a row left
    no: str  # and what sends it right
    missing_left: bool
    part: str | None = None  # the calendar part that it tests
    threshold: float | str | None = None
    categories: Bools | None = None  # for each level, whether it goes left


class Rules:
    """Describes the trees of a forest that reads these `columns`, as decision rules.

    One instance serves one answer, whose text must stay within the `limits`. Dates are shown
    in the local time of their `date_styles`, which are keyed by column.
    """

    def __init__(
        self,
        forest: Forest,
        columns: Sequence[Column],
        limits: Limits = DEFAULT_LIMITS,
        date_styles: Mapping[str, DateStyle] | None = None,
    ) -> None:
        self.budget = TextBudget(limits, "Ask for fewer rows or trees, or export the model as JSON")
        self.forest = forest
        self.columns = columns
        self._date_styles = date_styles or {}
        self._names = [c.name if c.name.isprintable() else _quoted(c.name) for c in columns]
        self._by_level: dict[int, Floats] = {}  # by input, its value for each level

    def tree(self, index: int) -> dict[str, Any]:
        """Return a tree as built-ins. Its nodes are a flat list, so any depth can be parsed."""
        round_, output = divmod(index, self.forest.n_outputs)
        weights = self.forest.node_weights[self.forest.tree_starts[index] :]
        tree = enumerate(self.forest.tree(index))
        nodes = [self._node(n, node) | {"weight": float(weights[n])} for n, node in tree]
        return {"index": index, "round": round_, "output": output, "nodes": nodes}

    def text(self, index: int) -> str:
        """Return a tree as indented conditions, one to a line."""
        tree = self.forest.tree(index)
        lines = []
        stack = [(0, -1, "always")]  # a node, its depth, and the condition that leads to it
        while stack:
            n, depth, text = stack.pop()
            node = tree[n]
            indent = "  " * depth
            self.budget.spend(len(indent))
            if node["input"] < 0:
                lines.append(f"{indent}{text}: {node['value']:+.6g} (cover {node['cover']:g})")
                continue
            if n > 0:
                lines.append(f"{indent}{text}:")
            yes, no = self.branches(node)
            stack += [(node["right"], depth + 1, no), (node["left"], depth + 1, yes)]
        return "\n".join(lines) + "\n"

    def branches(self, node: np.void) -> tuple[str, str]:
        """Return the conditions of a split's left and right child.

        They say where missing values go if the training rows had any.
        """
        condition = self.condition(node)
        only_missing = condition.threshold is None and condition.categories is None
        needed = self.forest.features[node["input"]].needed_sources
        if only_missing or not any(self.columns[j].has_missing for j in needed):
            return condition.yes, condition.no
        if condition.missing_left:
            return f"{condition.yes} or missing", condition.no
        return condition.yes, f"{condition.no} or missing"

    def paths(self, values: Floats, leaves: NDArray[np.int32]) -> list[list[list[str]]]:
        """Return the conditions [row][tree] that rows met on the way to `leaves` [row, tree].

        `values` are the encoded rows [row, column].
        """
        paths: list[list[list[str]]] = [[] for _ in values]
        missing = np.isnan(values).tolist()
        for index, reached in enumerate(leaves.T.tolist()):
            routes = self._routes(index, Counter(reached))
            for row, leaf in enumerate(reached):
                paths[row].append([self._as_met(*step, missing[row]) for step in routes[leaf]])
        return paths

    def condition(self, node: np.void) -> Condition:
        """Return what a split node tests."""
        condition = self._condition(node)
        self.budget.spend(len(condition.yes) + len(condition.no))
        return condition

    def _condition(self, node: np.void) -> Condition:
        transform = self.forest.features[node["input"]]
        threshold = float(node["threshold"])
        sources = transform.sources
        missing_left = bool(node["missing_left"])
        types = [self.columns[j].type for j in sources]
        if types == ["category"] and not transform.label:
            return self._category_condition(node)
        name = transform.name(*(self._names[j] for j in sources))
        if math.isinf(threshold) and missing_left == (threshold < 0):
            subject = name if len(sources) > 1 else self._names[sources[0]]
            return _missing_condition(sources, subject, missing_left)
        exact: float | str = max(-_LARGEST_FLOAT, min(threshold, _LARGEST_FLOAT))
        if transform.is_identity and types == ["datetime"]:
            style = self._date_styles.get(self.columns[sources[0]].name, DEFAULT_STYLE)
            exact = shown = style.show(threshold)
        else:
            shown = transform.show(threshold) or _number_text(threshold)
        yes, no = f"{name} < {shown}", f"{name} ≥ {shown}"
        if _NEXT_TO_ZERO[0] <= abs(threshold) <= _NEXT_TO_ZERO[1]:
            below, above = ("≤", ">") if threshold > 0 else ("<", "≥")
            yes, no = f"{name} {below} 0", f"{name} {above} 0"
        return Condition(sources, name, yes, no, missing_left, transform.part, exact)

    def _category_condition(self, node: np.void) -> Condition:
        """Return a split on any input made from one category as a set of that category's levels."""
        position = int(node["input"])
        transform = self.forest.features[position]
        [source] = sources = transform.sources
        name = self._names[source]
        levels = self.columns[source].levels
        if position not in self._by_level:
            self._by_level[position] = transform.by_level(len(levels))
        values = self._by_level[position]
        left = values < node["threshold"]
        if transform.n_levels is not None:
            bits = self.forest.left_levels(node)[: len(levels)]
            left[: len(bits)] = bits
        left[np.isnan(values)] = node["missing_left"]
        missing_left = bool(left[-1])
        left = left[:-1]
        if (left != missing_left).all():
            return _missing_condition(sources, name, missing_left)
        few_go_left = 2 * np.count_nonzero(left) <= len(levels)
        sides = _membership(name, levels, np.flatnonzero(left if few_go_left else ~left))
        yes, no = sides if few_go_left else sides[::-1]
        return Condition(sources, name, yes, no, missing_left, categories=left)

    def _as_met(self, sources: tuple[int, ...], text: str, is_missing: list[bool]) -> str:
        """Return the text of a condition, or say which of its sources the row lacks."""
        for j in sources:
            if is_missing[j]:
                return f"{self._names[j]} is missing"
        return text

    def _node(self, n: int, node: np.void) -> dict[str, Any]:
        """Return the `n`-th node of a tree as built-ins."""
        if node["input"] < 0:
            return {"id": n, "value": float(node["value"]), "cover": float(node["cover"])}
        condition = self.condition(node)
        column = self.columns[condition.sources[0]]
        transform = self.forest.features[node["input"]]
        names = [self.columns[j].name for j in condition.sources]
        derived = {"input": transform.name(*names), "sources": names}
        self.budget.spend(sum(map(len, names[1:])))
        categories = None
        if condition.categories is not None:
            categories = list(compress(column.levels, condition.categories.tolist()))
            self.budget.spend(sum(map(len, categories)) + 3 * len(categories))
        return {
            "id": n,
            "rule": condition.yes,
            "feature": None if len(condition.sources) > 1 else column.name,
            **(derived if transform.label else {}),
            "part": condition.part,
            "threshold": condition.threshold,
            "categories": categories,
            "missing": "left" if condition.missing_left else "right",
            "left": int(node["left"]),
            "right": int(node["right"]),
            "cover": float(node["cover"]),
            "gain": float(node["gain"]),
        }

    def _routes(
        self, index: int, leaves: Counter[int]
    ) -> dict[int, list[tuple[tuple[int, ...], str]]]:
        """Return the sources and the text of each condition on the way to some rows' leaves."""
        tree = self.forest.tree(index)
        splits = np.flatnonzero(tree["input"] >= 0)
        parents = np.zeros(len(tree), np.int64)
        parents[tree["left"][splits]] = parents[tree["right"][splits]] = splits
        condition_at = cache(lambda n: self.condition(tree[int(n)]))
        lefts = tree["left"].tolist()
        routes = {}
        for leaf, n_rows in leaves.items():
            route = []
            n = leaf
            while n > 0:
                child = n
                n = int(parents[child])
                split = condition_at(n)
                needed = self.forest.features[tree[n]["input"]].needed_sources
                route.append((needed, split.yes if lefts[n] == child else split.no))
            self.budget.spend(n_rows * sum(len(text) + 3 for _, text in route))
            routes[leaf] = route[::-1]
        return routes


def decode(column: Column, cell: float, style: DateStyle = DEFAULT_STYLE) -> float | str | None:
    """Return an encoded cell as the user would write it, or None if it is missing or text."""
    if math.isnan(cell) or column.type == "text":
        return None
    if column.type == "category":
        return column.levels[int(cell)]
    return style.show(cell) if column.type == "datetime" else float(cell)


def _missing_condition(sources: tuple[int, ...], subject: str, missing_left: bool) -> Condition:
    sides = f"{subject} is missing", f"{subject} is not missing"
    yes, no = sides if missing_left else sides[::-1]
    return Condition(sources, subject, yes, no, missing_left)


def _number_text(number: float) -> str:
    """Write a number in eight digits, or in more if it would lose its first decimals."""
    whole_digits = len(f"{abs(number):.0f}")
    return f"{number:.{max(8, whole_digits + 2) if whole_digits < 16 else 17}g}"


def _membership(name: str, levels: Sequence[str], members: NDArray[np.intp]) -> tuple[str, str]:
    """Return the conditions that a column is, and is not, among the levels at `members`."""
    listed = ", ".join(_quoted(levels[i]) for i in members[:MAX_LISTED_LEVELS])
    if len(members) == 1:
        return f"{name} is {listed}", f"{name} is not {listed}"
    if len(members) > MAX_LISTED_LEVELS:
        listed += f" and {len(members) - MAX_LISTED_LEVELS} more"
    return f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"


def _quoted(text: str) -> str:
    """Quote a name. If it is not printable, escape all but ASCII, which orjson cannot do."""
    return json.dumps(text, ensure_ascii=not text.isprintable())
