import orjson
import pytest

from gbdt_core.model.formats.importing import parse_json


@pytest.mark.parametrize("number", [2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, 10**30, 1e308])
def test_numbers_are_read_as_the_writer_would_read_them(number):
    text = f'{{"a": {number}, "b": [1, {number}], "c": ["inf", [{number}], null]}}'.encode()
    assert repr(parse_json(text)) == repr(orjson.loads(text))


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999", "-1e999", "9" * 400])
def test_numbers_that_no_float_holds_are_refused(number):
    with pytest.raises(ValueError, match=r"expected value|invalid number|infs"):
        parse_json(f'{{"a": [0, {number}]}}'.encode())
