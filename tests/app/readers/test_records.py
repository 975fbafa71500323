"""The decoder for many like records, against the parser that reads any JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.readers.parsing import parse_json
from app.readers.records import parse_records
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.table.frames import from_records

CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
TWO = '{"a": 1, "b": "12:30"}, {"b": null, "a": 2.0}'


def content(table):
    """Through `repr`, since to Python 1 equals both 1.0 and true."""
    return repr((table.names, [list(cells) for cells in table.cells]))


@pytest.mark.parametrize("body", [f"[{TWO}]", f'{{"keep": ["b"], "data": [{TWO}], "n_rounds": 1}}'])
def test_like_records_are_taken(body):
    document, expected = parse_records(body.encode(), DEFAULT_LIMITS), json.loads(body)
    assert content(document.pop("data")) == "(['a', 'b'], [[1, 2.0], ['12:30', None]])"
    assert document == ({"keep": ["b"], "n_rounds": 1} if "keep" in expected else {})


@pytest.mark.parametrize(
    "rest",
    [
        ', {"a": 1}]}',
        ', {"a": 1, "b": 2, "c": 3}]}',
        ', {"a": 1, "b": 2, "a" : 3}]}',
        ', {"a": 1, "b": [2]}]}',
        ', {"a": NaN, "b": 2}]}',
        ', {"a": 1e999, "b": 2}]}',
        ', "text"]}',
        f'], "validation": [{TWO}]}}',
        '], "data": []}',
        '], "data": 1}',
        "]",
    ],
)
def test_all_else_is_left_to_the_parser(rest):
    assert parse_records(f'{{"data": [{TWO}{rest}'.encode(), DEFAULT_LIMITS) is None


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.data(), st.lists(st.text(max_size=3), min_size=1, max_size=3), st.booleans())
def test_whatever_is_taken_is_read_as_the_parser_reads_it(data, keys, escaped):
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(keys, CELLS)), min_size=2))
    body = json.dumps(rows, ensure_ascii=escaped).encode()
    if document := parse_records(body, DEFAULT_LIMITS):
        expected = from_records(parse_json(body, DEFAULT_LIMITS), DEFAULT_LIMITS)
        assert content(document["data"]) == content(expected)
