from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pytest

from gbdt_core import GBDTClassifier, GBDTRegressor
from gbdt_core.backends.dask.pieces import FramePiece
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from tests.core.backends.dask.tables import assert_same, frame

FEATURES = ["a", "b", "shop", "day"]
PANDAS = frame(20_000).to_pandas()


@pytest.fixture
def parts(cluster):
    with distributed.Client(cluster.resize(1, 2).address):
        whole = dd.from_pandas(PANDAS, npartitions=5)
        yield dd.concat([whole[whole.a > 99], whole])  # some partitions are empty


def test_a_classifier_fits_and_predicts_on_dask_frames(parts):
    ours = GBDTClassifier(n_estimators=3).fit(parts[FEATURES], parts.kind, parts.w)
    theirs = GBDTClassifier(n_estimators=3).fit(PANDAS[FEATURES], PANDAS.kind, PANDAS.w)
    assert_same(ours._model, theirs._model)
    for method in ("predict", "predict_proba"):
        lazy = getattr(ours, method)(parts[FEATURES])
        np.testing.assert_equal(lazy.compute(), getattr(theirs, method)(PANDAS[FEATURES]))


def test_threads_without_a_client_read_their_pieces_at_once(cluster):
    table = cluster.resize(1, 2).client.submit(as_table, {"x": [1, 2, 3]})
    piece = FramePiece(cluster.address, table, rows_before=10)
    for _ in range(5):
        with ThreadPoolExecutor(8) as threads:
            found = list(threads.map(lambda _: next(piece.chunks()).row_numbers, range(8)))
        distributed.get_client().close()
        np.testing.assert_equal(found, [[11, 12, 13]] * 8)


def test_columns_of_parquet_files_stay_in_step(parts, tmp_path):
    parts.to_parquet(tmp_path, write_index=False)
    stored = dd.read_parquet(tmp_path)
    ours = GBDTRegressor(n_estimators=2).fit(stored[FEATURES], stored.price)
    theirs = GBDTRegressor(n_estimators=2).fit(PANDAS[FEATURES], PANDAS.price)
    assert_same(ours._model, theirs._model)


@pytest.mark.parametrize("convert", [np.asarray, da.from_array])
def test_a_regressor_takes_dask_arrays_and_either_kind_of_validation(parts, convert):
    X, y = PANDAS[["a", "b", "c"]].to_numpy(), PANDAS.price.to_numpy()
    lazy_X, lazy_y = da.from_array(X, (7_000, 2)), da.from_array(y, 7_000)
    ours, theirs = (GBDTRegressor(n_estimators=3, early_stopping_rounds=2) for _ in range(2))
    ours.fit(lazy_X, lazy_y, validation=(convert(X[:500]), convert(y[:500])))
    assert_same(ours._model, theirs.fit(X, y, validation=(X[:500], y[:500]))._model)
    np.testing.assert_equal(
        ours.predict_interval(lazy_X, 0.8).compute(), theirs.predict_interval(X, 0.8)
    )


def test_what_a_cluster_cannot_fit_is_refused(parts):
    X, plain = parts[FEATURES], GBDTRegressor(n_estimators=1)
    with pytest.raises(GBDTError, match="does not train with effort"):
        GBDTRegressor(effort="best").fit(X, parts.price)
    with pytest.raises(GBDTError, match="some are Dask collections and some not"):
        plain.fit(X, PANDAS.price)
    with pytest.raises(GBDTError, match="different numbers of partitions"):
        plain.fit(X, parts.price.repartition(npartitions=2))
