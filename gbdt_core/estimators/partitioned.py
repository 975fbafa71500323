"""Fit and predict on Dask frames and arrays. Dask is imported only once one is given."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from gbdt_core.capabilities import check_backend
from gbdt_core.data import Table, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data, to_column, to_table
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.model import Model
from gbdt_core.training import Extras, TrainOptions, train
from gbdt_core.training.options import requested_by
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
        check_backend("cluster", ["targets"])
    by_partition = dask.compute(*map(dask.delayed(_distinct), partitions_of(y)))
    filled = [labels for labels in by_partition if len(labels)]
    return np.concatenate(filled) if filled else np.empty(0)


def train_on_cluster(
    data: FitArguments,
    validation: FitArguments | None,
    options: TrainOptions,
    extras: Extras,
    listener: Listener | None,
) -> Model:
    """Train a model on the cluster of the current Dask client."""
    import distributed

    from gbdt_core.backends.dask.backend import DaskBackend
    from gbdt_core.backends.dask.cluster import Cluster
    from gbdt_core.backends.dask.pieces import Piece, frame_pieces, table_pieces

    check_backend("cluster", requested_by(options, extras, validation is not None))
    try:
        client = distributed.get_client()
    except ValueError:
        message = "A Dask frame is fitted on a cluster. Open a distributed.Client first."
        raise GBDTError("no_cluster", message) from None
    roles = options.model_dump(include={"target", "weight"}, exclude_none=True)

    def pieces(arguments: FitArguments, names: Sequence[str] | None) -> list[Piece]:
        parts = [part for part in arguments if part is not None]
        make_table = partial(_partition_table, names, roles)
        if not any(map(is_partitioned, parts)):
            return table_pieces(make_table(*parts))
        _check_all_partitioned(parts)
        return frame_pieces(client, parts, make_table)

    train_pieces = pieces(data, None)
    validation_pieces = None if validation is None else pieces(validation, header_of(data.X).names)
    with Cluster(client) as cluster:
        backend = DaskBackend(cluster, train_pieces, validation_pieces)
        return train(backend, options, listener=listener)


def by_partition(method: Method) -> Method:
    """Make an estimator's method return a lazy Dask array when `X` is a Dask frame or array."""

    @wraps(method)
    def answer(self: Any, X: Data, *arguments: Any, **keywords: Any) -> Any:
        if type(X) is np.ndarray or not is_partitioned(X):
            return method(self, X, *arguments, **keywords)
        import dask.array

        from gbdt_core.backends.dask.pieces import partitions_of

        self._fitted_model()
        # The answer for no rows tells Dask the type and the shape of every partition's answer.
        no_rows: dict[str, list[Any]] = {name: [] for name in self._reader.names}
        empty = method(self, no_rows, *arguments, **keywords)
        shape = (np.nan, *empty.shape[1:])
        call = dask.delayed(partial(_call_method, method.__name__, arguments, keywords, empty))
        estimator = dask.delayed(self, traverse=False)
        answers = [call(estimator, partition) for partition in partitions_of(X)]
        arrays = [dask.array.from_delayed(part, shape, meta=empty) for part in answers]
        return dask.array.concatenate(arrays)

    return cast(Method, answer)


def _call_method(
    name: str, arguments: Any, keywords: Any, empty: Array, estimator: Any, X: Data
) -> Array:
    """Call an estimator's method on one partition `X`, or return `empty` if that has no rows."""
    return getattr(estimator, name)(X, *arguments, **keywords) if len(X) else empty


def _distinct(y: Data) -> Array:
    from pandas import unique

    return cast(Array, unique(np.asarray(y).ravel())[: DEFAULT_LIMITS.max_classes + 1])


def _partition_table(
    names: Sequence[str] | None, roles: dict[str, str], X: Data, y: Data, weight: Data = None
) -> Table:
    """Return one partition of `X`, `y` and any weights as one table."""
    if not len(X):
        return Table([], 0)
    return FitArguments(X, y, weight).table(to_table(X, names), to_column(y), roles)


def _check_all_partitioned(parts: Sequence[Data]) -> None:
    if not all(map(is_partitioned, parts)):
        message = "Of X, y and sample_weight, some are Dask collections and some not. Make all so."
        raise GBDTError("invalid_table", message)
