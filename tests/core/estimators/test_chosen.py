import numpy as np
import pytest

from gbdt_core import GBDTClassifier, GBDTRegressor
from tests.core.fitting import mixed

COLUMNS, SIGNAL = mixed(300, n_levels=5)


@pytest.mark.parametrize(("kind", "y"), [(GBDTClassifier, SIGNAL > 0), (GBDTRegressor, SIGNAL)])
def test_what_was_chosen_makes_a_model_without_a_search(kind, y):
    model = kind(effort="fast").fit(COLUMNS, y)
    again = kind(**model.chosen_).fit(COLUMNS, y)
    assert again.n_rounds_ == model.chosen_["blend"][0]["n_estimators"]
    assert np.corrcoef(again.predict(COLUMNS), model.predict(COLUMNS))[0, 1] > 0.7
    assert (model.chosen_["time"], model.chosen_.get("time")) == ("day", "day")
