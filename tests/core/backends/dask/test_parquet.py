import io
import os

import boto3
import polars as pl
import pytest
from botocore.config import Config
from moto.server import ThreadedMotoServer

from gbdt_core.backends.dask.parquet import parquet_pieces
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from tests.core.backends.dask.tables import (
    assert_same,
    frame,
    options_for,
    train_locally,
    train_on_cluster,
)

TABLE, OPTIONS = frame(20_000), options_for("kind", "w", n_estimators=2)


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "root" / "sales"
    (folder / "_temporary").mkdir(parents=True)
    TABLE[:7_000].write_parquet(folder / "a.parquet", row_group_size=1_000)
    TABLE[:0].write_parquet(folder / "b.parquet")
    TABLE[7_000:, ::-1].write_parquet(folder / "c.parquet")
    TABLE.write_parquet(folder / "_temporary" / "d.parquet")
    (folder / "notes.txt").write_text("no table")
    TABLE.write_parquet(tmp_path / "secret.parquet")
    return tmp_path / "root"


@pytest.mark.parametrize("source", ["sales", "sales/*.parquet", "{root}/sales/", "."])
def test_files_are_one_table_in_the_order_of_their_names(connected, root, source):
    pieces = parquet_pieces(connected, str(root), source.format(root=root))
    assert_same(
        train_on_cluster(connected, pieces, OPTIONS), train_locally(as_table(TABLE), OPTIONS)
    )


@pytest.mark.parametrize(
    "source",
    [
        "../secret.parquet",
        "sales/../../secret.parquet",
        "{root}/../secret.parquet",
        "{root.parent}/secret.parquet",
        "{root}-other/a.parquet",
        "file://{root.parent}/secret.parquet",
        "simplecache::sales",
        "link.parquet",
        "*.parquet",
        "up",
    ],
)
def test_a_path_outside_the_root_is_refused(connected, root, source):
    (root / "link.parquet").symlink_to(root.parent / "secret.parquet")
    (root / "up").symlink_to(root.parent)
    with pytest.raises(GBDTError) as refusal:
        parquet_pieces(connected, str(root), source.format(root=root))
    assert refusal.value.code == "source_outside_root"


def test_absent_damaged_and_uneven_files_are_named(connected, root):
    with pytest.raises(GBDTError, match='no Parquet file at "costs"'):
        parquet_pieces(connected, str(root), "costs")
    with pytest.raises(GBDTError, match=r'"sales/notes\.txt" cannot be read as Parquet'):
        parquet_pieces(connected, str(root), "sales/notes.txt")
    TABLE.cast({"a": pl.String}).write_parquet(root / "sales" / "e.parquet")
    with pytest.raises(GBDTError, match=r'"sales/e\.parquet" differ in the column "a"'):
        parquet_pieces(connected, str(root), "sales")


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table(connected, root):
    TABLE[:3].with_columns(w=pl.Series([1.0, -1.0, 1.0])).write_parquet(root / "sales/e.parquet")
    with pytest.raises(GBDTError, match='Column "w", row 20002'):
        train_on_cluster(connected, parquet_pieces(connected, str(root), "sales"), OPTIONS)


def test_files_that_change_before_a_recovery_fail_the_training(cluster, connected, root):
    def change_and_kill(_):
        changed = TABLE[:7_000].with_columns(pl.col("a").reverse())
        changed.write_parquet(root / "sales" / "a.parquet", row_group_size=1_000)
        cluster.kill_worker()

    pieces = parquet_pieces(connected, str(root), "sales")
    with pytest.raises(GBDTError, match="The table changed"):
        train_on_cluster(connected, pieces, OPTIONS, progress=change_and_kill)


@pytest.fixture
def bucket(cluster, connected):
    """A stand-in for S3 on loopback, and workers that know of no other."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    variables = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    cluster.client.run(lambda: os.environ.update(variables))
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    config = Config(proxies={}, defaults_mode="legacy")
    store = boto3.client("s3", "us-east-1", endpoint_url=url, config=config, **keys)
    store.create_bucket(Bucket="tables")
    yield store
    store.close()
    server.stop()


def test_an_s3_prefix_is_a_root_too(connected, bucket):
    for key, part in {"open/1": TABLE[:9_000], "open/2": TABLE[9_000:], "open2/3": TABLE}.items():
        part.write_parquet(file := io.BytesIO())
        bucket.put_object(Bucket="tables", Key=f"{key}.parquet", Body=file.getvalue())
    pieces = parquet_pieces(connected, "s3://tables/open", "s3://tables/open")
    assert_same(
        train_on_cluster(connected, pieces, OPTIONS), train_locally(as_table(TABLE), OPTIONS)
    )
    with pytest.raises(GBDTError, match="outside the root"):
        parquet_pieces(connected, "s3://tables/open", "s3://tables/open2")
