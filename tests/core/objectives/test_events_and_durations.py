"""How a survival model reads its events, its durations and the times that it is asked about."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored

from gbdt_core import GBDTSurvival
from gbdt_core.data import as_table
from gbdt_core.data.parse.durations import parse_duration
from gbdt_core.errors import GBDTError
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.formats.stored import from_stored, to_stored
from tests.core.fitting import answer, fit

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=200)
ENDS = np.ceil(RANDOM.exponential(100 * np.exp(-X)))
WATCHED = np.ceil(RANDOM.uniform(50, 400, 200))
DAYS, ENDED = np.minimum(ENDS, WATCHED), ENDS <= WATCHED
TYPED = pd.to_timedelta(DAYS, unit="D")


def survival(durations=DAYS, events=ENDED, name="status", **options):
    return fit({"x": X, name: events}, durations, event=name, n_estimators=5, **options)


def chances(model, times):
    return answer(model, {"x": X}, times=times).fields["survival"]


@pytest.fixture(scope="module")
def plain():
    return survival()


@pytest.mark.parametrize(
    ("name", "event", "censored", "event_value"),
    [
        ("status", 2, 1, 2),
        ("status", 2.0, 1.0, "2"),
        ("status", "Dead", "Alive", "dead"),
        ("status", "ja", "nein", "ja"),
        ("censored", 0, 1, 0),
        ("censored", False, True, 0),
        ("censored", 1, 0, 1),
    ],
)
def test_event_value_says_which_rows_ended(plain, name, event, censored, event_value):
    events = np.where(ENDED, event, censored)
    model = from_stored(to_stored(survival(events=events, name=name, event_value=event_value)))
    np.testing.assert_array_equal(chances(model, [100]), chances(plain, [100]))
    expected = concordance_index_censored(ENDED, DAYS, answer(model, {"x": X}).response)[0]
    metrics = evaluate(model, as_table({"x": X, name: events, "y": DAYS}))["metrics"]
    assert metrics["concordance"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["censored", "is_alive", "isActive", "CNSR", "event_free"])
def test_a_name_that_means_no_event_needs_event_value(name):
    with pytest.raises(GBDTError, match="Set event_value"):
        survival(events=~ENDED, name=name)
    with pytest.raises(GBDTError, match="Set event_value"):
        GBDTSurvival(n_estimators=1).fit(X[:, None], DAYS, event=pd.Series(~ENDED, name=name))


def test_unknown_codes_are_refused_with_the_remedy():
    events = np.where(ENDED, "Dead", "Alive")
    with pytest.raises(GBDTError, match="Set event_value"):
        survival(events=events)
    with pytest.raises(GBDTError, match=r'holds .*"Dead"'):
        survival(events=events, event_value="Died")
    model = survival(events=events, event_value="Dead")
    with pytest.raises(GBDTError, match="did not occur in training"):
        evaluate(model, as_table({"x": [0], "status": ["Deceased"], "y": [5]}))


def test_there_is_no_chance_past_the_longest_follow_up(plain):
    found = chances(plain, [DAYS.max(), DAYS.max() + 1, 36_500])
    assert np.isfinite(found[:, 0]).all()
    assert np.isnan(found[:, 1:]).all()


@pytest.mark.parametrize(
    "durations",
    [
        TYPED.to_numpy(),
        list(TYPED.to_pytimedelta()),
        [str(each) for each in TYPED],
        [each.isoformat() for each in TYPED],
        [f"{days:.0f} days" for days in DAYS],
    ],
)
def test_durations_keep_one_unit_however_they_are_written(plain, durations):
    model = survival(durations)
    assert model.describe()["duration_unit"] == "days"
    times = [70, timedelta(weeks=10), np.timedelta64(70, "D"), "10 weeks", "P70D"]
    np.testing.assert_allclose(chances(model, times), chances(plain, [70] * 5))


def test_a_duration_is_refused_by_a_model_that_knows_no_unit(plain):
    with pytest.raises(GBDTError, match="duration_unit"):
        chances(plain, [timedelta(days=70)])
    in_days = survival(duration_unit="days")
    np.testing.assert_allclose(chances(in_days, [timedelta(days=70)]), chances(plain, [70]))


def test_the_estimator_takes_coded_events_and_timedeltas(plain):
    status = np.where(ENDED, 2, 1)
    estimator = GBDTSurvival(n_estimators=5, event_value=2).fit(X[:, None], TYPED, event=status)
    assert estimator.duration_unit_ == "days"
    found = estimator.predict_survival(X[:, None], pd.to_timedelta([70], unit="D"))
    np.testing.assert_allclose(found, chances(plain, [70]))
    expected = concordance_index_censored(ENDED, DAYS, estimator.predict(X[:, None]))[0]
    assert estimator.score(X[:, None], TYPED, status) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["90 min", "3 days 04:00:00", "P3DT4H", "2 days, 0:00:01.5"])
def test_written_durations_are_read_as_pandas_reads_them(text):
    assert parse_duration(text) == pd.Timedelta(text).total_seconds()
