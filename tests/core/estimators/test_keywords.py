"""An estimator takes the keywords that mean something for its tasks, and no others."""

import pytest

from gbdt_core import GBDTClassifier, GBDTForecaster, GBDTRanker, GBDTRegressor, GBDTSurvival
from gbdt_core.capabilities import OPTIONS, PARAMS, suits_any

ESTIMATORS = [GBDTRegressor, GBDTClassifier, GBDTRanker, GBDTSurvival, GBDTForecaster]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_keywords_are_those_of_its_tasks(estimator):
    keywords = set(estimator().get_params()) - {"n_jobs", "verbose"}
    assert {name for name in keywords if not suits_any(name, estimator._tasks)} == set()
    assert keywords >= {name for name in PARAMS if suits_any(name, estimator._tasks)}
    assert keywords <= {*OPTIONS, *PARAMS}


def test_a_keyword_of_another_task_is_a_type_error():
    with pytest.raises(TypeError, match="class_weight"):
        GBDTRegressor(class_weight="balanced")
