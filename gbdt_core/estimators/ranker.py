"""The estimator for ranking. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.data.dataset import read_groups
from gbdt_core.data.table.build import as_table
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data, to_column, to_table
from gbdt_core.estimators.tabular import TabularEstimator
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRanker(TabularEstimator):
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
        needed = [] if qid is None else ["group"]
        held_out = FitArguments.of_validation(validation, *needed)
        return self._fit(FitArguments(X, y, sample_weight, group=qid), held_out, callbacks)

    def predict(self, X: Data) -> Floats:
        """Return the scores [row]. Within a query, higher is better."""
        return self._predict(X).response

    def score(self, X: Data, y: Data, qid: Data = None) -> float:
        """Return the mean NDCG at 10 over the queries."""
        if qid is None:
            table = to_table(X)
            [position] = table.require([self.group or "qid"], "which holds the queries")
            queries = table.raw_column(position)
        else:
            queries = as_table({"qid": to_column(qid)}).raw_column(0)
        targets = Targets(to_column(y).astype(float), group=read_groups(queries))
        raw = self._predict(X).raw
        metrics = self._model.objective.evaluator.metrics(targets, raw)
        return float(metrics["ndcg_at_10"] or 0)

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        return {"task": "ranking", "group": "group"}

    def _task(self, y: Array) -> str:
        return "ranking"
