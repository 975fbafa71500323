import numpy as np

from gbdt_core import data as core_data
from gbdt_core.data import TableOptions, as_table
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.objectives.tasks import infer_target

NOISE = np.random.default_rng(0).normal(size=50_000)


def prepare(table, options, limits=DEFAULT_LIMITS):
    return core_data.prepare(table, options, infer_target, limits)


def learn(columns, /, **options):
    n_rows = len(next(iter(columns.values())))
    return prepare(as_table({"y": NOISE[:n_rows]} | columns), TableOptions(target="y", **options))


def codes(data):
    return [(warning.code, warning.column) for warning in data.warnings]
