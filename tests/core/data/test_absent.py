"""A key that is misspelt or forgotten is refused, and one that training also lacked is not."""

import pytest

from gbdt_core.data import TableOptions, as_table, labelled
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError
from tests.core.data.learning import prepare

TRAINING = {
    "rooms": [1, 2, 3, 4],
    "area": [30, None, 70, 90],
    "review": ["small flat", "good view", "far away", "large house"],
    "weight": [1, 2, 1, 2],
    "y": [1.5, 2.5, 3.5, 4.5],
}
OPTIONS = TableOptions(target="y", weight="weight", types={"review": "text"})
SCHEMA = prepare(as_table(TRAINING), OPTIONS).schema
ROW = {"rooms": 2, "review": "nice"}


def encode(x):
    return Encoder(SCHEMA).encode(as_table(x))


@pytest.mark.parametrize("key", ["area_m2", "aera", "areas", "floorArea", "AREA (m²)", "are"])
@pytest.mark.parametrize("others", [[], [ROW | {"area": 5}]])
def test_a_key_that_resembles_an_absent_one_is_refused(key, others):
    with pytest.raises(GBDTError) as refusal:
        encode([*others, ROW | {key: 50}])
    assert (refusal.value.column, refusal.value.row) == ("area", len(others) + 1)
    assert f'"{key}"' in refusal.value.message


@pytest.mark.parametrize(
    ("x", "column", "nearest"),
    [
        ([{"area": 5, "review": "nice", "id": 1, "chambres": 2}], "rooms", "chambres"),
        ({"rooms": [2], "area": [5], "id": [1], "comment": ["nice"]}, "review", "comment"),
        ({"rooms": [2], "area": [5], "review_text": ["nice"]}, "review", "review_text"),
    ],
)
def test_a_column_that_had_no_gaps_must_be_there(x, column, nearest):
    with pytest.raises(GBDTError, match=f'"{column}".*"{nearest}"'):
        encode(x)


@pytest.mark.parametrize(
    "records",
    [
        [ROW | {"id": 7, "y": 1}],
        [ROW | {"area": None, "area_code": 47}],
        [ROW | {"area_code": 47}, ROW | {"area": 5, "area_code": 47}],
        [{"rooms": None, "area": None, "review": None}],
        [{"review": "nice"}, ROW],
    ],
)
def test_a_null_or_a_key_that_may_be_absent_is_missing(records):
    area = encode(records).values[0, 1]
    assert area != area


def test_weights_under_another_name_are_refused():
    table = as_table([ROW | {"y": 1.5, "weights": 3}])
    with pytest.raises(GBDTError, match=r'"weight".*"weights"'):
        labelled(SCHEMA, table, lambda raw: raw.cells)
