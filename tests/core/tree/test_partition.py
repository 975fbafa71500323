import numpy as np

from gbdt_core.tree.nodes import NODE
from gbdt_core.tree.partition import partition


def test_partition_equals_a_mask():
    random = np.random.default_rng(2)
    column, goes_left = random.integers(256, size=900, dtype=np.uint8), random.random(256) < 0.4
    node = np.zeros(1, NODE)[0]
    node["left_bins"] = np.packbits(goes_left, bitorder="little").view(np.uint64)
    rows, out = random.permutation(900)[:700].astype(np.uint32), np.empty(700, np.uint32)
    n_left, mask = partition(node, column, rows, out), goes_left[column[rows]]
    assert out[:n_left].tolist() == rows[mask].tolist()
    assert out[n_left:][::-1].tolist() == rows[~mask].tolist()
