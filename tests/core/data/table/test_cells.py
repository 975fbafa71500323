import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.core.data.learning import learn

CITIES = ["Oslo", " Oslo", None, "Rome", "Tromsø", "N/A"]
HOLDERS = {
    "objects": lambda cells: np.array(cells, object),
    "pandas objects": lambda cells: pd.Series(cells, dtype=object),
    "pandas text": lambda cells: pd.Series(cells, dtype="string[python]"),
    "pandas text in Arrow": lambda cells: pd.Series(cells, dtype="string[pyarrow]"),
    "pandas Arrow type": lambda cells: pd.Series(cells, dtype=pd.ArrowDtype(pa.string())),
    "pandas category": lambda cells: pd.Series(cells, dtype=pd.CategoricalDtype(_levels())),
    "Polars category": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "Polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(_levels())),
}


def _levels():
    return ["unused", *sorted(filter(None, set(CITIES)), key=lambda city: city.strip())]


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize("holder", HOLDERS)
def test_text_reads_the_same_whatever_holds_it(holder, repeats):
    data = learn({"city": HOLDERS[holder](CITIES * repeats)})
    assert data.schema.columns[0].levels == ("Oslo", "Rome", "Tromsø")
    np.testing.assert_array_equal(data.values[:, 0], [0, 0, np.nan, 1, 2, np.nan] * repeats)


def test_objects_of_several_types_are_not_taken_for_text():
    data = learn({"size": pd.Series([1.234, "2,5", None] * 100, dtype=object)})
    np.testing.assert_array_equal(data.values[:3, 0], [1.234, 2.5, np.nan])


def test_a_period_is_the_date_of_its_start():
    months = pd.Series(pd.PeriodIndex(["1970-01", "1970-02", None], freq="M"))
    np.testing.assert_array_equal(learn({"month": months}).values[:, 0], [0, 31 * 86_400, np.nan])
