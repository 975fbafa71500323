"""Write each tree as a CASE expression that nests no deeper than every engine can parse."""

from collections.abc import Iterator, Sequence

import numpy as np

from gbdt_core.codegen.sql import Query, no_sql
from gbdt_core.compute.arrays import Bools, Records
from gbdt_core.model.forest import Forest

MAX_NODES = 4_000_000
MAX_CHARACTERS = 2**28  # many splits can share one long list of levels, which each must repeat
_MAX_NESTING = 10  # SQLite's parser overflows at about 15


def tree_expressions(query: Query, forest: Forest, inputs: Sequence[str]) -> list[str]:
    """Return an expression for the value of each tree, given the name of each input."""
    if len(forest.nodes) > MAX_NODES:
        raise no_sql(f"The model has more than {MAX_NODES:,} nodes")
    conditions = _Conditions(query, forest, inputs)
    return [_Tree(query, conditions, forest.tree(t)).value() for t in range(forest.n_trees)]


class _Conditions:
    """Writes the condition that sends a row to one side of a split."""

    def __init__(self, query: Query, forest: Forest, inputs: Sequence[str]) -> None:
        self._query, self._forest, self._inputs = query, forest, inputs
        self._n_characters = 0

    def of(self, split: np.void, is_left: bool) -> str:
        """Return a condition that is true for the rows of that side, and else false or NULL."""
        query = self._query
        x = self._inputs[split["input"]]
        if self._forest.features.n_levels[split["input"]] < 0:
            condition = f"{x} {'<' if is_left else '>='} {query.number(split['threshold'])}"
        else:
            condition = self._has_level(x, self._forest.left_levels(split) == is_left)
        self._n_characters += len(condition)
        if self._n_characters > MAX_CHARACTERS:
            raise no_sql(f"The model's splits take more than {MAX_CHARACTERS:,} characters")
        return f"({condition} OR {x} IS NULL)" if split["missing_left"] == is_left else condition

    def _has_level(self, position: str, is_member: Bools) -> str:
        """Search a string such as ',2,5,' for a level, since engines build a table for each IN."""
        are_few = 2 * np.count_nonzero(is_member) <= len(is_member)
        listed = "".join(f"{level}," for level in np.flatnonzero(is_member == are_few).tolist())
        key = self._query.let(f"',' || CAST({position} AS TEXT) || ','")
        found = self._query.position(f"',{listed}'", key)
        return f"{found} {'>' if are_few else '='} 0"


class _Tree:
    """Writes one tree.

    At each split the simpler child follows THEN, and the other goes on in the same CASE. So a
    chain of any length is one flat CASE, and the nesting grows only with the log of the leaves.
    """

    def __init__(self, query: Query, conditions: _Conditions, nodes: Records) -> None:
        self._query, self._conditions, self._nodes = query, conditions, nodes
        self._left, self._right = nodes["left"].tolist(), nodes["right"].tolist()
        self._nesting = [0] * len(nodes)  # how deep each node's expression nests; 0 for a leaf
        for n in np.flatnonzero(nodes["input"] >= 0)[::-1].tolist():
            low, high = sorted((self._nesting[self._left[n]], self._nesting[self._right[n]]))
            self._nesting[n] = max(low + 1, high)

    def value(self, node: int = 0) -> str:
        """Return the expression for the subtree under a node."""
        if self._nesting[node] == 0:
            return self._query.number(self._nodes["value"][node])
        *arms, (_, last) = self._arms(node, [])
        whens = " ".join(f"WHEN {' AND '.join(tests)} THEN {value}" for tests, value in arms)
        return f"CASE {whens} ELSE {last} END"

    def _arms(self, node: int, tests: list[str]) -> Iterator[tuple[list[str], str]]:
        """Yield the conditions and the value of each arm, for rows that have passed `tests`."""
        while self._nesting[node] > 0:
            split, left, right = self._nodes[node], self._left[node], self._right[node]
            # Of two equal children, the one without the missing values has the shorter condition.
            missing_left = bool(split["missing_left"])
            left_cost = self._nesting[left], missing_left
            right_cost = self._nesting[right], not missing_left
            is_left = left_cost < right_cost
            first, node = (left, right) if is_left else (right, left)
            passed = [*tests, self._conditions.of(split, is_left)]
            if self._nesting[first] < _MAX_NESTING:
                yield passed, self.value(first)
            else:
                yield from self._arms(first, passed)
        yield tests, self.value(node)
