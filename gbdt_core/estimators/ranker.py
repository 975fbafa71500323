"""The estimator for ranking. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.data.dataset import read_groups
from gbdt_core.data.table.build import as_table
from gbdt_core.estimators.base import Estimator
from gbdt_core.estimators.rows import Rows
from gbdt_core.estimators.tables import Array, Data, to_column, to_table
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRanker(Estimator):
    """Boosted trees that order the rows of each query by their relevance, with LambdaMART."""

    _tasks = ("ranking",)

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        qid: Data = None,
        validation: tuple[Data, ...] | None = None,
        callbacks: Sequence[Listener] | None = None,
    ) -> Self:
        """Fit a model to the relevances `y` [row], from 0 up, within the queries `qid` [row].

        `validation` is `(X, y, qid)`. If `group` names the queries' column in `X`, there is no
        `qid`.
        """
        held_out = Rows.of_tuple(validation, *([] if qid is None else ["group"]))
        return self._fit(Rows(X, y, sample_weight, group=qid), held_out, callbacks)

    def predict(self, X: Data) -> Floats:
        """Return the scores [row]. Within a query, higher is better."""
        return self._predict(X).response

    def score(self, X: Data, y: Data, qid: Data = None) -> float:
        """Return the mean NDCG at 10 over the queries."""
        table = to_table(X) if qid is None else as_table({"qid": to_column(qid)})
        [position] = table.require(
            [self.group or "qid"] if qid is None else ["qid"], "which holds the queries"
        )
        targets = Targets(to_column(y).astype(float), group=read_groups(table.raw_column(position)))
        return float(
            self._model.objective.evaluator.metrics(targets, self._predict(X).raw)["ndcg_at_10"]
            or 0
        )

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        return {"task": "ranking", "group": "group"}

    def _task(self, y: Array) -> str:
        return "ranking"
