"""Put a trained forest and the findings about its tables together as a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Schema
from gbdt_core.errors import Notice
from gbdt_core.links import answers
from gbdt_core.metrics import Judge
from gbdt_core.model.model import Model, Report
from gbdt_core.model.provenance import VERSION, fingerprint
from gbdt_core.objectives import Objective
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.problem import HeldOutScores, Outcome
from gbdt_core.training.spread import fit_intervals

HELD_OUT_ROWS = 20_000  # intervals are learnt from this many at most
_SHOWN_ROWS = 500


@dataclass(frozen=True)
class Findings:
    """What a model keeps of its tables, besides the trees."""

    schema: Schema
    n_rows: int
    metrics: dict[str, Any]
    data_sha256: str
    warnings: list[Notice]
    background: Floats  # the training rows that `pick_rows` gives for `BACKGROUND_ROWS`
    held_out: HeldOutScores | None  # likewise for `HELD_OUT_ROWS`
    trace: list[dict[str, Any]] | None = None


def judge_of(options: TrainOptions, schema: Schema, loss: Objective) -> Judge:
    return Judge(loss, loss.link, bool(schema.target.classes), options.threshold or 0.5)


def pick_rows(n_rows: int, most: int) -> Ints:
    """Rising positions of some rows, which depend on the table's length alone."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def assemble(options: TrainOptions, loss: Objective, outcome: Outcome, findings: Findings) -> Model:
    params, schema, history = options.params, findings.schema, outcome.history
    predicts_one_number = schema.target.classes is None and loss.n_outputs == 1
    held_out = findings.held_out if predicts_one_number else None
    report = Report(
        mode="auto" if params.n_estimators is None else "plain",
        n_rows=findings.n_rows,
        params=params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=outcome.chosen if params.loss else {"loss": loss.name, **outcome.chosen},
        metrics=findings.metrics,
        provenance={
            "version": VERSION,
            "data_sha256": findings.data_sha256,
            "options": options.model_dump(
                include=set(TrainOptions.model_fields), exclude_defaults=True
            ),
            "fingerprint": fingerprint(schema, outcome.forest, loss.link),
        },
        warnings=findings.warnings,
        history={
            "metric": loss.metric,
            "train": history.train,
            "validation": history.validation or None,
        },
        trace=findings.trace,
        held_out=_shown_rows(held_out, loss) if held_out else None,
    )
    return Model(
        schema,
        outcome.forest,
        loss.link,
        report,
        threshold=options.threshold or 0.5,
        loss=loss.name,
        huber_delta=loss.huber_delta,
        quantiles=loss.quantiles,
        intervals=fit_intervals(held_out, loss.link) if held_out else None,
        background=findings.background,
    )


def _shown_rows(held_out: HeldOutScores, loss: Objective) -> dict[str, list[float]]:
    picked = np.random.default_rng(0).permutation(len(held_out.rows))[:_SHOWN_ROWS]
    return {
        "actual": held_out.data.y[held_out.rows[picked]].tolist(),
        "predicted": answers(loss.link, held_out.raw[picked]).tolist(),
    }
