"""Every library at its defaults on real tables: test loss, training time and prediction time.

python -m benchmarks.accuracy [measured] [mixed] [text] [best_effort]
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from statistics import geometric_mean, mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks import peers, real
from benchmarks.peers import OURS
from benchmarks.report import publish, race, run_parts, table, timed
from benchmarks.synthetic import Task
from gbdt_core import training

PAGE = "accuracy.md"
PEERS = ("catboost", "lightgbm", "xgboost-cpu")
FAST = "Ours, `effort=fast`"
SMALL_TABLE_ROWS = 10_000  # a larger table is split only once
BATCH_ROWS = 50_000
PROSE = {"review", "title", "medium"}

Entrants = dict[str, tuple[Any, real.Split]]
# For each entrant or figure, and each table, one number per split.
Figures = defaultdict[str, defaultdict[str, list[float]]]


def at_defaults(split: real.Split, task: Task) -> Entrants:
    """Return each library with the table in the form that it needs."""
    catboost = peers.catboost_model(task, cat_features=real.text_columns(split.x))
    return {
        OURS: (peers.ours(task), split),
        FAST: (peers.ours(task, effort="fast"), split),
        "CatBoost": (catboost, real.with_blanks_filled(split)),
        "LightGBM": (peers.lightgbm_model(task), real.with_categories(split)),
        "XGBoost": (peers.xgboost_model(task), real.with_categories(split)),
    }


def for_text(split: real.Split, task: Task) -> Entrants:
    """Return the models that read words. The linear one has its penalty cross-validated."""
    prose = [name for name in split.x if name in PROSE]
    filled = real.with_blanks_filled(split)
    levels = [name for name in split.x if name not in PROSE]
    words = partial(TfidfVectorizer, ngram_range=(1, 2), sublinear_tf=True)
    letters = partial(TfidfVectorizer, analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    terms = [(words(), name) for name in split.x] + [(letters(min_df=2), name) for name in prose]
    if task == "regression":
        linear = GridSearchCV(Ridge(), {"alpha": [0.3, 1, 3, 10]}, cv=3)
    else:
        linear = GridSearchCV(
            LogisticRegression(solver="liblinear"), {"C": [1, 3, 10]}, cv=3, scoring="neg_log_loss"
        )
    return {
        OURS: (peers.ours(task), split),
        "CatBoost": (peers.catboost_model(task, cat_features=levels, text_features=prose), filled),
        "Linear on tf-idf": (make_pipeline(make_column_transformer(*terms), linear), filled),
    }


def coverage(estimator: Any, split: real.Split) -> float:
    low, high = estimator.predict_interval(split.test_x, 0.9).T
    return float(np.mean((low <= split.test_y) & (split.test_y <= high)))


def prediction_lead(models: Entrants, n_rows: int, repeats: int) -> float:
    """Return how many times as fast as CatBoost we predict a frame, raw text included."""
    calls = {}
    for name in (OURS, "CatBoost"):
        model, split = models[name]
        frame = pd.DataFrame(split.test_x.take(np.arange(n_rows) % len(split.test_x)))
        calls[name] = partial(_repeat, partial(model.predict, frame), repeats)
    mine, theirs = map(min, race(calls, 3).values())
    return theirs / mine


def _repeat(call: Callable[[], object], times: int) -> None:
    for _ in range(times):
        call()


def measure(
    names: Iterable[str], entrants: Callable[[real.Split, Task], Entrants], n_splits: int
) -> tuple[Figures, Figures, Figures]:
    """Return the test losses, the seconds of training, and further figures of our default model."""
    losses: Figures = defaultdict(lambda: defaultdict(list))
    seconds: Figures = defaultdict(lambda: defaultdict(list))
    checks: Figures = defaultdict(lambda: defaultdict(list))
    for name in names:
        task = real.TABLES[name].task
        for seed in range(n_splits if len(real.load(name).y) < SMALL_TABLE_ROWS else 1):
            split = real.load(name, seed)
            models = entrants(split, task)
            for entrant, (model, data) in models.items():
                seconds[entrant][name].append(timed(partial(model.fit, data.x, data.y)))
                losses[entrant][name].append(real.held_out_loss(model, data, task))
            model = models[OURS][0]
            claimed = model.metrics_["validation"]["rmse" if task == "regression" else "log_loss"]
            checks["claimed"][name].append(claimed / losses[OURS][name][-1])
            if task == "regression":
                checks["coverage"][name].append(coverage(model, split))
            if seed == 0 and entrants is at_defaults:
                checks["one row"][name].append(prediction_lead(models, 1, 30))
                checks["batch"][name].append(prediction_lead(models, BATCH_ROWS, 1))
        print(name, {e: (losses[e][name], mean(seconds[e][name])) for e in losses}, file=sys.stderr)
    return losses, seconds, checks


def loss_table(losses: Figures, seconds: Figures, reference: str) -> str:
    """Return each entrant's loss as a share of the reference's, and its time."""
    names = list(losses[reference])
    shares = {
        entrant: [geometric_mean(own[n]) / geometric_mean(losses[reference][n]) for n in names]
        for entrant, own in losses.items()
    }
    rows = [[name, *(f"{s[i]:.3f}" for s in shares.values())] for i, name in enumerate(names)]
    totals = [_total(seconds, entrant) for entrant in shares]
    rows += [
        ["**Geometric mean**", *(f"**{geometric_mean(s):.3f}**" for s in shares.values())],
        ["Seconds to train on all tables", *(f"{total:.1f}" for total in totals)],
    ]
    return table(["Table", *shares], rows)


def check_table(seconds: Figures, checks: Figures) -> str:
    """Return how honest our default model's own figures are, and its speed beside CatBoost's."""
    for name, own in seconds[OURS].items():
        checks["training"][name].append(mean(seconds["CatBoost"][name]) / mean(own))

    def row(label: str, names: Collection[str]) -> list[str]:
        claimed, *leads = (
            geometric_mean(geometric_mean(checks[figure][name]) for name in names)
            for figure in ("claimed", "training", "one row", "batch")
        )
        covered = [mean(checks["coverage"][name]) for name in names if checks["coverage"][name]]
        shown = f"{mean(covered):.1%}" if covered else ""
        return [label, f"{claimed:.3f}", shown, *(f"{lead:.1f}×" for lead in leads)]

    header = ["Table", "Reported ÷ test loss", "Coverage", "Training", "One row", "A batch"]
    rows = [row(name, [name]) for name in seconds[OURS]]
    return table(header, [*rows, row("**Mean**", seconds[OURS])])


def summary_table(losses: Figures, seconds: Figures) -> str:
    """Return our default as a share of CatBoost, and `effort=fast` as a share of our default."""
    comparisons = {
        "Our default ÷ CatBoost's": (OURS, "CatBoost"),
        "`effort=fast` ÷ our default": (FAST, OURS),
    }
    rows = []
    for label, (entrant, reference) in comparisons.items():
        total = _total(seconds, entrant) / _total(seconds, reference)
        typical = _typical(seconds, entrant) / _typical(seconds, reference)
        loss = _typical(losses, entrant) / _typical(losses, reference)
        rows.append([label, f"**{total:.2f}**", f"{typical:.2f}", f"{loss:.3f}"])
    header = ["Share", "Time for all tables", "Time, geometric mean", "Test loss, geometric mean"]
    return table(header, rows)


def _total(figures: Figures, entrant: str) -> float:
    """Return the sum over the tables of an entrant's mean over the splits."""
    return sum(map(mean, figures[entrant].values()))


def _typical(figures: Figures, entrant: str) -> float:
    """Return an entrant's geometric mean, in which each table counts once."""
    return geometric_mean(map(geometric_mean, figures[entrant].values()))


def _suite(section: str, names: Iterable[str], n_splits: int) -> None:
    losses, seconds, checks = measure(names, at_defaults, n_splits)
    tables = [
        summary_table(losses, seconds),
        loss_table(losses, seconds, "CatBoost"),
        check_table(seconds, checks),
    ]
    publish(PAGE, section, "\n\n".join(tables), *PEERS)


def measured() -> None:
    _suite("measured", real.MEASURED, n_splits=2)


def mixed() -> None:
    _suite("mixed", real.MIXED, n_splits=1)


def text() -> None:
    losses, seconds, _ = measure(real.TEXT, for_text, n_splits=1)
    publish(PAGE, "text", loss_table(losses, seconds, "CatBoost"), "catboost", "scikit-learn")


def best_effort() -> None:
    def efforts(split: real.Split, task: Task) -> Entrants:
        best = peers.ours(task, effort="best")
        return {OURS: (peers.ours(task), split), "Ours, `effort=best`": (best, split)}

    names = [n for n in (*real.MEASURED, *real.MIXED) if len(real.load(n).y) < SMALL_TABLE_ROWS]
    losses, seconds, _ = measure(names, efforts, n_splits=1)
    publish(PAGE, "best", loss_table(losses, seconds, OURS))


if __name__ == "__main__":
    training.warm_up()
    run_parts(measured, mixed, text, best_effort)
