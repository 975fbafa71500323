"""What the boosters of both libraries share: a `Model`, and a `Fit` while it is being trained."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gbdt_core.any_model import tree_model
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.any_model.json_file import FORMAT_NAME
from gbdt_core.any_model.stored import from_stored, to_stored
from gbdt_core.backends.scores import RunningScores
from gbdt_core.compat.columns import TableReader
from gbdt_core.compat.fit import Fit, Settings, thread_count
from gbdt_core.compat.losses import Learning
from gbdt_core.compat.rows import Rows
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Column, Encoded, Schema
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.explanation import as_explanation
from gbdt_core.estimators.keywords import columns_of
from gbdt_core.estimators.tables import Data
from gbdt_core.features import Features
from gbdt_core.limits import Limits
from gbdt_core.model import Model, Report, explain
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.objectives.links import Softmax, Sort
from gbdt_core.training import TrainParams

_PeerParams = TrainParams  # the pickles of 0.2.0 name it
_FILE_LIMITS = Limits(max_columns=2**24)  # a sparse matrix may have given a model so many


class Booster:
    """Trees under a library's params. A range of rounds runs from `first` up to `stop`."""

    absent_is_missing: ClassVar[bool] = False  # as in `Schema`

    def __init__(self) -> None:
        self.params: dict[str, Any] = {}
        self._n_jobs = 0
        self._model: Model | None = None
        self._fit: Fit | None = None

    @property
    def model(self) -> Model:
        """Our model of all the trees so far."""
        if self._model is None:
            raise GBDTError("not_fitted", "This booster has no trees. Train or load a model.")
        if self._fit is not None and self._fit.n_rounds > self._model.forest.n_rounds:
            self._model = self._fit.model()
        return self._model

    @property
    def names(self) -> list[str]:
        """The names of the columns that it was fitted on."""
        return self._reader.names

    @property
    def n_rounds(self) -> int:
        """How many rounds it has."""
        if self._fit is not None:
            return self._fit.n_rounds
        return 0 if self._model is None else self._model.forest.n_rounds

    @property
    def n_outputs(self) -> int:
        """How many trees a round has."""
        return (self._model or self.model).forest.n_outputs

    def set_model(self, model: Model, names: Sequence[str]) -> None:
        """Take a model that was fitted on columns with these names."""
        self._model = model
        self._reader = TableReader(model, names)
        self._fit = None

    # Training

    def _begin(self, rows: Rows, learning: Learning, settings: Settings) -> None:
        """Get ready to add trees: to those of its model if it has one, or else to a base value."""
        objective = learning.objective
        if self._model is None:
            columns = self._columns_of(rows)
            schema = Schema(columns, objective.target, notation={"spelling": "exact"})
            schema = replace(schema, absent_is_missing=self.absent_is_missing)
            forest = Forest.from_trees(Features([]), learning.base, [], np.zeros(0, np.uint8))
            self.set_model(Model(schema, forest, objective, Report("plain")), rows.column_names())
        elif self.n_outputs == objective.n_outputs:
            schema = replace(self.model.schema, target=objective.target)
            self.set_model(replace(self.model, schema=schema, objective=objective), self.names)
        else:
            message = f"The earlier model has {self.n_outputs} trees in a round."
            raise GBDTError("invalid_option", f"{message} Keep its objective and its classes.")
        self._n_jobs = settings.n_threads
        self._train_rows = rows
        self._watched: dict[Rows, RunningScores] = {}
        encoded = self._reader.encode(rows.data)
        start = self._raw_with_margin(rows, encoded)
        used = self._reader.used.tolist()
        self._fit = Fit(self.model, used, encoded, start, learning, settings)

    def _columns_of(self, rows: Rows) -> tuple[Column, ...]:
        """Return the columns of the training rows."""
        raise NotImplementedError

    def _raw_with_margin(self, rows: Rows, encoded: Encoded) -> Floats:
        """Return the raw scores [row, output] of rows, with the margins that they may have."""
        raise NotImplementedError

    def _running_fit(self) -> Fit:
        if self._fit is None:
            message = (
                "This booster's training has ended. Pass it to train as the model to go on from."
            )
            raise GBDTError("invalid_option", message)
        return self._fit

    def _current_raw(self, rows: Rows) -> Floats:
        """Return the raw scores [row, output] of rows. A fit keeps them up from then on."""
        if self._fit is not None and rows is self._train_rows:
            return self._fit.raw()
        if self._fit is not None and rows in self._watched:
            return self._watched[rows].raw()
        encoded = self._reader.encode(rows.data)
        raw = self._raw_with_margin(rows, encoded)
        if self._fit is not None:
            self._watched[rows] = self._fit.watch(encoded, raw)
        return raw

    def finish(self, n_rounds: int | None = None) -> None:
        """End the training, keep the first `n_rounds` rounds or all, and let go of the rows."""
        self.set_model(self._running_fit().finish(n_rounds or self.n_rounds), self.names)
        del self._train_rows, self._watched

    # Predicting

    def _forest(self, first: int, stop: int | None) -> Forest:
        """Return the forest of some rounds, with the base value."""
        forest = self.model.forest.first_rounds(self.n_rounds if stop is None else stop)
        starts = forest.tree_starts[min(first * forest.n_outputs, forest.n_trees) :]
        kept = slice(starts[0], None)
        weights = None if forest.weights is None else forest.weights[kept]
        starts = starts - starts[0]
        return replace(forest, nodes=forest.nodes[kept], tree_starts=starts, weights=weights)

    def _raw(self, rows: Encoded, first: int = 0, stop: int | None = None) -> Floats:
        """Return the raw scores [row, output] of some rounds, with the base value."""
        if first >= min(self.n_rounds, stop or self.n_rounds):
            return np.tile(self.model.forest.base, (len(rows.values), 1))
        n_threads = thread_count(self._n_jobs)
        if first:
            return Predictor(self._forest(first, stop)).score(rows, n_threads=n_threads)[0]
        return self.model.predictor.score(rows, stop, n_threads=n_threads)[0]

    def _response(self, raw: Floats) -> Floats:
        """Return the inverse link of raw scores, as [row] or as [row, output]."""
        link = (self._model or self.model).objective.link
        if isinstance(link, Softmax | Sort):
            return link.inverse(raw)
        return squeezed(link.inverse(raw.reshape(-1, 1)).reshape(raw.shape))

    def _contributions(self, forest: Forest, rows: Encoded) -> Floats:
        """Return SHAP values [row, output, column + 1], with the expected value last."""
        if isinstance(rows.values, SparseRows):
            rows = Encoded(rows.values.dense())
        effects = np.zeros((len(rows.values), forest.n_outputs, len(self.names) + 1))
        n_threads = thread_count(self._n_jobs)
        effects[:, :, self._reader.used] = explain.shap_values(forest, rows, n_threads)
        effects[:, :, -1] = explain.expected_value(forest)
        return effects

    def _explanation(self, X: Data, stop: int | None) -> Any:
        forest = self._forest(0, stop)
        effects = self._contributions(forest, self._reader.encode(X))
        expected = explain.expected_value(forest)
        return as_explanation(squeezed(effects[:, :, :-1]), expected, X, self.names)

    def _split_sums(self, forest: Forest, amounts: Floats | None = None) -> Floats:
        """Return the sum [column] of `amounts` [node] over each column's splits, or their count."""
        is_split = forest.nodes["input"] >= 0
        sources: Ints = np.array([each.sources[0] for each in forest.features.transforms], np.int64)
        columns = self._reader.used[sources[forest.nodes["input"][is_split]]]
        weights = None if amounts is None else amounts[is_split]
        return np.bincount(columns, weights, len(self.names)).astype(np.float64)

    # Files and pickles

    def _as_json(self, model: Model, kept: dict[str, Any]) -> bytes:
        """Return our own JSON file of a model, which also holds what the booster wants `kept`."""
        section = {"booster": kept, "fitted_columns": self.names}
        report = model.report.with_provenance(estimator=section)
        return write_model(replace(model, report=report), "json")

    def _load(self, source: Any, library: str) -> dict[str, Any]:
        """Take the model in a file or in bytes, ours or the library's. Return what was `kept`."""
        is_bytes = isinstance(source, bytes | bytearray)
        data = bytes(source) if is_bytes else Path(source).read_bytes()
        format = "json" if FORMAT_NAME.encode() in data[:100] else library
        model = tree_model(read_model(data, format, limits=_FILE_LIMITS))
        self.set_model(model, columns_of(model))
        if format == library:
            return {"params": model.report.params}
        kept: dict[str, Any] = model.report.provenance.get("estimator", {}).get("booster", {})
        return kept

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as plain arrays, and nothing of a training that is under way."""
        left_out = ("_reader", "_train_rows", "_watched", "_sets", "_metrics")
        state = {name: value for name, value in vars(self).items() if name not in left_out}
        state["_fit"] = None
        if self._model is not None:
            state["_model"] = to_stored(self.model), self.names
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "estimator" in state:  # a pickle of 0.2.0, which an estimator goes on to convert
            pickled = state["estimator"].__getstate__()
            state = state | {"_model": (pickled["_model"], pickled["_reader"]), "_n_jobs": 0}
        vars(self).update(state)
        if state["_model"] is not None:
            stored, names = state["_model"]
            self.set_model(tree_model(from_stored(stored)), names)


def squeezed(raw: Floats) -> Floats:
    """Return an array [row, output, ...] without the axis of outputs, if there is only one."""
    return raw[:, 0] if raw.shape[1] == 1 else raw


def plain_params(params: dict[str, Any]) -> dict[str, Any]:
    """Return those of the params that are single numbers or texts, which a JSON file can hold."""
    return {name: value for name, value in params.items() if type(value) in (int, float, str, bool)}
