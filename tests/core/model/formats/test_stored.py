import json

import numpy as np
import pytest

from gbdt_core import GBDTError
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.data import as_table
from gbdt_core.model.formats.stored import to_stored
from tests.core.model.formats.trained import RECIPES, new_rows, trained


def bits(value):
    if isinstance(value, dict):
        return {key: bits(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [bits(each) for each in value]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize("kind", RECIPES)
def test_it_comes_back_bit_for_bit(kind):
    model = trained(kind)
    text = write_model(model, "json", with_rows=True)
    copy = read_model(json.dumps(strict(text), indent=1).encode(), "json")
    assert bits(to_stored(copy)) == bits(to_stored(model))
    assert write_model(copy, "json", with_rows=True) == text


def test_the_documented_walk_gives_the_prediction():
    """A reader that follows docs/reference/model-file.md, and shares no code with ours."""
    model = trained("regression")
    forest = strict(write_model(model, "json"))["forest"]
    nodes = forest["nodes"]

    def derive(item, cell):
        if item["kind"] in ("value", "category") or np.isnan(cell):
            return cell
        t = np.datetime64(int(cell), "s").item().timetuple()
        parts = {"hour": t.tm_hour, "weekday": t.tm_wday, "day": t.tm_mday, "month": t.tm_mon}
        return parts.get(item["kind"], t.tm_yday)

    def leaf_value(root, row):
        node = root
        while nodes["input"][node] >= 0:
            item = forest["inputs"][nodes["input"][node]]
            x = derive(item, row[item["source"]])
            if np.isnan(x):
                left = nodes["missing_left"][node]
            elif item["kind"] == "category":
                byte = forest["category_bits"][nodes["category_start"][node] + int(x) // 8]
                left = byte >> int(x) % 8 & 1
            else:
                left = x < float(nodes["threshold"][node])
            node = root + nodes["left" if left else "right"][node]
        return nodes["value"][node]

    rows = model.encode(as_table(new_rows()))
    sums = [
        sum(leaf_value(root, row) for root in forest["tree_starts"][:-1])
        for row in rows.values[:200]
    ]
    assert np.add(sums, forest["base"]) == pytest.approx(
        model.predict(rows).fields["predictions"][:200]
    )


def test_an_edited_file_gets_a_new_fingerprint():
    document = strict(write_model(trained("regression"), "json", with_rows=True))
    document["forest"]["base"][0] += 1
    edited = read_model(json.dumps(document).encode(), "json").report.provenance["fingerprint"]
    assert edited != document["report"]["provenance"]["fingerprint"]


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(GBDTError, match="format version 99"):
        read_model(b'{"format": "gbdt-service", "format_version": 99}', "json")


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ({"columns": 3}, "schema.columns"),
        ({"columns": [{"name": "x", "type": "category", "levels": ["a", "a"]}]}, "repeated"),
        ({"columns": [{"name": "x", "type": "number", "low": "inf"}]}, "not finite"),
        ({"target": {"name": "y", "task": "binary", "classes": [1]}}, "classes"),
        ({"notation": {"decimal": ";"}}, "notation"),
        ({"offered": ["other"]}, "names"),
    ],
)
def test_a_damaged_schema_is_refused(damage, fault):
    document = strict(write_model(trained("regression"), "json", with_rows=True))
    document["schema"] |= {"offered": []} | damage
    with pytest.raises(GBDTError, match=fault):
        read_model(json.dumps(document).encode(), "json")
