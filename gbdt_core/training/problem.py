"""What a training mode is given, and what it hands back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_core.boosting.run import History
from gbdt_core.boosting.workspace import Sample
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset, Schema
from gbdt_core.errors import GBDTError
from gbdt_core.inputs import CALENDAR_PARTS, Input, derive
from gbdt_core.limits import Limits
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives import Labels, Objective
from gbdt_core.params import Params


@dataclass(frozen=True)
class Problem:
    data: Dataset
    validation: Dataset | None
    loss: Objective
    params: Params
    limits: Limits
    directions: tuple[int, ...]  # each column's monotone constraint, or 0
    class_weights: Floats | None

    def labels_of(self, data: Dataset) -> Labels:
        """The labels that trees are fitted to: with the class weights, which metrics leave out."""
        if self.class_weights is None:
            return Labels(data.y, data.weight, data.offset)
        if len(self.class_weights) == 2:
            weight = np.interp(data.y, [0, 1], self.class_weights)
        else:
            weight = self.class_weights[data.y.astype(np.int64)]
        weight = weight if data.weight is None else weight * data.weight
        return Labels(data.y, weight / weight.mean(), data.offset)

    def own_inputs(self) -> list[Input]:
        """Every column as it is, and the calendar parts of dates."""
        columns = self.data.schema.columns
        inputs = [
            Input(i, "category", len(column.levels)) if column.type == "category" else Input(i)
            for i, column in enumerate(columns)
        ]
        for i, column in enumerate(columns):
            # A calendar part rises and falls, which would break a monotone constraint.
            if column.type == "datetime" and not self.directions[i]:
                inputs += [Input(i, part) for part in CALENDAR_PARTS]
        return inputs

    def own_sample(self, data: Dataset) -> Sample:
        """The rows of `data` as `own_inputs`, with no copy if those are just the columns."""
        inputs, values = self.own_inputs(), data.values
        derived = values if len(inputs) == values.shape[1] else derive(inputs, values)
        return Sample(derived, self.labels_of(data))


@dataclass(frozen=True)
class HeldOutScores:
    """Raw scores [row, output] of rows that the trees behind them did not see."""

    method: str
    data: Dataset
    rows: Ints
    raw: Floats


@dataclass(frozen=True)
class Outcome:
    forest: Forest
    history: History
    chosen: dict[str, Any]
    held_out: HeldOutScores | None
    train_raw: Floats | None = None  # the forest's scores of the training rows, if already known


def raw_scores(forest: Forest, values: Floats, offset: Floats | None, n_threads: int) -> Floats:
    return Predictor(forest).score(values, n_threads=n_threads, offset=offset)[0]


def monotone_directions(params: Params, schema: Schema) -> tuple[int, ...]:
    wanted = params.monotone or {}
    types = {column.name: column.type for column in schema.columns}
    if wanted and schema.target.task == "multiclass":
        raise GBDTError(
            "invalid_option",
            "monotone needs one score to constrain, and a multiclass model has "
            "several. Leave it out.",
        )
    for name in wanted:
        if types.get(name) not in ("number", "datetime"):
            fault = "a category, which has no order" if name in types else "not a column in use"
            raise GBDTError(
                "invalid_option",
                f'monotone names "{name}", but that is {fault}. Name a number or date column.',
                name,
            )
    return tuple(wanted.get(column.name, 0) for column in schema.columns)


def class_weights(params: Params, data: Dataset) -> Floats | None:
    wanted, classes = params.class_weight, data.schema.target.classes
    if wanted is None:
        return None
    if classes is None:
        raise GBDTError("invalid_option", "class_weight needs classes. Use weight for regression.")
    if wanted == "balanced":
        if len(classes) == 2:
            share = np.average(data.y, weights=data.weight)
            totals = np.array([1 - share, share])
        else:
            totals = np.bincount(data.y.astype(np.int64), data.weight, len(classes))
        return np.asarray(totals.mean() / np.where(totals > 0, totals, totals.mean()))
    names = [str(label).lower() if isinstance(label, bool) else str(label) for label in classes]
    weights = np.ones(len(classes))
    for name, weight in wanted.items():
        spelling = name if name in names else name.lower()
        if spelling not in names:
            raise GBDTError(
                "invalid_option",
                f'class_weight names "{name}", which is no class. Use {", ".join(names[:20])}.',
            )
        weights[names.index(spelling)] = weight
    weights /= weights.max()
    return weights
