import numpy as np
import pytest

from gbdt_core.compute.rounding import rounded_outwards


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ((18, 93), (10, 100)),
        ((1, 5), (1, 5)),
        ((-0.0312, 0.274), (-0.1, 0.3)),
        ((1_000_017.5, 1_000_912.25), (1_000_000, 1_001_000)),
        ((7, 7), (7, 7)),
    ],
)
def test_the_ends_are_round(ends, expected):
    assert rounded_outwards(*ends) == expected


def test_it_holds_the_range_and_at_most_doubles_it():
    random = np.random.default_rng(0)
    for low, high in np.sort(random.normal(size=(500, 2)) * 10 ** random.uniform(-9, 9, (500, 1))):
        rounded_low, rounded_high = rounded_outwards(low, high)
        assert rounded_low <= low < high <= rounded_high
        assert rounded_high - rounded_low <= 2 * (high - low)
