import numpy as np
import pandas as pd

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from tests.core.data.learning import prepare


def test_a_row_of_a_frame_reads_the_same_alone():
    frame = pd.DataFrame(
        {
            "count": [1, 2, 3, 4],
            "size": np.array([0.1, np.nan, 2.5, 7], np.float32),
            "city": ["Oslo", "Rome", None, "Oslo"],
            "code": pd.Categorical([7, 8, 7, 9]),
            "flag": [True, False, True, True],
            "day": ["2024-01-31", "2024-02-01", "2024-03-05", "2024-03-06"],
            "nullable": pd.array([1, 2, 3, None], "Int64"),
        }
    )
    data = prepare(as_table(frame.assign(y=[1.5, 2, 3, 4])), TableOptions(target="y"))
    for row in range(4):
        alone = Encoder(data.schema).encode(as_table(frame[row : row + 1])).values
        np.testing.assert_array_equal(alone[0], data.values[row])
