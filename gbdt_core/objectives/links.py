"""Links: how the trees' raw scores relate to the scale of the target."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gbdt_core.codegen.graph import Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats

LinkName = Literal["identity", "logit", "log", "softmax", "sort"]
_MAX_EXPONENT = 700.0  # keeps exp() finite


class Link:
    """The identity link, which the others override."""

    name: LinkName = "identity"

    def raw_score_of(self, prediction: str) -> str:
        """Say in words what the raw score measures, given what the prediction measures."""
        return prediction

    def forward(self, means: Floats) -> Floats:
        """Return the raw scores [output] of base values [output] on the target's scale."""
        return means

    def inverse(self, raw: Floats) -> Floats:
        """Turn raw scores [row, output] into means [row], or [row, output] if there are several."""
        return raw[:, 0]

    def to_onnx(self, graph: Graph, raw: str, n_outputs: int) -> str:
        """Add `inverse` to a graph, and return the name of its result [row, output]."""
        return raw

    def to_sql(self, query: Query, raw: Sequence[str]) -> list[str]:
        """Return `inverse` as an expression for each output, given the raw scores' names."""
        return list(raw)


class Log(Link):
    """The raw score is the log of the mean."""

    name = "log"

    def raw_score_of(self, prediction: str) -> str:
        return f"log of {prediction}"

    def forward(self, means: Floats) -> Floats:
        return np.log(means)

    def inverse(self, raw: Floats) -> Floats:
        return np.exp(np.minimum(raw[:, 0], _MAX_EXPONENT))

    def to_onnx(self, graph: Graph, raw: str, n_outputs: int) -> str:
        return graph.add("Exp", graph.add("Min", raw, _MAX_EXPONENT))

    def to_sql(self, query: Query, raw: Sequence[str]) -> list[str]:
        return list(map(query.exp, raw))


class Logit(Link):
    """The raw score is the log odds of the positive class."""

    name = "logit"

    def raw_score_of(self, prediction: str) -> str:
        return f"log-odds of {prediction}"

    def forward(self, means: Floats) -> Floats:
        return np.log(means / (1 - means))

    def inverse(self, raw: Floats) -> Floats:
        odds_against: Floats = np.exp(np.minimum(-raw[:, 0], _MAX_EXPONENT))
        return 1 / (1 + odds_against)

    def to_onnx(self, graph: Graph, raw: str, n_outputs: int) -> str:
        odds_against = Log().to_onnx(graph, graph.add("Neg", raw), 1)
        return graph.add("Div", 1.0, graph.add("Add", 1.0, odds_against))

    def to_sql(self, query: Query, raw: Sequence[str]) -> list[str]:
        return [f"1 / (1 + {query.exp(f'-{score}')})" for score in raw]


class Softmax(Link):
    """Each class has a raw score. Base values are given as raw scores already."""

    name = "softmax"

    def inverse(self, raw: Floats) -> Floats:
        odds: Floats = np.exp(raw - raw.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def to_onnx(self, graph: Graph, raw: str, n_outputs: int) -> str:
        return graph.add("Softmax", raw, axis=1)

    def to_sql(self, query: Query, raw: Sequence[str]) -> list[str]:
        highest = query.greatest(raw)
        odds = [query.let(query.exp(f"{score} - {highest}")) for score in raw]
        total = query.sum(odds)
        return [f"{each} / {total}" for each in odds]


class Sort(Link):
    """Each quantile has a raw score, and a row's scores are sorted so that they never cross."""

    name = "sort"

    def inverse(self, raw: Floats) -> Floats:
        return np.sort(raw, axis=1)

    def to_onnx(self, graph: Graph, raw: str, n_outputs: int) -> str:
        return graph.add("TopK", raw, [n_outputs], largest=0)

    def to_sql(self, query: Query, raw: Sequence[str]) -> list[str]:
        """Rank each score by counting those before it. Of equal ones, the first comes first."""
        ranks = []
        for i, score in enumerate(raw):
            before = [f"{other} {'<=' if j < i else '<'} {score}" for j, other in enumerate(raw)]
            ranks.append(query.sum([f"CASE WHEN {each} THEN 1 ELSE 0 END" for each in before]))
        return [query.case(str(k), zip(ranks, raw, strict=True)) for k in range(len(raw))]
