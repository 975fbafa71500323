"""A model file's report is checked once, when it is read. What passes can be shown in full."""

import json
from functools import cache

import numpy as np
import pytest

from app.report.document import write_report
from app.store.records import Record
from gbdt_core import GBDTError
from gbdt_core.any_model.exchange import read_model, write_model
from tests.core.fitting import fit

MARKUP = '"><script>alert(1)</script>'
RECORD = Record(1, "id", MARKUP, "ready", "2024-01-01", {"tags": [MARKUP]}, None, None, None)
ODD_VALUES = [None, MARKUP, -1e308, [[MARKUP]], {}]


@cache
def model_file(task):
    random = np.random.default_rng(0)
    x = random.normal(size=120)
    y = x + random.normal(size=120)
    if task == "binary":
        model = fit({"x": x}, y > 0, n_estimators=2, folds=2)
    else:
        model = fit({"x": x}, y, n_estimators=None, effort="fast", learning_rate=1, folds=2)
    return write_model(model, "json", with_rows=True)


def read(document):
    return read_model(json.dumps(document).encode(), "json")


def places(value):
    """Yield each dict with each of its keys, and each list with its first position."""
    if isinstance(value, dict):
        keys = list(value)
    else:
        keys = [0] if isinstance(value, list) and value else []
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.heavy
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_damaged_report_is_refused_or_shown_whole(task):
    document = json.loads(model_file(task))
    n_refused = n_shown = 0
    for holder, key in list(places(document["report"])):
        original = holder[key]
        for value in ODD_VALUES:
            holder[key] = value
            try:
                model = read(document)
            except GBDTError:
                n_refused += 1
                continue
            page = write_report(model, RECORD, n_threads=1)
            assert "fingerprint" in page
            assert "<script" not in page
            n_shown += 1
        holder[key] = original
    assert min(n_refused, n_shown) > 50


def test_a_refusal_names_the_field():
    document = json.loads(model_file("binary"))
    document["report"]["metrics"]["validation"]["lift"] = "high"
    with pytest.raises(GBDTError, match=r"report\.metrics\.validation\.lift"):
        read(document)


def test_further_keys_are_kept_in_their_place():
    document = json.loads(model_file("binary"))
    provenance = {"approved": "in March"} | document["report"]["provenance"]
    document["report"]["provenance"] = provenance
    assert list(read(document).report.provenance.items()) == list(provenance.items())
