"""Training and prediction beside the peers: writes the tables and chart of docs/performance.md.

With names of parts as arguments, it runs only those.
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from benchmarks import real, stages
from benchmarks.memory import peak_megabytes
from benchmarks.peers import OURS, at_equal_settings, catboost_model, ours
from benchmarks.report import DOCS, machine, publish, race, table
from benchmarks.synthetic import Array, Task, dense, mostly_zeros
from gbdt_core.model import predict
from gbdt_core.training import warm_up

PAGE = "performance.md"
TEST_ROWS = 50_000
SHAPES = (("10k × 20", 10_000, 20, 31), ("100k × 50", 100_000, 50, 31), ("1M × 28", 10**6, 28, 63))


@dataclass(frozen=True)
class Result:
    work: str
    seconds: dict[str, list[float]]

    def speed_up(self, peer: str) -> float:
        return median(self.seconds[peer]) / median(self.seconds[OURS])

    @property
    def least_speed_up(self) -> float:
        return min(self.speed_up(name) for name in self.seconds if name != OURS)

    def cell(self, name: str, unit: float = 1) -> str:
        times = self.seconds[name]
        spread = (max(times) - min(times)) / 2 / median(times)
        rounded = float(f"{median(times) / unit:.3g}")
        return f"{rounded:,g} ±{spread:.0%}"


def _split(x: Array, y: Array) -> real.Split:
    return real.Split(x[:-TEST_ROWS], y[:-TEST_ROWS], x[-TEST_ROWS:], y[-TEST_ROWS:])


def _workloads() -> Iterator[tuple[str, real.Split, Task, int]]:
    losses: dict[Task, str] = {"regression": "squared loss", "binary": "log loss"}
    for name, n_rows, n_columns, leaves in SHAPES:
        for task, loss in losses.items():
            yield (
                f"{name}, {loss}",
                _split(*dense(n_rows + TEST_ROWS, n_columns, task)),
                task,
                leaves,
            )
    yield "flights (categories)", real.with_categories(real.load("flights")), "binary", 31
    yield (
        "50k × 30, 7 classes",
        _split(*dense(50_000 + TEST_ROWS, 30, "multiclass")),
        "multiclass",
        31,
    )
    yield (
        "20k × 1,000, 95% zeros",
        _split(*mostly_zeros(20_000 + TEST_ROWS, 1_000)),
        "regression",
        31,
    )


def training() -> None:
    results, rows = [], []
    for work, split, task, leaves in _workloads():
        models = at_equal_settings(task, leaves)
        fits = {name: partial(model.fit, split.x, split.y) for name, model in models.items()}
        result = Result(work, race(fits, repeats={10_000: 15, 10**6: 3}.get(len(split.y), 5)))
        loss = [real.held_out_loss(models[name], split, task) for name in (OURS, "LightGBM")]
        ratios = f"**{result.least_speed_up:.1f}×**", f"{loss[0] / loss[1]:.3f}"
        results.append(result)
        rows.append([work, str(leaves), *map(result.cell, models), *ratios])
        print(rows[-1], file=sys.stderr)
    header = ["Table", "Leaves", *models, "Against the faster", "Test loss ÷ LightGBM's"]
    publish(PAGE, "training", table(header, rows))
    _chart(results)


def _chart(results: list[Result]) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [r.work for r in results], [r.least_speed_up for r in results], color="#3b6fb6"
    )
    axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Training speed against the faster of LightGBM and XGBoost")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.png", dpi=110)


def prediction() -> None:
    x, y = dense(200_000, 28, "regression")
    models = at_equal_settings("regression", 63)
    models["CatBoost"] = catboost_model("regression", iterations=100, depth=6, learning_rate=0.1)
    for model in models.values():
        model.fit(x, y)
    batch = Result("200k rows, ms", race({n: partial(m.predict, x) for n, m in models.items()}, 7))

    def one_by_one(call: Any) -> None:
        for row in range(1_000):
            call(x[row : row + 1])

    calls = {name: model.predict for name, model in models.items()}
    calls["LightGBM"] = models["LightGBM"].booster_.predict
    calls["XGBoost"] = models["XGBoost"].get_booster().inplace_predict
    single = Result("One row, µs", race({n: partial(one_by_one, c) for n, c in calls.items()}, 7))
    rows = [
        [
            result.work,
            result.cell(OURS, 1e-3),
            *(f"{result.cell(n, 1e-3)} (**{result.speed_up(n):.1f}×**)" for n in list(models)[1:]),
        ]
        for result in (batch, single)
    ]
    publish(PAGE, "prediction", table(["Work", *models], rows))


def memory() -> None:
    names = [OURS, "LightGBM", "XGBoost"]
    row = ["1M × 28", *(f"{peak_megabytes(name):.0f} MB" for name in names)]
    publish(PAGE, "memory", table(["Table", *names], [row]))


def scaling() -> None:
    x, y = dense(10**7, 28, "regression")
    model, rows = ours("regression", n_estimators=100, max_leaves=63), []
    for millions in (1, 3, 10):
        fit = partial(model.fit, x[: millions * 10**6], y[: millions * 10**6])
        [seconds] = race({OURS: fit}, repeats=1)[OURS]
        rows.append([f"{millions}M", f"{seconds:.1f}", f"{seconds / millions:.2f}"])
    publish(PAGE, "scaling", table(["Rows", "Seconds", "Seconds per million rows"], rows))


def main() -> None:
    warnings.simplefilter("ignore")
    warm_up()
    predict.warm_up()
    publish(PAGE, "machine", machine(["numba", "lightgbm", "xgboost-cpu", "catboost"]))
    for part in (training, prediction, memory, scaling, stages.stages):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
