import json
import math
from datetime import date

import numpy as np
import pytest

from gbdt_client import ServiceError
from gbdt_client.bodies import table_body


def sent(table):
    with table_body({"file": table}, {}) as body:
        return json.loads(body["content"])


def test_no_value_is_lost_on_the_way_to_json():
    row = [math.inf, np.float32("-inf"), np.float64("nan"), 10**30, np.int8(3), True, None]
    expected = [math.inf, -math.inf, math.nan, 10**30, 3, True, None]
    assert repr(sent([row])) == repr({"X": [expected]})
    columns = {1: np.array([0.1, math.inf]), "d": (date(2024, 1, 31), np.datetime64("NaT", "D"))}
    assert sent(columns) == {"data": {"1": [0.1, math.inf], "d": ["2024-01-31", "NaT"]}}


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(ServiceError, match="JSON"):
        sent({"x": "\ud800"})
