"""Backends: where the rows of a training live. `base.py` says what the pipeline asks of one."""
