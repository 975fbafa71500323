"""What a library's objective means here: the loss that trees fit, and how the model answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compat.rows import Rows
from gbdt_core.compute.arrays import Bools, Floats, Ints, Leaves, Records
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Target, Targets
from gbdt_core.errors import GBDTError
from gbdt_core.objectives import Objective
from gbdt_core.objectives.classification import BinaryLogLoss, MulticlassLogLoss
from gbdt_core.objectives.custom import with_function
from gbdt_core.objectives.leaves import LeafRule
from gbdt_core.objectives.links import Link, LinkName
from gbdt_core.objectives.ranking import LambdaRank
from gbdt_core.objectives.registry import imported_objective
from gbdt_core.objectives.regression import Quantile, Regression

# Takes labels [row] and scores [output, row], and gives the gradients and the hessians.
Formula = Callable[[Floats, Floats], tuple[Any, Any]]

_LEAST_MEAN = 1e-15  # keeps the raw score of an absent class, or of all zeros, finite


@dataclass(frozen=True, eq=False)
class LibraryLoss(Regression):
    """Has the gradients of one of our objectives, without our limits on a leaf's step."""

    ours: Objective
    hessian_factor: float = 1.0  # the library's hessians are this many times ours
    formula: Formula | None = None  # gives the gradients instead
    leaf_rules: Sequence[LeafRule] = ()  # [output], if leaves take no Newton step

    loss = "library"

    @property
    def n_outputs(self) -> int:
        return self.ours.n_outputs

    @property
    def rows_are_independent(self) -> bool:  # type: ignore[override]
        return self.ours.rows_are_independent

    def base_value(self, targets: Targets) -> Floats:
        return np.zeros(self.n_outputs)  # the rows start from `Targets.earlier`

    def leaf_rule(self, output: int) -> LeafRule | None:
        return self.leaf_rules[output] if self.leaf_rules else None

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        rows = slice(start, start + len(losses))
        if self.formula is None:
            self.ours.gradients(targets, scores, start, out, losses)
        else:
            gradients, hessians = self.formula(targets.labels[rows], scores[:, rows])
            out["gradient"][:, rows] = gradients
            out["hessian"][:, rows] = hessians
            losses[:] = np.abs(gradients).sum(axis=0)  # serves only to notice that a fit diverges
        if self.hessian_factor != 1:
            out["hessian"][:, rows] *= self.hessian_factor

    def gradients_of_all(
        self, targets: Targets, scores: Floats, out: Records, losses: Floats, pool: ThreadPool
    ) -> None:
        self.ours.gradients_of_all(targets, scores, out, losses, pool)
        out["hessian"] *= self.hessian_factor


class Learning(NamedTuple):
    """All that follows from an objective and the training rows."""

    objective: Objective  # by which the model answers
    loss: LibraryLoss
    targets: Targets  # as `objective` takes them
    fitted_to: Targets  # as `loss` takes them, with weights that are not rescaled
    base: Floats  # [output]


def learning_by(objective: Objective, targets: Targets, base: Any, **loss: Any) -> Learning:
    """Return the learning by one of our objectives. `loss` holds fields of `LibraryLoss`."""
    base = np.broadcast_to(base, objective.n_outputs).astype(np.float64)
    library_loss = LibraryLoss(objective.target, objective, **loss)
    return Learning(objective, library_loss, _with_labels_for(objective, targets), targets, base)


def target_of(rows: Rows, task: Any = "regression", **fields: Any) -> Target:
    """Return a target whose name none of the columns has."""
    return Target(_free_name("target", rows), task, **fields)


def objective_with(link: LinkName, n_outputs: int, rows: Rows) -> Objective:
    """Return an objective that answers by this link, for a loss that is none of ours."""
    return imported_objective(link, n_outputs, target_of(rows), None)


def classifier(rows: Rows, n_classes: int | None = None) -> Objective:
    """Return the objective for two classes or, by softmax, for `n_classes` that labels count."""
    classes = tuple(rows.classes or ())
    if len(classes) != (n_classes or 2):
        classes = tuple(range(n_classes or 2))
    if n_classes is None:
        return BinaryLogLoss(target_of(rows, "binary", classes=classes))
    if n_classes < 2:
        message = "This objective needs num_class. Set that to the number of classes."
        raise GBDTError("invalid_option", message)
    is_class = np.isin(rows.targets().labels, np.arange(n_classes))
    require_labels(is_class, f"whole numbers from 0 to {n_classes - 1}, by num_class")
    return MulticlassLogLoss(target_of(rows, "multiclass", classes=classes))


def require_labels(is_valid: Bools, wanted: str) -> None:
    """Refuse the labels unless all are valid. `wanted` says what they should be."""
    if not is_valid.all():
        row = int(np.argwhere(~is_valid)[0, 0]) + 1
        message = f"Row {row} has a label that does not fit. The labels must be {wanted}."
        raise GBDTError("invalid_target", message, row=row)


def mean_start(link: Link, targets: Targets) -> Floats:
    """Return the raw score [output] of the mean label."""
    means = np.atleast_1d(np.average(targets.labels, axis=0, weights=targets.weight))
    with np.errstate(divide="ignore"):
        raw = link.forward(means)
    return np.nan_to_num(raw, neginf=np.log(_LEAST_MEAN), posinf=-np.log(_LEAST_MEAN))


def class_shares(targets: Targets, n_classes: int) -> Floats:
    """Return each class's share [class] of the weight."""
    weights = np.bincount(targets.labels.astype(np.int64), targets.weight, n_classes)
    return np.asarray(np.maximum(weights / weights.sum(), _LEAST_MEAN), np.float64)


def reweighted(targets: Targets, factors: Floats) -> Targets:
    """Return targets whose weights are multiplied by `factors` [row]."""
    return targets if (factors == 1).all() else replace(targets, weight=targets.weights() * factors)


def by_function(
    function: Callable[[Floats, Any], Any], rows: Rows, n_outputs: int, order: Any
) -> Learning:
    """Return the learning by a user's function of the raw scores and the rows.

    The function applies any weights itself. If its answers are flat, they are in NumPy's `order`.
    """

    def loss(labels: Floats, raw: Floats) -> Any:
        terms = map(np.asarray, function(raw, rows))
        return [t.reshape(raw.shape, order=order) if t.size == raw.size else t for t in terms]

    objective = objective_with("identity", n_outputs, rows)
    targets = _with_labels_for(objective, replace(rows.targets(), weight=None))
    learning = learning_by(with_function(objective, loss), targets, 0.0)
    return learning._replace(objective=objective)


def _with_labels_for(objective: Objective, targets: Targets) -> Targets:
    """Repeat a single column of labels for each target of an objective that has several."""
    if not objective.target.parts or targets.labels.ndim == 2:
        return targets
    return replace(targets, labels=np.tile(targets.labels[:, None], objective.n_outputs))


def by_pairs(rows: Rows, gains: Floats, n_leading: int, hessian_factor: float) -> Learning:
    """Return the learning by LambdaMART, given each row's gain."""
    if rows.queries is None:
        message = "A ranking objective needs the queries. Give their sizes as group."
        raise GBDTError("invalid_option", message)
    target = target_of(rows, "ranking", group=_free_name("group", rows))
    objective = LambdaRank(target, n_leading=n_leading)
    targets = replace(rows.targets(), labels=np.log2(gains + 1))  # our gain is 2 ** label - 1
    return learning_by(objective, targets, 0.0, hessian_factor=hessian_factor)


class QuantileRule(LeafRule):
    """Sets each leaf by `__call__`, in which a subclass has its library's kind of quantile."""

    def by_leaf(
        self,
        leaves: Leaves,
        n_nodes: int,
        residuals: Floats,
        weight: Floats | None,
        is_cautious: bool = False,
    ) -> tuple[Floats, Ints]:
        counts = np.bincount(leaves, minlength=n_nodes)
        rows_by_node = np.split(np.argsort(leaves, kind="stable"), counts.cumsum())
        values = np.zeros(n_nodes)
        for leaf in np.flatnonzero(counts):
            rows = rows_by_node[leaf]
            values[leaf] = self(residuals[rows], None if weight is None else weight[rows])
        return values, counts


def by_quantiles(rows: Rows, rules: Sequence[QuantileRule]) -> Learning:
    """Return the learning of one quantile for each rule, in their order."""
    levels = np.array([[rule.level] for rule in rules])
    targets = rows.targets()
    objective: Objective = Quantile(target_of(rows), quantiles=(rules[0].level,))
    if len(rules) > 1:  # our own would put them in order
        objective = objective_with("identity", len(rules), rows)
    base = [rule(targets.labels, targets.weight) for rule in rules]

    def formula(labels: Floats, scores: Floats) -> tuple[Floats, float]:
        return (scores >= labels) - levels, 1.0

    return learning_by(objective, targets, base, formula=formula, leaf_rules=rules)


def _free_name(name: str, rows: Rows) -> str:
    taken = set(rows.column_names())
    while name in taken:
        name += "_"
    return name
