"""What a planner needs of a forecast: honest inputs, counts, ranges, holidays and new series."""

import holidays
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

from gbdt_core.any_model.evaluation import evaluate
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.any_model.training import repeated_options, train
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.planning import plan_evaluation, plan_forecast
from gbdt_core.training import TrainOptions, TrainParams

DECILES = [k / 10 for k in range(1, 10)]


def days(n_shops, n_days):
    """Return a table of shops and days, and a seeded generator."""
    dates = pd.date_range("2021-01-04", periods=n_days)
    index = pd.MultiIndex.from_product([range(n_shops), dates], names=["shop", "date"])
    return index.to_frame(index=False), np.random.default_rng(0)


def cut(table, n_days):
    is_late = table.date > table.date.max() - pd.Timedelta(days=n_days)
    return table[~is_late], table[is_late]


def fit(table, horizon=7, **settings):
    params = {name: settings.pop(name) for name in settings.keys() & TrainParams.model_fields}
    names = {"target": "sales", "time": "date", "series": ["shop"]}
    options = TrainOptions(**names, horizon=horizon, params={"effort": "fast"} | params, **settings)
    return train(LocalBackend(as_table(table), n_threads=1), options)


def forecast(model, table=None, **options):
    return plan_forecast(model, None if table is None else as_table(table)).fields(**options)


def reloaded(model):
    return read_model(write_model(model, "json", with_rows=True), "json")


def validation(model):
    return model.model.report.metrics["validation"]


def refusal(call, *arguments, **options):
    with pytest.raises(GBDTError) as caught:
        call(*arguments, **options)
    return caught.value.code, caught.value.column


@pytest.fixture(scope="module")
def visits():
    table, random = days(4, 160)
    table["customers"] = random.normal(100, 20, len(table))
    table["sales"] = 10 * table.customers + random.normal(0, 10, len(table))
    return cut(table, 7)


def test_a_column_of_the_same_day_does_not_flatter_the_backtest(visits):
    past, future = visits
    model = fit(past)
    assert model.describe()["forecast"]["past_only"] == ["customers"]
    assert validation(model)["mae"] == pytest.approx(200 * np.sqrt(2 / np.pi), rel=0.2)
    assert evaluate(model, as_table(future))["metrics"]["mae"] > 100
    steps = future.drop(columns="sales")
    assert refusal(forecast, model, steps) == ("not_known_ahead", "customers")


def test_a_column_that_is_known_ahead_is_read_and_required(visits):
    past, future = visits
    model = fit(past, known_ahead=["customers"])
    predicted = forecast(model, future.drop(columns="sales"))["predictions"]
    assert np.abs(predicted - future.sales).mean() < 45
    for table in (None, past, future[["shop", "date"]]):
        assert refusal(forecast, model, table) == ("missing_column", "customers")
    assert refusal(fit, past, known_ahead=["sales"]) == ("invalid_option", "sales")


def test_future_rows_of_the_training_table_are_known_ahead_and_are_kept(visits):
    past, future = visits
    steps = future.assign(sales=np.nan)
    model = reloaded(fit(pd.concat([past, steps]), n_estimators=20))
    described = model.describe()["forecast"]
    assert (described["known_ahead"], described["needs_table"]) == (["customers"], False)
    np.testing.assert_array_equal(
        forecast(model)["predictions"], forecast(model, steps)["predictions"]
    )
    assert repeated_options(model, {}, search=False)["known_ahead"] == ["customers"]


def test_a_column_that_leads_the_target_helps_through_its_past():
    table, random = days(4, 200)
    table["orders"] = random.normal(100, 20, len(table))
    table["sales"] = table.orders.shift(5, fill_value=100) + random.normal(0, 1, len(table))
    past, future = cut(table, 3)
    model = fit(past, horizon=3)
    assert "orders 5 days before" in [column.name for column in model.model.schema.columns]
    predicted = forecast(model)["predictions"]
    assert np.abs(predicted - future.sales).mean() < 5  # without the orders, it is 16
    np.testing.assert_array_equal(forecast(reloaded(model))["predictions"], predicted)


@pytest.fixture(scope="module")
def counts():
    table, random = days(30, 160)
    table["sales"] = random.poisson(0.3, len(table))
    table.loc[table.date == table.date.min(), "sales"] = 1
    return table


@pytest.mark.parametrize("loss", [None, "tweedie"])
def test_counts_with_many_zeros_add_up(counts, loss):
    model = fit(counts, loss=loss)
    assert model.model.objective.loss == (loss or "poisson")
    fields = forecast(reloaded(model), interval=0.9, contributions=True, quantiles=[0.5, 0.9])
    assert fields["predictions"].mean() == pytest.approx(0.3, rel=0.08)
    np.testing.assert_array_equal(np.median(fields["quantiles"], axis=0), [0, 1])  # Poisson's own
    assert not (fields["intervals"] % 1).any()
    parts = fields["offsets"] + fields["contributions"].sum(axis=1)
    np.testing.assert_allclose(parts, fields["predictions"])
    explanation, offsets = plan_forecast(model).explain()
    np.testing.assert_allclose(offsets + explanation.effects.sum(axis=(1, 2)), parts)


def test_absent_days_of_counts_must_be_explained(counts):
    sold = counts[counts.sales > 0]
    assert refusal(fit, sold) == ("ambiguous_gaps", "sales")
    past, future = cut(counts, 5)
    whole = fit(past, n_estimators=5)
    sparse = reloaded(fit(past[past.sales > 0], gaps="zero", n_estimators=5))
    newer = future[future.sales > 0]
    pairs = [(None, None), (future[future.shop.isin(newer.shop)], newer)]
    for all_days, days_with_sales in pairs:
        expected, found = forecast(whole, all_days), forecast(sparse, days_with_sales)
        assert found["times"] == expected["times"]
        np.testing.assert_allclose(found["predictions"], expected["predictions"])
    assert forecast(fit(sold, gaps="missing", n_estimators=5))["predictions"].mean() > 1


def test_a_blank_stays_unknown_when_absent_days_are_zero():
    table, _ = days(1, 40)
    table["sales"] = np.where(table.index == 30, np.nan, 1 + table.index % 3)
    model = fit(table.drop(20), horizon=2, gaps="zero", n_estimators=1)
    np.testing.assert_array_equal(model.history.panel.values[[20, 30]], [0, np.nan])


def test_a_loss_of_counts_refuses_a_negative_value(counts):
    returns = counts.assign(sales=counts.sales.mask(counts.index == 5, -1))
    assert refusal(fit, returns, loss="poisson") == ("invalid_target", "sales")


def test_demand_never_rises_with_a_monotone_price():
    table, random = days(10, 100)
    table["price"] = random.uniform(5, 10, len(table))
    table["sales"] = 100 - table.price + random.normal(0, 10, len(table))
    past, future = cut(table, 7)
    model = fit(past, monotone={"price": -1}, n_estimators=40)
    steps = future[["shop", "date"]]
    by_price = [forecast(model, steps.assign(price=p))["predictions"] for p in range(4, 12)]
    changes = np.diff(by_price, axis=0)
    assert changes.min() < changes.max() <= 0


@pytest.fixture(scope="module")
def promotions():
    table, random = days(20, 260)
    is_promoted = random.random(len(table)) < 0.2
    table["promo"] = np.where(is_promoted, "leaflet", "off")
    noise = random.normal(0, np.where(is_promoted, 15, 3))
    table["sales"] = (1 + table.shop) * (100 + 40 * is_promoted + noise)
    return fit(cut(table, 84)[0], known_ahead=["promo"]), table


def test_intervals_widen_for_a_promotion(promotions):
    model, table = promotions
    planned, actual = plan_evaluation(model, as_table(cut(table, 84)[1]))
    low, high = planned.fields(0.9)["intervals"].T
    is_covered = (low <= actual) & (actual <= high)
    by_promo = pd.Series(is_covered).groupby(cut(table, 84)[1].promo.to_numpy()).mean()
    assert by_promo.between(0.85, 0.95).all(), by_promo


def test_the_metrics_are_the_textbooks(promotions):
    model, table = promotions
    past, later = cut(table, 84)
    future = cut(later, 77)[0]
    fields = forecast(model, future.drop(columns="sales"), interval=0.9, quantiles=DECILES)
    errors = (fields["predictions"] - future.sales).abs()
    scales = past.groupby("shop").sales.diff(7).abs().groupby(past.shop).mean()
    pairs = zip(DECILES, fields["quantiles"].T, strict=True)
    expected = {
        "mase": (errors / future.shop.map(scales)).mean(),
        "wape": errors.sum() / future.sales.sum(),
        "pinball": np.mean([mean_pinball_loss(future.sales, q, alpha=a) for a, q in pairs]),
        "coverage": future.sales.between(*fields["intervals"].T).mean(),
    }
    found = evaluate(reloaded(model), as_table(future))["metrics"]
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert expected.keys() <= validation(model).keys()
    assert (np.diff(fields["quantiles"]) > 0).all()
    np.testing.assert_allclose(fields["quantiles"][:, 4], fields["predictions"])


def test_a_moving_holiday_is_foreseen_and_does_not_linger():
    table, random = days(3, 1_410)
    table = table[table.date < "2024-04-09"].copy()
    is_off = table.date.dt.date.isin(holidays.country_holidays("DE", "BY", range(2021, 2025)))
    table["sales"] = np.where(is_off, 20, 100) + random.normal(0, 2, len(table))
    past, future = cut(table, 14)  # with Good Friday and Easter Monday, earlier than ever before
    model = reloaded(fit(past, horizon=14, holidays="DE-BY"))
    assert np.abs(forecast(model)["predictions"] - future.sales).max() < 20
    after_easter = forecast(model, future[future.date <= "2024-04-01"])["predictions"]
    np.testing.assert_allclose(after_easter, 100, atol=8)
    for place in ("XX", "DE-XX"):
        assert refusal(fit, past, holidays=place) == ("invalid_option", None)


def test_weights_decide_what_is_learnt_and_measured():
    table, random = days(8, 100)
    table["promo"] = random.integers(2, size=len(table))
    table["worth"] = np.where(table.shop < 4, 1.0, 0.0)
    effects = np.where(table.shop < 4, 20, -20)
    table["sales"] = 100 + effects * table.promo + random.normal(0, 1, len(table))
    past, future = cut(table, 7)
    model = fit(past, weight="worth", known_ahead=["promo"])
    steps = future[["shop", "date"]]
    off, on = (forecast(model, steps.assign(promo=k))["predictions"] for k in (0, 1))
    assert (on - off).min() > 10
    assert validation(model)["mae"] < 3
    assert evaluate(model, as_table(future))["metrics"]["mae"] < 3
    assert evaluate(model, as_table(future.drop(columns="worth")))["metrics"]["mae"] > 8


def test_more_effort_takes_smaller_steps_and_can_be_repeated(visits):
    past = visits[0][["shop", "date", "sales"]]
    fast, best = (fit(past, effort=effort) for effort in ("fast", "best"))
    assert best.model.report.chosen["learning_rate"] < fast.model.report.chosen["learning_rate"]
    options = TrainOptions(**repeated_options(best, {}, search=False))
    again = train(LocalBackend(as_table(past), n_threads=1), options)
    np.testing.assert_array_equal(forecast(again)["predictions"], forecast(best)["predictions"])
    assert (best.model.report.mode, again.model.report.mode) == ("auto", "plain")


@pytest.fixture(scope="module")
def chain():
    table, random = days(18, 100)
    table["kind"] = np.array(["kiosk", "market", "mall"])[table.shop % 3]
    levels = table.kind.map({"kiosk": 40, "market": 200, "mall": 1_000})
    levels *= random.uniform(0.8, 1.2, 18)[table.shop]
    weekly = np.where(table.date.dt.day_of_week == 5, 2, 1)
    table["sales"] = levels * weekly * random.normal(1, 0.05, len(table))
    past, future = cut(table, 7)
    return fit(past[past.shop < 15]), past[past.shop >= 15], future[future.shop >= 15]


@pytest.mark.parametrize("n_values", [0, 1, 3])
def test_a_new_series_follows_its_peers_with_a_wide_interval(chain, n_values):
    model, past, future = chain
    table = pd.concat([past.groupby("shop").tail(n_values), future.assign(sales=np.nan)])
    fields = forecast(model, table, interval=0.9, contributions=True, quantiles=[0.05, 0.95])
    assert [notice.code for notice in fields["warnings"]] == ["new_series"]
    predicted = fields["predictions"]
    np.testing.assert_allclose(predicted, future.sales, rtol=0.35 if n_values == 0 else 0.25)
    low, high = fields["intervals"].T
    assert future.sales.between(low, high).all()
    assert (high - low > 0.5 * predicted).all()
    np.testing.assert_allclose(fields["quantiles"], fields["intervals"])
    np.testing.assert_allclose(fields["offsets"] + fields["contributions"].sum(axis=1), predicted)
    explanation, offsets = plan_forecast(model, as_table(table)).explain()
    np.testing.assert_allclose(offsets + explanation.effects.sum(axis=(1, 2)), predicted)


def test_without_peers_a_series_needs_a_value(chain):
    model, past, future = chain
    bare = model.without_rows()
    assert refusal(forecast, bare, future.drop(columns="sales")) == ("unknown_series", None)
    low, high = forecast(bare, past.tail(1), interval=0.9)["intervals"].T
    assert (high - low > past.sales.iloc[-1]).all()


def test_the_parts_of_a_floored_forecast_add_up():
    table, _ = days(1, 60)
    model = fit(table.assign(sales=np.linspace(118, 0, 60)), n_estimators=5)
    fields = forecast(model, contributions=True)
    assert fields["predictions"][-1] == 0
    parts = fields["offsets"] + fields["contributions"].sum(axis=1)
    np.testing.assert_allclose(parts, fields["predictions"], atol=1e-9)
    explanation, offsets = plan_forecast(model).explain()
    np.testing.assert_allclose(offsets + explanation.effects.sum(axis=(1, 2)), parts, atol=1e-9)


def test_the_time_of_year_is_an_input_only_once_it_has_come_round():
    for n_days, is_read in ((360, False), (500, True)):
        table, random = days(1, n_days)
        model = reloaded(fit(table.assign(sales=random.normal(size=n_days)), n_estimators=1))
        names = [column.name for column in model.model.schema.columns]
        assert ("day of year of date" in names) == is_read


def test_the_quantiles_of_counts_rise_and_lie_within_their_intervals():
    table, random = days(12, 100)
    model = fit(table.assign(sales=random.poisson(0.2 + table.shop / 2)))
    fields = forecast(model, interval=0.9, quantiles=DECILES)
    low, high = fields["intervals"].T
    assert (np.diff(np.column_stack([low, fields["quantiles"], high])) >= 0).all()
