"""Fit and predict on Dask frames and arrays. Dask is imported only once one is given."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from gbdt_core.data import Table, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.rows import Rows
from gbdt_core.estimators.tables import Array, Data, to_column, to_table
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.model import Model
from gbdt_core.training import Extras, TrainOptions, train
from gbdt_core.training.progress import Listener

Method = TypeVar("Method", bound=Callable[..., Any])


def is_partitioned(X: Data) -> bool:
    """Say whether `X` is a Dask collection."""
    return hasattr(X, "__dask_graph__")


def header_of(X: Data) -> Table:
    """Return a table with the columns of a Dask frame or array, and no rows."""
    return as_table(X._meta if hasattr(X, "columns") else np.empty((0, *X.shape[1:])))


def distinct_labels(y: Data) -> Array:
    """Return the distinct labels of each partition of `y`, end to end.

    A partition gives at most one more than the limit on classes, which shows that it has too many.
    """
    import dask

    from gbdt_core.backends.dask.pieces import partitions_of

    _check_all_partitioned([y])
    if len(y.shape) > 1 and y.shape[1] > 1:
        message = "A cluster does not train with several targets. Train on one machine."
        raise GBDTError("unsupported_on_cluster", message)
    found = dask.compute(*map(dask.delayed(_distinct), partitions_of(y)))
    return np.concatenate([labels for labels in found if len(labels)] or [[]])


def train_on_cluster(
    data: Rows,
    options: TrainOptions,
    validation: Rows | None,
    progress: Listener | None,
    extras: Extras,
) -> Model:
    """Train a model on the cluster of the current Dask client."""
    import distributed

    from gbdt_core.backends.dask.backend import DaskBackend
    from gbdt_core.backends.dask.cluster import Cluster
    from gbdt_core.backends.dask.pieces import Piece, frame_pieces, table_pieces
    from gbdt_core.backends.dask.scope import check_scope

    check_scope(options, options.params)
    if extras != Extras():
        message = (
            "A cluster takes no function as loss or metric, and no continue_from. Leave it out."
        )
        raise GBDTError("unsupported_on_cluster", message)
    try:
        client = distributed.get_client()
    except ValueError:
        message = "A Dask frame is fitted on a cluster. Open a distributed.Client first."
        raise GBDTError("no_cluster", message) from None

    def pieces(rows: Rows, names: Sequence[str] | None) -> list[Piece]:
        parts = [part for part in rows if part is not None]
        to_labelled = partial(_labelled, names, str(options.target), options.weight)
        if not any(map(is_partitioned, parts)):
            return table_pieces(to_labelled(*parts))
        _check_all_partitioned(parts)
        return frame_pieces(client, parts, to_labelled)

    rows = pieces(data, None)
    held_out = None if validation is None else pieces(validation, header_of(data[0]).names)
    with Cluster(client) as cluster:
        return train(DaskBackend(cluster, rows, held_out), options, listener=progress)


def by_partition(method: Method) -> Method:
    """Make an estimator's method return a lazy Dask array when `X` is a Dask frame or array."""

    @wraps(method)
    def answer(self: Any, X: Data, *arguments: Any, **keywords: Any) -> Any:
        if type(X) is np.ndarray or not is_partitioned(X):
            return method(self, X, *arguments, **keywords)
        import dask.array

        from gbdt_core.backends.dask.pieces import partitions_of

        self._fitted_model()
        empty = method(self, {name: [] for name in self._reader.names}, *arguments, **keywords)
        call = partial(_call, method.__name__, arguments, keywords, empty)
        estimator, shape = dask.delayed(self, traverse=False), (np.nan, *empty.shape[1:])
        parts = [dask.delayed(call)(estimator, part) for part in partitions_of(X)]
        arrays = [dask.array.from_delayed(part, shape, meta=empty) for part in parts]
        return dask.array.concatenate(arrays)

    return cast(Method, answer)


def _call(name: str, arguments: Any, keywords: Any, empty: Array, estimator: Any, X: Data) -> Array:
    return getattr(estimator, name)(X, *arguments, **keywords) if len(X) else empty


def _distinct(y: Data) -> Array:
    from pandas import unique

    return cast(Array, unique(np.asarray(y).ravel())[: DEFAULT_LIMITS.max_classes + 1])


def _labelled(
    names: Sequence[str] | None, target: str, weight: str | None, X: Data, *outcomes: Data
) -> Table:
    if not len(X):
        return Table([], 0)
    rows, roles = Rows(X, *outcomes), {"target": target} | ({"weight": weight} if weight else {})
    return rows.table(to_table(X, names), to_column(rows.y), roles)


def _check_all_partitioned(parts: Sequence[Data]) -> None:
    if not all(map(is_partitioned, parts)):
        message = "Of X, y and sample_weight, some are Dask collections and some not. Make all so."
        raise GBDTError("invalid_table", message)
