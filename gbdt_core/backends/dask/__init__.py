"""Plain boosting on a Dask cluster, to the same bits as on one machine.

Only `cluster`, `frames`, `parquet` and what imports them need the `dask` extra.
"""
