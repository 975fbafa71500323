"""Prometheus metrics. Labels come from fixed sets, but for the ids of a few busy models."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# With several serving processes each counts in a file of this folder, and a scrape adds them up.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
MAX_DRIFT_MODELS = 20
_DRIFT_GAUGES = {
    "n_rows": ("gbdt_served_rows", "Rows that a model has served today."),
    "n_drifted": ("gbdt_drifted_columns", "Columns that have drifted in today's rows."),
    "prediction_psi": ("gbdt_prediction_psi", "Stability index of today's predictions."),
}
_REQUEST_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 10, 60)
_TRAINING_BUCKETS = (0.1, 1, 10, 60, 300, 1800, 7200)


class Metrics:
    """The counters and histograms of one serving process."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "gbdt_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._request_seconds = Histogram(
            "gbdt_request_seconds",
            "Time to answer a request.",
            ["method", "route"],
            buckets=_REQUEST_BUCKETS,
            registry=registry,
        )
        self.training_seconds = Histogram(
            "gbdt_training_seconds",
            "Time of one attempt at a training.",
            ["outcome"],
            buckets=_TRAINING_BUCKETS,
            registry=registry,
        )
        self.model_loads = Counter(
            "gbdt_model_loads", "Models read from disk into the cache.", registry=registry
        )
        self._series = cache(self._find_series)  # `labels` is slow beside a one-row prediction

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        """Count an answered request. `route` is its path template, or "other"."""
        requests, durations = self._series(method if method in _METHODS else "other", route, status)
        requests.inc()
        durations.observe(seconds)

    def render(
        self, models_by_status: Mapping[str, int], drift: Mapping[str, Mapping[str, Any]]
    ) -> bytes:
        """Return all metrics in Prometheus's text format, summed over the serving processes."""
        registry = CollectorRegistry()
        if SHARED_FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            registry.register(self._registry)
        registry.register(_StoredFigures(models_by_status, drift))
        return generate_latest(registry)

    def _find_series(self, method: str, route: str, status: int) -> tuple[Counter, Histogram]:
        requests = self._requests.labels(method, route, status)
        return requests, self._request_seconds.labels(method, route)


@dataclass(eq=False)
class _StoredFigures(Collector):
    """Reports the number of stored models of each status, and today's drift by model."""

    counts: Mapping[str, int]
    drift: Mapping[str, Mapping[str, Any]]

    def collect(self) -> Iterable[Metric]:
        family = GaugeMetricFamily("gbdt_models", "Models in the store.", labels=["status"])
        for status, count in self.counts.items():
            family.add_metric([status], count)
        yield family
        for key, (name, about) in _DRIFT_GAUGES.items():
            family = GaugeMetricFamily(name, about, labels=["model_id"])
            for model_id, summary in self.drift.items():
                family.add_metric([model_id], summary[key] or 0)
            yield family
