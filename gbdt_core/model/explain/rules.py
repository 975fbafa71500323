"""Trees and the paths through them, in the user's own column names, categories and dates."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data import Column
from gbdt_core.data.dates import iso_date
from gbdt_core.model.forest import Forest

LEVELS_IN_A_RULE = 8
LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Question:
    """What a split asks. With neither `threshold` nor `categories`, only whether it is missing."""

    sources: tuple[int, ...]  # the columns that it asks about
    subject: str  # what its input is called
    yes: str  # the condition that sends a row left
    no: str
    missing_left: bool
    part: str | None = None
    threshold: float | str | None = None
    categories: Bools | None = None  # for each level, whether it goes left


class Rules:
    """Puts a forest into words."""

    def __init__(self, forest: Forest, columns: Sequence[Column]) -> None:
        self.forest = forest
        self.columns = columns
        self._names = [c.name if c.name.isprintable() else _quoted(c.name) for c in columns]
        self._by_level: dict[int, Floats] = {}

    def tree(self, index: int) -> dict[str, Any]:
        """A tree in built-in types. Its nodes are a flat list, so no depth is too deep to parse."""
        round_, output = divmod(index, self.forest.n_outputs)
        nodes = [self._node(n, node) for n, node in enumerate(self.forest.tree(index))]
        return {"index": index, "round": round_, "output": output, "nodes": nodes}

    def text(self, index: int) -> str:
        """A tree as nested conditions, one to a line."""
        tree = self.forest.tree(index)
        lines, waiting = [], [(0, -1, "always")]
        while waiting:
            n, depth, condition = waiting.pop()
            node, indent = tree[n], "  " * depth
            if node["input"] < 0:
                lines.append(f"{indent}{condition}: {node['value']:+.6g} (cover {node['cover']:g})")
                continue
            if n > 0:
                lines.append(f"{indent}{condition}:")
            yes, no = self.branches(node)
            waiting += [(node["right"], depth + 1, no), (node["left"], depth + 1, yes)]
        return "\n".join(lines) + "\n"

    def branches(self, node: np.void) -> tuple[str, str]:
        """The conditions of a split's two children, missing values included if there were any."""
        question = self.question(node)
        only_missing = question.threshold is None and question.categories is None
        if only_missing or not any(self.columns[j].has_missing for j in question.sources):
            return question.yes, question.no
        if question.missing_left:
            return f"{question.yes} or missing", question.no
        return question.yes, f"{question.no} or missing"

    def paths(self, values: Floats, leaves: NDArray[np.int32]) -> list[list[list[str]]]:
        """The conditions [row][tree] that each row met on its way to `leaves` [row, tree]."""
        paths: list[list[list[str]]] = [[] for _ in values]
        missing = np.isnan(values).tolist()
        for index, reached in enumerate(leaves.T.tolist()):
            routes = self._routes(index, set(reached))
            for row, leaf in enumerate(reached):
                paths[row].append([self._met(*step, missing[row]) for step in routes[leaf]])
        return paths

    def question(self, node: np.void) -> Question:
        """Work out what a split asks."""
        transform, threshold = self.forest.features[node["input"]], float(node["threshold"])
        sources, missing_left = transform.sources, bool(node["missing_left"])
        types = [self.columns[j].type for j in sources]
        if types == ["category"]:
            return self._category_question(node)
        name = transform.name(*(self._names[j] for j in sources))
        if math.isinf(threshold) and missing_left == (threshold < 0):
            subject = self._names[sources[0]] if len(sources) == 1 else name
            return _missing_question(sources, subject, missing_left)
        exact: float | str = max(-LARGEST, min(threshold, LARGEST))
        if transform.is_identity and types == ["datetime"]:
            exact = shown = iso_date(threshold)
        else:
            shown = transform.show(threshold) or _number_text(threshold)
        yes, no = f"{name} < {shown}", f"{name} ≥ {shown}"
        return Question(sources, name, yes, no, missing_left, transform.part, exact)

    def _category_question(self, node: np.void) -> Question:
        """However an input reads a category, a split on it comes down to a set of levels."""
        position = int(node["input"])
        transform = self.forest.features[position]
        [source] = sources = transform.sources
        name, levels = self._names[source], self.columns[source].levels
        if position not in self._by_level:
            self._by_level[position] = transform.by_level(len(levels))
        values = self._by_level[position]
        left = values < node["threshold"]
        if transform.n_levels is not None:
            bits = self.forest.left_levels(node)[: len(levels)]
            left[: len(bits)] = bits
        left[np.isnan(values)] = node["missing_left"]
        left, missing_left = left[:-1], bool(left[-1])
        if (left != missing_left).all():
            return _missing_question(sources, name, missing_left)
        few_go_left = 2 * np.count_nonzero(left) <= len(levels)
        sides = _membership(name, levels, np.flatnonzero(left if few_go_left else ~left))
        yes, no = sides if few_go_left else sides[::-1]
        return Question(sources, name, yes, no, missing_left, categories=left)

    def _met(self, sources: tuple[int, ...], condition: str, is_missing: list[bool]) -> str:
        """Return the condition that a row met, unless it got there by lacking one of the cells."""
        for j in sources:
            if is_missing[j]:
                return f"{self._names[j]} is missing"
        return condition

    def _node(self, n: int, node: np.void) -> dict[str, Any]:
        if node["input"] < 0:
            return {"id": n, "value": float(node["value"]), "cover": float(node["cover"])}
        question, categories = self.question(node), None
        columns = [self.columns[j] for j in question.sources]
        if question.categories is not None:
            categories = [
                columns[0].levels[i] for i in np.flatnonzero(question.categories).tolist()
            ]
        about: dict[str, Any] = {"feature": columns[0].name}
        if len(columns) > 1:
            about = {
                "feature": None,
                "input": question.subject,
                "sources": [c.name for c in columns],
            }
        return {
            "id": n,
            "rule": question.yes,
            **about,
            "part": question.part,
            "threshold": question.threshold,
            "categories": categories,
            "missing": "left" if question.missing_left else "right",
            "left": int(node["left"]),
            "right": int(node["right"]),
            "cover": float(node["cover"]),
            "gain": float(node["gain"]),
        }

    def _routes(self, index: int, leaves: set[int]) -> dict[int, list[tuple[tuple[int, ...], str]]]:
        """For each of a tree's `leaves`, the columns and conditions from the root down."""
        tree = self.forest.tree(index)
        splits = np.flatnonzero(tree["input"] >= 0)
        parents = np.zeros(len(tree), np.int64)
        parents[tree["left"][splits]] = parents[tree["right"][splits]] = splits
        questions: dict[int, Question] = {}
        routes = {}
        for leaf in leaves:
            route, n = [], leaf
            while n > 0:
                parent = int(parents[n])
                node = tree[parent]
                if parent not in questions:
                    questions[parent] = self.question(node)
                asked = questions[parent]
                route.append((asked.sources, asked.yes if node["left"] == n else asked.no))
                n = parent
            routes[leaf] = route[::-1]
        return routes


def decode(column: Column, cell: float) -> float | str | None:
    """An encoded cell as the user would write it."""
    if math.isnan(cell):
        return None
    if column.type == "category":
        return column.levels[int(cell)]
    return iso_date(cell) if column.type == "datetime" else float(cell)


def _missing_question(sources: tuple[int, ...], subject: str, missing_left: bool) -> Question:
    sides = f"{subject} is missing", f"{subject} is not missing"
    return Question(sources, subject, sides[not missing_left], sides[missing_left], missing_left)


def _number_text(number: float) -> str:
    """Eight digits, or more where a large number would lose its first decimals."""
    whole_digits = len(f"{abs(number):.0f}")
    return f"{number:.{max(8, whole_digits + 2) if whole_digits < 16 else 17}g}"


def _membership(name: str, levels: Sequence[str], members: NDArray[np.intp]) -> tuple[str, str]:
    listed = ", ".join(_quoted(levels[i]) for i in members[:LEVELS_IN_A_RULE])
    if len(members) == 1:
        return f"{name} is {listed}", f"{name} is not {listed}"
    if len(members) > LEVELS_IN_A_RULE:
        listed += f" and {len(members) - LEVELS_IN_A_RULE} more"
    return f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
