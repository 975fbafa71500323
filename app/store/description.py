"""What a record says of a trained model, so that listing models opens no file."""

from typing import Any

from gbdt_core.model import Model


def base_value(model: Model) -> float | list[float]:
    values: list[float] = model.forest.base.tolist()
    return values[0] if len(values) == 1 else values


def describe(model: Model) -> dict[str, Any]:
    """The part of a model's document that is learnt."""
    forest, report, target = model.forest, model.report, model.schema.target
    return {
        "mode": report.mode,
        "task": target.task,
        "target": target.name,
        "classes": target.classes,
        "features": model.schema.describe(),
        "offset": model.schema.offset,
        "params": report.params,
        "chosen": report.chosen,
        "n_rows": report.n_rows,
        "n_rounds": forest.n_rounds,
        "n_trees": forest.n_trees,
        "base_value": base_value(model),
        "link": model.link,
        "threshold": model.threshold if target.task == "binary" else None,
        "quantiles": model.quantiles,
        "has_intervals": model.intervals is not None,
        "has_trace": report.trace is not None,
        "metrics": report.metrics,
        "provenance": report.provenance,
        "warnings": report.warnings,
    }
