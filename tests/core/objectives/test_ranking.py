import itertools

import lightgbm
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from gbdt_core import GBDTRanker
from gbdt_core.data import Target, Targets
from gbdt_core.data.folds import make_folds
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.ranking import LambdaRank
from tests.core.fitting import fit

OBJECTIVE = LambdaRank(Target("y", "ranking", group="q"))


def queries(n_rows, n_queries, seed=0):
    random = np.random.default_rng(seed)
    x, q = random.normal(size=(n_rows, 4)), random.integers(n_queries, size=n_rows)
    return x, np.digitize(x[:, 0] + x[:, 1] ** 2 + 0.5 * random.normal(size=n_rows), [1, 2, 3]), q


def twin(y, scores):
    """One query's gradients and hessians, pair by pair."""
    rank = np.argsort(np.argsort(-scores))
    gains, discounts = 2.0**y - 1, 1 / np.log2(2 + rank)
    ideal = (np.sort(gains)[::-1] / np.log2(2 + np.arange(len(y))))[:30].sum()
    g, h, total = np.zeros(len(y)), np.zeros(len(y)), 0
    for i, j in itertools.permutations(range(len(y)), 2):
        if y[i] > y[j] and min(rank[i], rank[j]) < 30:
            gap, p = abs(scores[i] - scores[j]), 1 / (1 + np.exp(scores[i] - scores[j]))
            change = (gains[i] - gains[j]) * abs(discounts[i] - discounts[j]) / ideal / (0.01 + gap)
            g[[i, j]] += [-change * p, change * p]
            h[[i, j]] += change * p * (1 - p)
            total += 2 * change * p
    return np.array([g, h]) * np.log2(1 + total) / total


def test_gradients_equal_their_twin():
    x, y, q = queries(200, 4)
    [pairs], _ = OBJECTIVE.gradients_at(Targets(y * 1.0, group=q), x[:, :1].T)
    for k in range(4):
        own = pairs[q == k]
        np.testing.assert_allclose([own["gradient"], own["hessian"]], twin(y[q == k], x[q == k, 0]))


def test_metrics_equal_scikit_learns():
    x, y, q = queries(600, 20)
    tied, metrics = (
        x[:, 0].round(),
        OBJECTIVE.evaluator.metrics(Targets(y * 1.0, group=q), x[:, :1]),
    )
    of_ties = OBJECTIVE.evaluator.metrics(Targets(y * 1.0, group=q), tied[:, None])
    for k in (1, 5, 10):
        ndcg = [ndcg_score([2.0 ** y[q == i] - 1], [tied[q == i]], k=k) for i in range(20)]
        assert of_ties[f"ndcg_at_{k}"] == pytest.approx(np.mean(ndcg))
    assert metrics["map"] == pytest.approx(
        np.mean([average_precision_score(y[q == i] > 0, x[q == i, 0]) for i in range(20)])
    )
    firsts = [np.argmax(y[q == i][np.argsort(-x[q == i, 0])] > 0) for i in range(20)]
    assert metrics["mrr"] == pytest.approx(np.mean(1 / (1 + np.array(firsts))))


def test_the_random_order_is_the_mean_over_all_orders():
    targets = Targets(np.array([0.0, 2, 0, 1, 0]), group=np.zeros(5, int))
    every = [
        OBJECTIVE.evaluator.metrics(targets, np.array(order, float)[:, None])
        for order in itertools.permutations(range(5))
    ]
    for name, value in every[0]["random_order"].items():
        assert value == pytest.approx(np.mean([each[name] for each in every]))


def test_it_ranks_as_well_as_lightgbm_and_alike_on_any_threads():
    (x, y, q), new = queries(6000, 150), queries(6000, 150, seed=1)
    one, three = (GBDTRanker(n_estimators=40, n_jobs=n).fit(x, y, qid=q) for n in (1, 3))
    np.testing.assert_array_equal(one.predict(x), three.predict(x))
    order = np.argsort(q)
    peer = lightgbm.LGBMRanker(n_estimators=40, verbose=-1).fit(
        x[order], y[order], group=np.bincount(q)
    )
    theirs = OBJECTIVE.evaluator.metrics(
        Targets(new[1] * 1.0, group=new[2]), peer.booster_.predict(new[0])[:, None]
    )
    assert one.score(*new) > theirs["ndcg_at_10"] - 0.01


def test_folds_keep_queries_whole():
    _, y, q = queries(500, 40)
    targets = Targets(y * 1.0, group=q, time=np.arange(500.0) + 50 * q)
    for fold in make_folds(targets, 5, 0, are_queries=True).folds:
        assert not set(q[fold.train]) & set(q[fold.held_out])


def test_odd_queries_are_harmless():
    x, y, q = queries(10_300, 1)
    q[:100], q[100:300], y[100:300], y[-1] = np.arange(1, 101), 200, 0, 5_000
    model = fit({"x": x[:, 0], "q": q}, y, task="ranking", group="q", n_estimators=3)
    assert np.isfinite(model.forest.nodes["value"]).all()
    with pytest.raises(GBDTError, match='No query in "q" has rows of different relevance'):
        fit({"x": x[:300, 0], "q": q[:300]}, y[:300], task="ranking", group="q")


def test_bad_input_is_refused_with_its_row():
    with pytest.raises(GBDTError, match="needs group"):
        fit({"x": [1, 2]}, [0, 1], task="ranking")
    with pytest.raises(GBDTError, match="row 2: -1 is a negative relevance"):
        fit({"x": [1, 2], "q": [1, 1]}, [0, -1], task="ranking", group="q")
