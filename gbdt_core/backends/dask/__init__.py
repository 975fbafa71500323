"""The backend for a Dask cluster, which gives the same model as one machine, bit for bit.

`backend.py` is the entry. Only `scope.py` may be imported without the `dask` extra.
"""
