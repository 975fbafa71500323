import pytest

from gbdt_core.data import as_table, labelled
from gbdt_core.objectives.registry import choose_objective
from gbdt_core.params import Params
from tests.core.data.learning import NOISE, codes, learn


@pytest.mark.parametrize(
    ("y", "options", "task", "classes", "encoded"),
    [
        ([0.5, 2, 1], {}, "regression", None, [0.5, 2, 1]),
        (["5.5", "2", "1"], {}, "regression", None, [5.5, 2, 1]),
        ([1.0, 0.0, 1.0], {}, "binary", (0, 1), [1, 0, 1]),
        (["1", "0", "1"], {}, "binary", ("0", "1"), [1, 0, 1]),
        ([True, False, True], {}, "binary", (False, True), [1, 0, 1]),
        ([1, 0, 1], {"task": "regression"}, "regression", None, [1, 0, 1]),
        ([10, 2, 3], {"task": "multiclass"}, "multiclass", (2, 3, 10), [2, 0, 1]),
        ([0.25, 0, 1], {"task": "binary"}, "binary", (0, 1), [0.25, 0, 1]),
        (["bad", "good", "bad"], {"positive_class": "bad"}, "binary", ("good", "bad"), [1, 0, 1]),
        ([2, 1, 2], {"positive_class": "1"}, "binary", (2, 1), [0, 1, 0]),
        (["a", "b", "c"], {"positive_class": "a"}, "multiclass", ("b", "c", "a"), [2, 0, 1]),
    ],
)
def test_targets(y, options, task, classes, encoded):
    data = learn({"x": [1, 2, 3], "y": y}, **options)
    assert (data.schema.target.task, repr(data.schema.target.classes)) == (task, repr(classes))
    assert data.targets.labels.tolist() == encoded
    read_labels = choose_objective(data.schema.target, Params()).read_labels
    later = labelled(data.schema, as_table({"x": [1, 2, 3], "y": y}), read_labels)
    assert later.targets.labels.tolist() == encoded


def test_a_few_whole_numbers_are_regression_with_a_warning():
    data = learn({"x": NOISE[:30], "y": [1, 2, 3] * 10})
    assert (data.schema.target.task, codes(data)) == ("regression", [("few_target_values", "y")])
