import numpy as np
import pandas as pd

from gbdt_core.data import Encoded
from gbdt_core.features import Features
from gbdt_core.features.calendar import CalendarPart


def test_calendar_parts_equal_pandas():
    seconds = np.arange(-11e9, 14e9, 86_400 - 7)
    dates = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    parts = Features(CalendarPart(0, part) for part in CalendarPart.kinds).transform(
        Encoded(seconds[:, None])
    )
    twin = [dates.hour, dates.day_of_week, dates.day, dates.month, dates.day_of_year]
    assert (np.array(twin) == parts.T).all()
