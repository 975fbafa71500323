import numpy as np

from gbdt_core.data import TableOptions, as_table, prepare

NOISE = np.random.default_rng(0).normal(size=50_000)


def learn(columns, /, **options):
    n_rows = len(next(iter(columns.values())))
    return prepare(as_table({"y": NOISE[:n_rows]} | columns), TableOptions(target="y", **options))


def codes(data):
    return [(warning.code, warning.column) for warning in data.warnings]
