"""A new loss or task needs one class and one line in the registry, and no other code."""

import ast
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import gbdt_core
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.backends.dask.scope import check_scope
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import Target, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.model.evaluate import evaluate
from gbdt_core.objectives.registry import OBJECTIVES, choose_objective
from gbdt_core.objectives.regression import Regression, SquaredError
from gbdt_core.params import Params
from gbdt_core.training import TrainOptions, train
from tests.core.fitting import answer, predict


@dataclass(frozen=True, eq=False)
class Expectile(Regression):
    """Squared error in which a prediction that is too low counts `level`, and any other less."""

    level: float = 0.9
    loss = "expectile"

    def base_value(self, targets):
        return np.array([np.average(targets.labels, weights=targets.weight)])

    def terms(self, labels, scores):
        errors = scores - labels
        side = np.where(errors < 0, self.level, 1 - self.level)
        return side * errors, side, side * errors**2 / 2


class Centred(SquaredError):
    """Squared error after the mean error is taken off, so each gradient depends on every row."""

    loss = "centred"
    rows_are_independent = False

    def gradients(self, targets, scores, start, out, losses):
        errors = scores[0] - targets.labels
        errors -= errors.mean()
        out["gradient"], out["hessian"], losses[:] = errors, 1, errors**2


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    added = [*OBJECTIVES["regression"], Expectile, Centred]
    monkeypatch.setitem(OBJECTIVES, "regression", added)


def options_for(loss, **params):
    """The names that requests may give were read from the registry before these were added."""
    options = TrainOptions(target="y", params=params)
    options.params = options.params.model_copy(update={"loss": loss})
    return options


def fit(loss, x, y, n_threads=1, **params):
    backend = LocalBackend(as_table({"x": x, "y": y}), None, n_threads)
    return train(backend, options_for(loss, **params))


@pytest.mark.parametrize("params", [{"n_estimators": 150}, {"effort": "fast"}])
def test_a_new_loss_trains_is_measured_and_is_stored(params):
    x, noise = np.arange(4000) % 2, np.random.default_rng(0).normal(size=4000)
    model = fit("expectile", x, 5 * x + noise, **params)
    # The 0.9 expectile of a standard normal is 0.862.
    assert predict(model, {"x": [0, 1]}) == pytest.approx([0.862, 5.862], abs=0.1)
    measured = evaluate(model, as_table({"x": x, "y": 5 * x + noise}))["metrics"]
    assert measured["expectile"] == pytest.approx(model.report.metrics["train"]["expectile"])
    changed = replace(model, objective=replace(model.objective, level=0.7))
    restored = read_model(write_model(changed, "json"), "json")
    assert (type(restored.objective), restored.objective.level) == (Expectile, 0.7)
    assert (answer(restored, {"x": x}).raw == answer(model, {"x": x}).raw).all()


def test_gradients_that_depend_on_other_rows_see_them_all():
    x = np.random.default_rng(0).random(80_000)
    model = fit("centred", x, x, n_threads=2, n_estimators=40, init="zero")
    assert predict(model, {"x": [0.1, 0.9]}) == pytest.approx([-0.4, 0.4], abs=0.02)
    options = options_for("centred", n_estimators=1)
    with pytest.raises(GBDTError, match="loss=centred"):
        check_scope(options, options.params)


def test_an_unknown_loss_is_refused():
    with pytest.raises(GBDTError, match='There is no loss "hinge"'):
        choose_objective(Target("y", "regression"), Params(loss="hinge"))


def questions_about_the_objective(source):
    """The lines that compare a task, link or loss with anything."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Compare)
        for side in (node.left, *node.comparators)
        if ast.unparse(side).removesuffix(".name").split(".")[-1] in ("task", "link", "loss")
        and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn)
    ]


def test_only_objectives_ask_which_task_link_or_loss_they_have():
    assert questions_about_the_objective("x = 1\nif model.link.name == 'logit': pass") == [2]
    root = Path(gbdt_core.__file__).parents[1]
    sources = [path for name in ("app", "gbdt_core") for path in (root / name).rglob("*.py")]
    found = {
        path.relative_to(root): lines
        for path in sources
        if path.parent.name != "objectives"
        and (lines := questions_about_the_objective(path.read_text()))
    }
    assert set(map(str, found)) == {
        # These tell a forecast, whose rows are not its examples, from any other model.
        "app/readers/options.py",
        "gbdt_core/any_model/training.py",
        "gbdt_core/any_model/stored.py",
        "gbdt_core/data/inference/schema.py",
        # These translate another library's names.
        "gbdt_core/model/formats/lightgbm_writer/file.py",
        "gbdt_core/model/formats/lightgbm_writer/refusals.py",
        "gbdt_core/model/formats/imported_model.py",
        # These look things up by task.
        "app/store/records.py",
        "gbdt_core/capabilities.py",
        "gbdt_core/estimators/base.py",
        # These check that a request agrees with an earlier model.
        "gbdt_core/data/continuing.py",
        "gbdt_core/training/continuation.py",
    }
