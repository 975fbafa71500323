"""The decoder for many like rows, against the parser that reads any JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.readers.parsing import parse_json
from app.readers.uniform import parse_uniform
from gbdt_core.data.cells import as_list
from gbdt_core.data.table import from_records
from gbdt_core.limits import DEFAULT_LIMITS

CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
TWO = '{"a": 1, "b": "12:30"}, {"b": null, "a": 2.0}'


def content(table):
    """Through `repr`, since to Python 1 equals both 1.0 and true."""
    return repr((table.names, [list(as_list(table.column(p))) for p in range(len(table.names))]))


@pytest.mark.parametrize("body", [f"[{TWO}]", f'{{"keep": ["b"], "data": [{TWO}], "n_rounds": 1}}'])
def test_like_records_are_taken(body):
    document, expected = parse_uniform(body.encode(), DEFAULT_LIMITS), json.loads(body)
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
    assert parse_uniform(f'{{"data": [{TWO}{rest}'.encode(), DEFAULT_LIMITS) is None


def test_rows_of_floats_become_an_array():
    document = parse_uniform(b'{"X": [[1.5, 2.0], [3, -4e2]], "y": [0, 1]}', DEFAULT_LIMITS)
    assert repr((document["X"].tolist(), document["y"])) == "([[1.5, 2.0], [3.0, -400.0]], [0, 1])"


@pytest.mark.parametrize(
    "rest",
    [
        "[1.5]]",
        "[1.5, 2, 3]]",
        "[1.5, true]]",
        '[1.5, "2"]]',
        "[1.5, null]]",
        "7]",
        '[1, 2]], "X": []',
    ],
)
def test_any_other_matrix_is_left_to_the_parser(rest):
    body = f'{{"X": [[1.5, 2.0], [1.5, 2.0], {rest}}}'
    assert parse_uniform(body.encode(), DEFAULT_LIMITS) is None


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.data(), st.lists(st.text(max_size=3), min_size=1, max_size=3), st.booleans())
def test_whatever_is_taken_is_read_as_the_parser_reads_it(data, keys, escaped):
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(keys, CELLS)), min_size=2))
    body = json.dumps(rows, ensure_ascii=escaped).encode()
    if document := parse_uniform(body, DEFAULT_LIMITS):
        expected = from_records(parse_json(body, DEFAULT_LIMITS), DEFAULT_LIMITS)
        if document["data"].matrix is not None:  # a column of floats, where 2 and 2.0 are one
            expected.cells = [list(map(float, cells)) for cells in expected.cells]
        assert content(document["data"]) == content(expected)
