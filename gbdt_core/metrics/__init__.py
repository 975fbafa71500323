"""Metrics: how good a model's predictions are. Training, evaluation and forecasts all use these.

`base.py` says what a metric is, and `registry.py` lists them all. The `evaluators.py` turn a
model's raw scores into the metrics of its task.
"""
