"""Whatever is done to a file, it is either refused or makes a model that works."""

import json
import pickle
import re
from functools import cache

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdt_core import GBDTError
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import Encoded, as_table
from gbdt_core.errors import LimitError
from gbdt_core.limits import Limits
from gbdt_core.model.explain import expected_value, shap_values
from gbdt_core.model.explain.rules import Rules
from gbdt_core.training import TrainOptions, train
from tests.core.model.formats.peers import named_table

FORMATS = ["json", "lightgbm", "xgboost"]
NUMBERS = [
    -1,
    0,
    1,
    2,
    3,
    7,
    -9,
    255,
    2**31 - 1,
    2**31,
    -(2**31),
    2**63,
    10**30,
    0.5,
    1e308,
    -1e308,
]
WORDS = [
    *map(str, NUMBERS),
    "",
    "nan",
    "inf",
    "-inf",
    "x",
    "[]",
    "[[]]",
    "1 1",
    "1:2",
    "\n",
    "9" * 5000,
]
VALUES = [*NUMBERS, *WORDS, None, True, [], {}, [[]], [0], {"a": 1}, float("nan"), float("inf")]
seeded = settings(max_examples=400, deadline=None, derandomize=True, database=None)


@cache
def sound_file(format):
    frame, signal = named_table()
    y = np.digitize(signal, [1, 2])
    if format == "lightgbm":
        params = {"objective": "multiclass", "num_class": 3, "num_leaves": 4, "num_threads": 1}
        text = lightgbm.train(
            params | {"verbose": -1}, lightgbm.Dataset(frame, y), 1
        ).model_to_string()
        return re.sub(r"(?m)^\[(?!categorical_feature).*\n", "", text).encode()
    if format == "xgboost":
        params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 2, "nthread": 1}
        data = xgboost.DMatrix(frame, y, enable_categorical=True)
        return bytes(xgboost.train(params, data, 1).save_raw("json"))
    options = TrainOptions(target="y", params={"n_estimators": 3, "max_leaves": 4, "folds": 2})
    model = train(LocalBackend(as_table(frame.assign(y=signal)[:40]), None, 1), options)
    return write_model(model, "json", with_rows=True)


def refused_or_working(data, format):
    try:
        model = read_model(data, format)
    except GBDTError:
        return
    cells = np.random.default_rng(0).choice([0, 1, 2, np.nan], (40, len(model.schema.columns)))
    raw = model.predict(Encoded(cells), contributions=True).raw
    assert np.isfinite(raw).all()
    assert np.isfinite(
        shap_values(model.forest, Encoded(cells)) + expected_value(model.forest)[:, None]
    ).all()
    rules = Rules(model.forest, model.schema.columns)
    assert all(rules.tree(k) for k in range(model.forest.n_trees))
    assert model.schema.describe() is not None
    assert write_model(model, "json")


def places(value):
    """Every (container, key) in a document, but only the first few of a long list."""
    keys = value if isinstance(value, dict) else range(min(len(value), 7))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.heavy
@pytest.mark.parametrize("format", ["json", "xgboost"])
@seeded
@given(random=st.randoms(use_true_random=True))
def test_json_with_values_replaced_or_removed(format, random):
    document = json.loads(sound_file(format))
    for _ in range(random.randint(1, 2)):
        container, key = random.choice(list(places(document)))
        if random.random() < 0.15:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(random.choice(VALUES)))
    refused_or_working(json.dumps(document).encode(), format)


@seeded
@given(random=st.randoms(use_true_random=True))
def test_text_with_words_replaced(random):
    parts = re.split(r"([ =:,\n])", sound_file("lightgbm").decode())
    for _ in range(random.randint(1, 2)):
        parts[2 * random.randrange(len(parts) // 2)] = random.choice(WORDS)
    refused_or_working("".join(parts).encode(), "lightgbm")


@pytest.mark.parametrize("format", FORMATS)
@settings(seeded, max_examples=100)
@given(at=st.floats(0, 1), length=st.integers(0, 3000), filling=st.binary(max_size=4))
def test_bytes_cut_out_or_put_in(format, at, length, filling):
    data = sound_file(format)
    start = int(at * len(data))
    refused_or_working(data[:start] + filling + data[start + length :], format)


@pytest.mark.parametrize(
    ("format", "pattern", "replacement", "fault"),
    [
        ("lightgbm", r"left_child=\S+", "left_child=0", "cycle"),
        ("lightgbm", r"left_child=\S+", "left_child=-99", "out of range"),
        ("lightgbm", r"split_feature=\S+", "split_feature=99", "out of range"),
        ("lightgbm", r"num_leaves=\d+", "num_leaves=2000000000", "in place of 2,000,000,000"),
        ("lightgbm", r"iteration=3", "iteration=2000000000", "2,000,000,000 classes"),
        ("xgboost", r'"left_children":\[1', '"left_children":[0', "cycle"),
        ("xgboost", r'"left_children":\[1', '"left_children":[99', "outside its tree"),
        (
            "xgboost",
            r'"num_feature":"5","num_target',
            '"num_feature":"2000000000","num_target',
            "features",
        ),
        ("json", r'"left":\[1', '"left":[0', "before its parent"),
        ("json", r'"base":\[[^]]*', '"base":[1e308', "too large"),
        ("json", r'"chosen":{', '"chosen":{"a":' + "[" * 500 + "]" * 500 + ",", "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(format, pattern, replacement, fault):
    broken = re.sub(pattern, replacement, sound_file(format).decode(), count=1)
    with pytest.raises(GBDTError, match=fault) as refusal:
        read_model(broken.encode(), format)
    is_too_large = fault.endswith(("classes", "features"))
    assert refusal.value.code == ("limit_exceeded" if is_too_large else "invalid_model")


@pytest.mark.parametrize("format", FORMATS)
def test_other_files_are_refused(format):
    others = [sound_file(other) for other in FORMATS if other != format]
    for data in (*others, b"", b"null", b"[" * 100_000, pickle.dumps({"format_version": 1})):
        with pytest.raises(GBDTError, match="Set format"):
            read_model(data, format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("limit", ["max_trees", "max_leaves", "max_nodes"])
def test_limits_hold(format, limit):
    with pytest.raises(LimitError, match=limit):
        read_model(sound_file(format), format, limits=Limits(**{limit: 2}))
