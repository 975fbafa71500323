"""Round a range outwards, so that its ends no longer give any one row's value away."""

import math


def rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """Return a range with round ends that holds the one from `low` to `high`.

    The ends are multiples of the largest power of ten that fits into the range twice. So 18 to 93
    becomes 10 to 100, and 1 to 5 stays as it is.
    """
    half_width = high / 2 - low / 2
    if not 1e-300 < half_width < 1e300:
        return low, high
    exponent = math.floor(math.log10(half_width))
    step = 10.0**exponent
    rounded_low = round(math.floor(low / step) * step, -exponent)
    rounded_high = round(math.ceil(high / step) * step, -exponent)
    return min(low, rounded_low), max(high, rounded_high)
