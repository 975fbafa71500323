import numpy as np
import pytest

from gbdt_core.errors import GBDTError
from tests.core.fitting import fit, mixed


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", 0), ("right", 10**6), ("right", 1), ("input", 99), ("value", np.nan), ("cover", -1)],
)
def test_a_damaged_forest_is_refused(field, value):
    model = fit(*mixed(300))
    forest = model.forest
    forest.validate(model.schema.columns)
    forest.nodes[field][0] = value
    with pytest.raises(GBDTError, match="malformed"):
        forest.validate(model.schema.columns)
