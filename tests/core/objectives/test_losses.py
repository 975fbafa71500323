import lightgbm
import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn import metrics
from sklearn.ensemble import GradientBoostingRegressor

from gbdt_core.data import Target, Targets
from gbdt_core.objectives import regression
from gbdt_core.objectives.classification import BinaryLogLoss, BinarySquaredError, MulticlassLogLoss
from gbdt_core.objectives.registry import INFERRED_TASKS, OBJECTIVES
from tests.core.fitting import X, Y, answer, fit, mixed, predict, warning_codes

RANDOM = np.random.default_rng(0)
POSITIVE = RANDOM.gamma(2, size=60)
NUMBER, TWO = Target("y", "regression"), Target("y", "binary", (0, 1))
# The objective, its labels, and the factor between the reported loss and the one that is derived.
LOSSES = {
    "squared": (regression.SquaredError(NUMBER), POSITIVE, 2),
    "logistic": (BinaryLogLoss(TWO), RANDOM.random(60), 1),
    "brier": (BinarySquaredError(TWO), RANDOM.random(60), 2),
    "softmax": (MulticlassLogLoss(Target("y", "multiclass", (0, 1, 2))), np.arange(60.0) % 3, 1),
    "absolute": (regression.AbsoluteError(NUMBER), POSITIVE, 1),
    "huber": (regression.Huber(NUMBER, 0.7), POSITIVE, 1),
    "quantile": (regression.Quantile(NUMBER, [0.2, 0.9]), POSITIVE, 1 / 2),
    "poisson": (regression.Poisson(NUMBER), POSITIVE.round(), 2),
    "tweedie": (regression.Tweedie(NUMBER), POSITIVE.round(), 2),
    "gamma": (regression.Gamma(NUMBER), POSITIVE, 2),
}


def derive(loss, y, scores):
    gradients, losses = loss.gradients_at(Targets(y), scores)
    return gradients["gradient"], gradients["hessian"], losses


def test_every_objective_in_the_registry_is_checked_here():
    """The other tasks have test files of their own."""
    registered = {kind for task in INFERRED_TASKS for kind in OBJECTIVES[task]}
    assert {type(loss) for loss, _, _ in LOSSES.values()} == registered


@pytest.mark.parametrize("name", LOSSES)
def test_derivatives_equal_finite_differences(name):
    loss, y, factor = LOSSES[name]
    raw = np.random.default_rng(1).normal(size=(loss.n_outputs, 60))
    gradients, hessians, _ = derive(loss, y, raw)
    for k, nudge in enumerate(np.eye(loss.n_outputs)[:, :, None] * 1e-5):
        up, down = derive(loss, y, raw + nudge), derive(loss, y, raw - nudge)
        assert gradients[k] * factor == pytest.approx((up[2] - down[2]) / 2e-5, abs=1e-6)
        if loss.leaf_rule(k) is None:
            curvature = (up[0][k] - down[0][k]) / 2e-5 * (1.5 if name == "softmax" else 1)
            assert hessians[k] == pytest.approx(curvature, abs=1e-6)


def test_losses_equal_scipy_and_scikit_learn():
    raw = np.linspace([-800, -30, 2], [800, 30, -2], 60).T.copy()
    loss, y, _ = LOSSES["softmax"]
    assert derive(loss, y, raw)[2] == pytest.approx(-log_softmax(raw, 0)[y.astype(int), range(60)])
    loss, y, _ = LOSSES["logistic"]
    for row in raw:
        assert derive(loss, y, row[None])[2] == pytest.approx(np.logaddexp(0, row) - y * row, 1e-11)
    for name in ("poisson", "tweedie", "gamma"):
        loss, y, _ = LOSSES[name]
        deviance = metrics.mean_tweedie_deviance(y, np.exp(raw[2]), power=loss.power)
        assert derive(loss, y, raw[2:])[2].mean() == pytest.approx(deviance)


def positive_table(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3000, 3))
    return x, random.gamma(3, np.exp(np.sin(2 * x[:, 0]) + 0.4 * x[:, 1]))


@pytest.mark.parametrize(
    "name", ["absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"]
)
def test_each_loss_fits_as_well_as_a_peer(name):
    (x, y), (test_x, test_y) = positive_table(0), positive_table(1)
    options = {"quantiles": [0.8]} if name == "quantile" else {"loss": name}
    model = fit(dict(zip("abc", x.T, strict=True)), y, n_estimators=60, max_leaves=8, **options)
    if name == "huber":
        peer = GradientBoostingRegressor(loss="huber", n_estimators=60, random_state=0)
    else:
        objective = "l1" if name == "absolute_error" else name
        same = {"n_estimators": 60, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
        peer = lightgbm.LGBMRegressor(objective=objective, alpha=0.8, **same)

    def score(predictions):
        if power := {"poisson": 1, "tweedie": 1.5, "gamma": 2}.get(name):
            return metrics.mean_tweedie_deviance(test_y, predictions, power=power)
        return metrics.mean_pinball_loss(
            test_y, predictions, alpha=0.8 if name == "quantile" else 0.5
        )

    ours = answer(model, dict(zip("abc", test_x.T, strict=True)), contributions=True)
    assert score(ours.fields["predictions"]) < 1.02 * score(peer.fit(x, y).predict(test_x))
    assert ours.raw[:, 0] == pytest.approx(model.forest.base + ours.contributions.sum(axis=1))


def test_an_offset_is_exposure():
    random = np.random.default_rng(0)
    x, years = random.integers(2, size=5000), random.uniform(0.1, 5, 5000)
    claims = random.poisson(years * (1 + 2 * x))
    model = fit({"x": x, "o": np.log(years)}, claims, loss="poisson", offset="o", n_estimators=80)
    rates = [claims[x == k].sum() / years[x == k].sum() for k in (0, 1)]
    assert predict(model, {"x": [0, 1], "o": np.log([1, 10])}) == pytest.approx(
        [rates[0], 10 * rates[1]], 1e-3
    )


@pytest.mark.heavy
@pytest.mark.parametrize("n_estimators", [60, None])
def test_quantiles_never_cross_and_cover_their_share(n_estimators):
    model = fit(*mixed(1500), quantiles=[0.9, 0.1, 0.5], n_estimators=n_estimators, max_leaves=6)
    columns, y = mixed(2000, seed=1)
    result = answer(model, columns, contributions=True)
    assert (result.fields["predictions"] == np.sort(result.raw, axis=1)).all()
    assert result.raw == pytest.approx(model.forest.base + result.contributions.sum(axis=2))
    assert (y[:, None] < result.fields["predictions"]).mean(axis=0) == pytest.approx(
        [0.1, 0.5, 0.9], abs=0.09
    )


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "loss", ["squared_error", "quantile", "absolute_error", "huber", "poisson", "log_loss", "auto"]
)
def test_monotone_holds_under_every_loss(loss, direction):
    columns, y = mixed(800)
    columns = {"shop": columns["shop"], "b": columns["b"], "a": columns["a"]}
    y = direction * (y + np.sin(5 * np.nan_to_num(columns["b"])))
    y = {"log_loss": y > 0, "poisson": np.exp(y / 2)}.get(loss, y)
    options = {"n_estimators": None} if loss == "auto" else {"loss": loss, "learning_rate": 0.5}
    model = fit(columns, y, monotone={"b": direction}, **options)
    grid = {name: np.repeat(column[:40], 100) for name, column in columns.items()}
    grid["b"] = np.tile(np.linspace(-3, 3, 100), 40)
    steps = direction * np.diff(answer(model, grid).raw.reshape(40, 100))
    assert steps.min() >= 0 < steps.max()
    assert "monotone_against_data" not in warning_codes(model)


def test_monotone_against_the_data_is_warned_of():
    assert "monotone_against_data" in warning_codes(fit({"x": X}, Y + X, monotone={"x": -1}))


def test_class_weights_equal_row_weights():
    columns, y = mixed(250)  # each value has its own bin, whose edges row weights would move
    labels = np.where(y > 1.5, "rare", "usual")
    by_row = fit({**columns, "w": np.where(y > 1.5, 4.0, 1.0)}, labels, weight="w")
    by_class = fit(columns, labels, class_weight={"rare": 4})
    assert answer(by_class, columns).raw == pytest.approx(answer(by_row, columns).raw)
    assert fit(columns, labels, class_weight="balanced").forest.base == pytest.approx([0], abs=1e-9)
