"""The table of capabilities is complete, true, and the same as the manual's page."""

import runpy
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from gbdt_core import capabilities
from gbdt_core.any_model import exchange
from gbdt_core.any_model.training import train
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.data.schema import Task
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.base import AveragedObjective
from gbdt_core.objectives.registry import OBJECTIVES
from gbdt_core.training import TrainOptions, TrainParams

ROWS = np.arange(60)
TABLE = {
    "x": np.sin(ROWS),
    "y": 2 + np.cos(ROWS),
    "z": 2 + np.sin(2 * ROWS),
    "two": ROWS % 2,
    "other_two": ROWS // 2 % 2,
    "three": ROWS % 3,
    "query": ROWS // 6,
    "small": 1 + ROWS % 7 / 10,
    "day": ROWS,
}
TASKS = {
    "regression": {"target": "y"},
    "binary": {"target": "two"},
    "multiclass": {"target": "three"},
    "ranking": {"target": "three", "group": "query"},
    "survival": {"target": "y", "event": "two"},
    "multioutput": {"targets": ["y", "z"]},
    "multilabel": {"targets": ["two", "other_two"]},
    "forecast": {"target": "y", "time": "day", "horizon": 2},
}
# A value for those options that only some tasks take.
EXAMPLES = {
    "positive_class": 1,
    "threshold": 0.3,
    "weight": "small",
    "offset": "small",
    "group": "query",
    "event_value": 1,
    "duration_unit": "days",
    "season": 7,
    "trace": True,
    "monotone": {"x": 1},
    "class_weight": "balanced",
    "quantiles": [0.5],
    "folds": 2,
}


def fit(task, **settings):
    params = {name: settings.pop(name) for name in settings.keys() & TrainParams.model_fields}
    options = {"task": task, "columns": ["x"], **TASKS[task], **settings}
    options["params"] = {"n_estimators": 2, **params}
    return train(LocalBackend(as_table(TABLE), n_threads=1), TrainOptions(**options))


def test_every_option_param_task_and_export_has_an_entry():
    assert set(capabilities.OPTIONS) == set(TrainOptions.model_fields) - {"params"}
    assert set(capabilities.PARAMS) == set(TrainParams.model_fields)
    assert set(capabilities.TASKS) == set(get_args(Task))
    assert set(capabilities.ALL_EXPORTS) == set(exchange.WRITERS)


def test_the_losses_are_those_of_the_objectives():
    listed = {(loss, task) for loss, entry in capabilities.LOSSES.items() for task in entry.tasks}
    assert listed == {(kind.loss, task) for task, kinds in OBJECTIVES.items() for kind in kinds}


def test_a_cluster_gets_the_losses_that_are_sums_over_rows():
    for task in ("regression", "binary", "multiclass"):
        for kind in OBJECTIVES[task]:
            is_sum = issubclass(kind, AveragedObjective) and kind.rows_are_independent
            assert ("cluster" in capabilities.LOSSES[kind.loss].backends) == is_sum


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_option_works_with_its_tasks_and_is_refused_by_name_with_the_others(name):
    for task in TASKS:
        if task in capabilities.CAPABILITIES[name].tasks:
            fit(task, **{name: EXAMPLES[name]})
        else:
            with pytest.raises(GBDTError, match=name):
                fit(task, **{name: EXAMPLES[name]})


@pytest.mark.parametrize("task", TASKS)
def test_a_task_is_exported_in_its_formats_and_in_no_other(task):
    model = fit(task)
    for format in exchange.WRITERS:
        if format in capabilities.TASKS[task].exports:
            assert exchange.write_model(model, format)
        else:
            with pytest.raises(GBDTError, match=f"has no {format} form"):
                exchange.write_model(model, format)


def test_the_manuals_page_is_current():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/write_capabilities.py")
    assert script["PAGE"].read_text() == script["page"](), "Run scripts/write_capabilities.py."
