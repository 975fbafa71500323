"""Tables with a trend in time, and with entities that have effects of their own."""

from functools import cache

import numpy as np

from tests.core.fitting import fit

FAST = {"n_estimators": None, "effort": "fast"}


def rising(days, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=len(days))
    dates = (np.datetime64("2020-01-01") + days).astype(str).tolist()
    return {"day": dates, "x": x}, 100 + 0.2 * days + 10 * x + 5 * random.normal(size=len(days))


def visits(ids, as_text, seed=0):
    """Each id has an effect that only its own rows reveal. Ten rows each, on rising dates."""
    ids = np.tile(ids, 10)
    columns, y = rising(np.arange(len(ids)), seed)
    effects = 40 * np.random.default_rng(7).normal(size=1000)[ids]
    names = [f"c{i}" for i in ids] if as_text else ids.astype(float)
    return columns | {"customer_id": names}, y + effects


@cache
def model_of_visits(as_text):
    return fit(*visits(np.arange(1, 120, 2), as_text), **FAST)
