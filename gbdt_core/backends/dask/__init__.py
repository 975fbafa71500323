"""The backend for a Dask cluster, which gives the same model as one machine, bit for bit.

`backend` runs on the client, and is the place to start reading. It calls the workers through
`cluster`. A table is a list of `pieces`, perhaps of `parquet` files. One pass makes its `summary`,
and another is its `loading` into bins. Each worker thread then keeps a `shard` of the rows, whose
histograms the `grower` adds up. Only `scope` may be imported without the `dask` extra.
"""
