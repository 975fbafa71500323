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
from gbdt_core.inputs import CALENDAR_PARTS, derive
from gbdt_core.model.forest import Forest

LEVELS_IN_A_RULE = 8
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Question:
    """What a split asks. With neither `threshold` nor `categories`, only whether it is missing."""

    column: int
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
        if only_missing or not self.columns[question.column].has_missing:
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
                paths[row].append(
                    [
                        f"{self._names[column]} is missing" if missing[row][column] else condition
                        for column, condition in routes[leaf]
                    ]
                )
        return paths

    def question(self, node: np.void) -> Question:
        item, threshold = self.forest.inputs[node["input"]], float(node["threshold"])
        source, missing_left = item.source, bool(node["missing_left"])
        name, column_type = self._names[source], self.columns[source].type
        if column_type == "category":
            return self._category_question(node)
        if math.isinf(threshold) and missing_left == (threshold < 0):
            return self._missing_question(source, missing_left)
        part = item.kind if item.kind in CALENDAR_PARTS else None
        exact: float | str = max(-LARGEST, min(threshold, LARGEST))
        if part:
            name, shown = f"{part.replace('_', ' ')} of {name}", _calendar_bound(part, threshold)
        elif column_type == "datetime":
            exact = shown = iso_date(threshold)
        else:
            shown = _number_text(threshold)
        yes, no = f"{name} < {shown}", f"{name} ≥ {shown}"
        return Question(source, yes, no, missing_left, part, exact)

    def _category_question(self, node: np.void) -> Question:
        """However an input reads a category, a split on it comes down to a set of levels."""
        position = int(node["input"])
        item = self.forest.inputs[position]
        name, levels = self._names[item.source], self.columns[item.source].levels
        if position not in self._by_level:
            cells = np.append(np.arange(len(levels)), np.nan)[:, None]
            column = np.broadcast_to(cells, (len(cells), len(self.columns)))
            self._by_level[position] = derive([item], column)[:, 0]
        derived = self._by_level[position]
        left = derived < node["threshold"]
        if item.kind == "category":
            bits = self.forest.left_levels(node)[: len(levels)]
            left[: len(bits)] = bits
        left[np.isnan(derived)] = node["missing_left"]
        left, missing_left = left[:-1], bool(left[-1])
        if (left != missing_left).all():
            return self._missing_question(item.source, missing_left)
        few_go_left = 2 * np.count_nonzero(left) <= len(levels)
        sides = _membership(name, levels, np.flatnonzero(left if few_go_left else ~left))
        yes, no = sides if few_go_left else sides[::-1]
        return Question(item.source, yes, no, missing_left, categories=left)

    def _missing_question(self, column: int, missing_left: bool) -> Question:
        sides = f"{self._names[column]} is missing", f"{self._names[column]} is not missing"
        return Question(column, sides[not missing_left], sides[missing_left], missing_left)

    def _node(self, n: int, node: np.void) -> dict[str, Any]:
        if node["input"] < 0:
            return {"id": n, "value": float(node["value"]), "cover": float(node["cover"])}
        question, categories = self.question(node), None
        column = self.columns[question.column]
        if question.categories is not None:
            categories = [column.levels[i] for i in np.flatnonzero(question.categories).tolist()]
        return {
            "id": n,
            "rule": question.yes,
            "feature": column.name,
            "part": question.part,
            "threshold": question.threshold,
            "categories": categories,
            "missing": "left" if question.missing_left else "right",
            "left": int(node["left"]),
            "right": int(node["right"]),
            "cover": float(node["cover"]),
            "gain": float(node["gain"]),
        }

    def _routes(self, index: int, leaves: set[int]) -> dict[int, list[tuple[int, str]]]:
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
                route.append((asked.column, asked.yes if node["left"] == n else asked.no))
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


def _number_text(number: float) -> str:
    """Eight digits, or more where a large number would lose its first decimals."""
    whole_digits = len(f"{abs(number):.0f}")
    return f"{number:.{max(8, whole_digits + 2) if whole_digits < 16 else 17}g}"


def _calendar_bound(part: str, threshold: float) -> str:
    """The first whole value that goes right."""
    first = math.ceil(max(-1, min(threshold, 367)))
    if part == "weekday" and 0 <= first < 7:
        return WEEKDAYS[first]
    return MONTHS[first - 1] if part == "month" and 1 <= first <= 12 else str(first)


def _membership(name: str, levels: Sequence[str], members: NDArray[np.intp]) -> tuple[str, str]:
    listed = ", ".join(_quoted(levels[i]) for i in members[:LEVELS_IN_A_RULE])
    if len(members) == 1:
        return f"{name} is {listed}", f"{name} is not {listed}"
    if len(members) > LEVELS_IN_A_RULE:
        listed += f" and {len(members) - LEVELS_IN_A_RULE} more"
    return f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
