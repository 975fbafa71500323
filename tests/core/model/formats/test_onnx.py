import json

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from gbdt_core import GBDTError
from gbdt_core.any_model.exchange import write_model
from gbdt_core.data import Column, Encoded, Schema, Target, as_table
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart
from gbdt_core.features.columns import Identity
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model import Model, Report
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.objectives.regression import SquaredError
from tests.core.model.formats.trained import RECIPES, new_rows, trained

TARGET = Target("y", "regression")
NO_BITS = np.zeros(0, np.uint8)


def session_for(model):
    graph = write_model(model, "onnx")
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options)


def feed(cells):
    if cells.dtype.kind == "M":
        cells = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return cells.astype(object if cells.dtype.kind == "U" else float)[:, None]


def stump(feature, threshold, value, missing_left=False):
    nodes = np.zeros(3, NODE)
    nodes["input"], nodes["threshold"] = [feature, -1, -1], threshold
    nodes["left"][0], nodes["right"][0], nodes["missing_left"][0] = 1, 2, missing_left
    nodes["value"][2] = value
    return nodes


def by_hand(column, inputs, trees, bits=NO_BITS):
    forest = Forest.from_trees(Features(inputs), np.array([0.1]), trees, bits)
    return Model(Schema((column,), TARGET), forest, SquaredError(TARGET), Report("plain"))


@pytest.mark.parametrize("kind", RECIPES)
def test_onnxruntime_gives_our_answers(kind):
    model, rows = trained(kind), new_rows()
    session = session_for(model)
    names = [each.name for each in session.get_inputs()]
    assert names == [name for name in rows if name != "exposure" or model.schema.offset]
    assert all(each.shape == ["N", 1] for each in session.get_inputs())
    ours = model.predict(model.encode(as_table(rows)))
    theirs = session.run(None, {name: feed(rows[name]) for name in names})
    alone = session.run(None, {name: feed(rows[name][:1]) for name in names})
    assert alone[0].shape == (1, *ours.fields["predictions"].shape[1:])
    if ours.fields["probabilities"] is None:
        assert_allclose(theirs[0], ours.fields["predictions"], 0, 1e-9)
    else:
        assert repr(theirs[0].tolist()) == repr(ours.fields["predictions"].tolist())
        assert_allclose(theirs[1], ours.fields["probabilities"], 0, 1e-9)
        classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        assert classes == list(model.schema.target.classes)


def test_the_automatic_model_above_has_target_statistics():
    assert LevelLookup in set(map(type, trained("auto regression").forest.features.transforms))


@pytest.mark.parametrize("part", CalendarPart.kinds)
def test_every_calendar_part_over_many_centuries(part):
    counts_up = [stump(0, step + 0.5, 1, missing_left=True) for step in range(366)]
    model = by_hand(Column("when", "datetime"), [CalendarPart(0, part)], counts_up)
    midnights = 86_400.0 * np.random.default_rng(0).integers(-300_000, 300_000, 1500)
    seconds = np.concatenate([midnights, midnights - 0.25, [np.nan, np.inf, -1e300]])[:, None]
    ours = model.predict(Encoded(seconds)).fields["predictions"]
    assert_allclose(session_for(model).run(None, {"when": seconds})[0], ours, 0, 1e-9)


def test_thresholds_keep_every_bit():
    at = [-np.inf, -1e300, 2.0**-170, 1 + 2.0**-52, 20180130.5, 1e300, np.inf]
    trees = [stump(0, t, 2.0**k, missing_left=k % 2 == 0) for k, t in enumerate(at)]
    model = by_hand(Column("x", "number"), [Identity(0)], trees)
    x = np.array([*at, *np.nextafter(at, -np.inf), 0, np.nan])[:, None]
    ours = model.predict(Encoded(x)).fields["predictions"]
    assert (session_for(model).run(None, {"x": x})[0] == ours).all()


@pytest.mark.parametrize("missing_left", [False, True])
@pytest.mark.parametrize("left", [[], [0], [31, 32, 63, 64], range(3, 70), range(70)], ids=str)
def test_sets_of_categories(left, missing_left):
    column = Column("c", "category", tuple(f"L{i}" for i in range(70)))
    bits = np.packbits(np.isin(range(70), left), bitorder="little")
    model = by_hand(column, [Identity(0, 70)], [stump(0, 0, 1, missing_left)], bits)
    cells = np.array([*column.levels, "", "unseen"])
    goes_left = [i in left for i in range(70)] + [missing_left] * 2
    theirs = session_for(model).run(None, {"c": feed(cells)})[0]
    assert_allclose(theirs, np.where(goes_left, 0.1, 1.1))


def test_only_the_fewer_levels_of_a_split_count_towards_the_files_limit(monkeypatch):
    monkeypatch.setattr("gbdt_core.model.formats.onnx.MAX_MEMBERS", 10)
    column = Column("c", "category", tuple(f"L{i}" for i in range(70)))

    def export(n_left):
        bits = np.packbits(np.arange(70) < n_left, bitorder="little")
        model = by_hand(column, [Identity(0, 70)], [stump(0, 0, 1)], bits)
        return write_model(model, "onnx")

    assert export(65)
    with pytest.raises(GBDTError, match="10 levels"):
        export(35)


@pytest.mark.parametrize("n_trees", [0, 2])
def test_a_model_without_splits(n_trees):
    leaf = np.zeros(1, NODE)
    leaf["input"], leaf["value"] = -1, 3
    model = by_hand(Column("c", "category", ("a",)), [], [leaf] * n_trees)
    theirs = session_for(model).run(None, {"c": feed(np.array(["a", "b"]))})[0]
    assert theirs.tolist() == [0.1 + 3 * n_trees] * 2


def test_a_model_without_columns_is_refused():
    forest = Forest.from_trees(Features([]), np.zeros(1), [], NO_BITS)
    with pytest.raises(GBDTError, match="no column"):
        write_model(
            Model(Schema((), TARGET), forest, SquaredError(TARGET), Report("plain")),
            "onnx",
        )
