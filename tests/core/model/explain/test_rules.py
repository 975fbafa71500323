import json
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest

from gbdt_core.data import Column, Encoded
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model.explain import svg
from gbdt_core.model.explain.rules import Rules, decode
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.predict import Predictor
from tests.core.model.explain.forests import N_LEVELS, random_forest, random_rows

COLUMNS = (
    Column("a", "number"),
    Column("b", "number"),
    Column("city", "category", tuple(f"level {i}" for i in range(N_LEVELS))),
    Column("sold", "datetime"),
    Column("c", "number"),
    Column("unused", "number"),
)


def follow(nodes, record):
    """The ids of the nodes that a record visits, from nothing but a tree's JSON."""
    node, visited = nodes[0], [0]
    while "value" not in node:
        cell, threshold = record[node["feature"]], node["threshold"]
        if isinstance(cell, str) and node["feature"] == "sold":
            cell = datetime.fromisoformat(cell).replace(tzinfo=UTC)
            cell = {None: cell, "month": cell.month, "weekday": cell.weekday()}[node["part"]]
            if isinstance(threshold, str):
                threshold = datetime.fromisoformat(threshold).replace(tzinfo=UTC)
        if cell is None:
            left = node["missing"] == "left"
        elif node["categories"] is not None:
            left = cell in node["categories"]
        else:
            left = node["missing"] == "right" if threshold is None else cell < threshold
        node = nodes[node["left" if left else "right"]]
        visited.append(node["id"])
    return visited


def test_the_json_and_the_paths_lead_where_the_predictor_does():
    rng = np.random.default_rng(0)
    forest, values = random_forest(rng, n_trees=30), random_rows(rng, 60)
    rules, leaves = Rules(forest, COLUMNS), Predictor(forest).leaves(Encoded(values))
    paths = rules.paths(values, leaves)
    for t in range(forest.n_trees):
        nodes = json.loads(json.dumps(rules.tree(t), allow_nan=False))["nodes"]
        for row, cells in enumerate(values):
            record = {c.name: decode(c, cell) for c, cell in zip(COLUMNS, cells, strict=True)}
            visited = follow(nodes, record)
            assert visited[-1] == leaves[row, t]
            for n, child, said in zip(visited[:-1], visited[1:], paths[row][t], strict=True):
                if record[nodes[n]["feature"]] is None:
                    assert said == f"{nodes[n]['feature']} is missing"
                else:
                    assert (said == nodes[n]["rule"]) == (child == nodes[n]["left"])


def stump(column, item, threshold=0.0, missing_left=False, bits=()):
    tree = np.zeros(3, NODE)
    tree["input"], tree["value"], tree["cover"] = [0, -1, -1], [0, -1.5, 2], [10, 4, 6]
    tree["left"][0], tree["right"][0] = 1, 2
    tree["threshold"][0], tree["missing_left"][0] = threshold, missing_left
    return Rules(
        Forest.from_trees(Features([item]), np.zeros(1), [tree], np.array(bits, np.uint8)), [column]
    )


NUMBER, DATE = Column("x", "number"), Column("sold", "datetime")
CITY = Column("city", "category", ("Oslo", "Rome", "Lima", "Kyiv", "Pune"))
MANY = Column("n", "category", tuple("abcdefghijklmnopqrstuvwx"))
STATISTIC = LevelLookup(0, np.array([0.1, 0.9, 0.2, 0.8, 0.7, 0.3]))


@pytest.mark.parametrize(
    ("rules", "left", "right"),
    [
        (stump(NUMBER, Identity(0), 3.4499999999999997), "x < 3.45", "x ≥ 3.45"),
        (stump(NUMBER, Identity(0), 20180130.5), "x < 20180130.5", "x ≥ 20180130.5"),
        (stump(NUMBER, Identity(0), -np.inf, True), "x is missing", "x is not missing"),
        (stump(NUMBER, Identity(0), np.inf), "x is not missing", "x is missing"),
        (
            stump(Column("x", "number", has_missing=True), Identity(0), 1),
            "x < 1",
            "x ≥ 1 or missing",
        ),
        (stump(Column("a\nb", "number"), Identity(0), 1), r'"a\nb" < 1', r'"a\nb" ≥ 1'),
        (stump(DATE, Identity(0), 86_400), "sold < 1970-01-02", "sold ≥ 1970-01-02"),
        (
            stump(DATE, CalendarPart(0, "weekday"), 4.5),
            "weekday of sold < Saturday",
            "weekday of sold ≥ Saturday",
        ),
        (
            stump(DATE, CalendarPart(0, "month"), 5.5),
            "month of sold < June",
            "month of sold ≥ June",
        ),
        (stump(CITY, Identity(0, 5), bits=[2]), 'city is "Rome"', 'city is not "Rome"'),
        (stump(CITY, Identity(0, 5), bits=[29]), 'city is not "Rome"', 'city is "Rome"'),
        (stump(CITY, STATISTIC, 0.5), 'city in {"Oslo", "Lima"}', 'city not in {"Oslo", "Lima"}'),
        (
            stump(MANY, Identity(0, 24), bits=[255, 3, 0]),
            'n in {"a", "b", "c", "d", "e", "f", "g", "h" and 2 more}',
            'n not in {"a", "b", "c", "d", "e", "f", "g", "h" and 2 more}',
        ),
    ],
)
def test_text_rules(rules, left, right):
    assert rules.text(0) == f"{left}: -1.5 (cover 4)\n{right}: +2 (cover 6)\n"


def test_names_and_levels_stay_text_in_the_svg():
    column = Column("<img src=x onerror=alert(1)>\x00", "category", ("</text>&\ufffe", "b", "c"))
    rules = stump(column, Identity(0, 3), bits=[1])
    picture = ElementTree.fromstring(svg.draw(rules, 0))
    tags = {element.tag.partition("}")[2] for element in picture.iter()}
    assert tags == {"svg", "title", "style", "g", "rect", "text", "path"}
    assert rules.tree(0)["nodes"][0]["rule"] in set(picture.itertext())


def test_a_tree_deeper_than_the_call_stack_is_drawn_with_no_box_on_another():
    forest = random_forest(np.random.default_rng(1), n_trees=1, n_leaves=1200, chain=True)
    rules = Rules(forest, COLUMNS)
    boxes = ElementTree.fromstring(svg.draw(rules, 0)).iterfind("{*}g")
    assert len({box.get("transform") for box in boxes}) == len(forest.nodes)
    assert len(rules.text(0).splitlines()) == len(forest.nodes) - 1
