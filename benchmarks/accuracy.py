"""Every library at its defaults on real tables: writes the tables of docs/accuracy.md."""

import sys
import time
import warnings
from collections import defaultdict
from statistics import geometric_mean, mean
from typing import Any

import chimeraboost
import numpy as np

from benchmarks import peers, real
from benchmarks.peers import OURS, THREADS
from benchmarks.report import machine, publish, race, table
from benchmarks.synthetic import Task
from gbdt_core import training

PAGE = "accuracy.md"
SEEDS = (0, 1, 2)
FAST, PLAIN = "Ours, `effort=fast`", "Ours, `n_estimators=100`"
MIN_ROWS_FOR_COVERAGE = 500

# For each entrant or figure, and each table, one number per split.
Figures = defaultdict[str, defaultdict[str, list[float]]]


def entrants(split: real.Split, task: Task) -> dict[str, tuple[Any, real.Split]]:
    """Each library with the table in the form it needs."""
    text, typed = real.text_columns(split.x), real.with_categories(split)
    blanks = dict.fromkeys(text, "(missing)")
    filled = split._replace(x=split.x.fillna(blanks), test_x=split.test_x.fillna(blanks))
    is_number = task == "regression"
    chimera = (
        chimeraboost.ChimeraBoostRegressor if is_number else chimeraboost.ChimeraBoostClassifier
    )
    positions = [split.x.columns.get_loc(name) for name in text]
    return {
        OURS: (peers.ours(task), split),
        FAST: (peers.ours(task, effort="fast"), split),
        PLAIN: (peers.ours(task, n_estimators=100), split),
        "CatBoost": (peers.catboost_model(task, cat_features=text), filled),
        "ChimeraBoost": (
            chimera(thread_count=THREADS, cat_features=positions, random_state=0),
            filled,
        ),
        "LightGBM": (peers.lightgbm_model(task), typed),
        "XGBoost": (peers.xgboost_model(task), typed),
    }


def coverage(estimator: Any, split: real.Split) -> float:
    low, high = estimator.predict_interval(split.test_x, 0.9).T
    return float(np.mean((low <= split.test_y) & (split.test_y <= high)))


def one_row_seconds(model: Any, split: real.Split) -> float:
    """From a frame of one row, raw text included."""
    rows = [split.test_x[i : i + 1] for i in range(50)]
    return min(race({"": lambda: [model.predict(row) for row in rows]}, repeats=3)[""]) / len(rows)


def measure() -> tuple[Figures, Figures, Figures]:
    losses: Figures = defaultdict(lambda: defaultdict(list))
    seconds: Figures = defaultdict(lambda: defaultdict(list))
    checks: Figures = defaultdict(lambda: defaultdict(list))
    for name, source in real.TABLES.items():
        for seed in SEEDS:
            split = real.load(name, seed)
            models = entrants(split, source.task)
            for entrant, (model, data) in models.items():
                started = time.perf_counter()
                model.fit(data.x, data.y)
                seconds[entrant][name].append(time.perf_counter() - started)
                losses[entrant][name].append(real.held_out_loss(model, data, source.task))
            model = models[OURS][0]
            claimed = model.metrics_["validation"][
                "rmse" if source.task == "regression" else "log_loss"
            ]
            checks["claimed"][name].append(claimed / losses[OURS][name][-1])
            theirs, mine = (one_row_seconds(*models[entrant]) for entrant in ("CatBoost", OURS))
            checks["one row"][name].append(theirs / mine)
            if source.task == "regression" and len(split.test_y) >= MIN_ROWS_FOR_COVERAGE:
                checks["coverage"][name].append(coverage(model, split))
        print(name, {e: (losses[e][name], sum(seconds[e][name])) for e in losses}, file=sys.stderr)
    return losses, seconds, checks


def publish_losses(losses: Figures, seconds: Figures) -> None:
    shares = {
        entrant: [
            geometric_mean(by_table[name]) / geometric_mean(losses["CatBoost"][name])
            for name in real.TABLES
        ]
        for entrant, by_table in losses.items()
    }
    rows = [[name, *(f"{s[i]:.3f}" for s in shares.values())] for i, name in enumerate(real.TABLES)]
    totals = [sum(map(mean, seconds[entrant].values())) for entrant in shares]
    rows += [
        ["**Geometric mean**", *(f"**{geometric_mean(s):.3f}**" for s in shares.values())],
        ["Tables ahead of CatBoost", *(str(sum(x < 1 for x in s)) for s in shares.values())],
        ["Seconds for all tables", *(f"{total:.0f}" for total in totals)],
    ]
    publish(PAGE, "losses", table(["Table", *shares], rows))


def publish_checks(checks: Figures) -> None:
    rows = [
        [
            name,
            f"{geometric_mean(checks['claimed'][name]):.3f}",
            ", ".join(f"{share:.1%}" for share in checks["coverage"][name]),
            f"{geometric_mean(checks['one row'][name]):.1f}×",
        ]
        for name in real.TABLES
    ]
    claimed, speed = (
        geometric_mean(map(geometric_mean, checks[k].values())) for k in ("claimed", "one row")
    )
    rows.append(["**Geometric mean**", f"**{claimed:.3f}**", "", f"**{speed:.1f}×**"])
    header = [
        "Table",
        "Reported ÷ test loss",
        "Coverage of 90% intervals",
        "One row, against CatBoost",
    ]
    publish(PAGE, "checks", table(header, rows))


def publish_later_dates() -> None:
    """Train on the first three quarters of the arrival dates, and predict the last."""
    split = real.load("hotel_rates")
    later = (split.x["arrival_date"].rank(pct=True) > 0.75).to_numpy()
    split, rows = real.Split(split.x[~later], split.y[~later], split.x[later], split.y[later]), []
    for label, column in (("`time=arrival_date`", "arrival_date"), ("Random folds", None)):
        model = peers.ours("regression", time=column).fit(split.x, split.y)
        errors = (
            model.metrics_["validation"]["rmse"],
            real.held_out_loss(model, split, "regression"),
        )
        rows.append([label, *(f"{error:.1f}" for error in errors), f"{coverage(model, split):.1%}"])
    publish(
        PAGE, "later", table(["Folds", "Reported RMSE", "RMSE on later dates", "Coverage"], rows)
    )


def main() -> None:
    warnings.simplefilter("ignore")
    training.warm_up()
    for name in ("concrete", "hpc_data", "mlc_churn"):  # ChimeraBoost compiles its kernels too
        model, data = entrants(real.load(name), real.TABLES[name].task)["ChimeraBoost"]
        model.fit(data.x, data.y)
    publish(PAGE, "machine", machine(["catboost", "chimeraboost", "lightgbm", "xgboost-cpu"]))
    losses, seconds, checks = measure()
    publish_losses(losses, seconds)
    publish_checks(checks)
    publish_later_dates()


if __name__ == "__main__":
    main()
