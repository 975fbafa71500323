"""Gather what this process serves, and add it to the store about once a second."""

import asyncio
import threading
import time
from collections import defaultdict, deque
from functools import partial
from typing import Any

import numpy as np

from app.monitoring.logs import log_exception
from app.scoring.cache import LoadedModel
from app.settings import Settings
from app.store import Store
from app.store.served import day_of
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Encoded, Table
from gbdt_core.data.cells import distinct_texts
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model
from gbdt_core.model.drift import compare

_FLUSH_SECONDS = 1.0
_FEW_CELLS = 512  # a request with more is counted at once, in its own thread
_MOST_WAITING = 100_000  # of requests, and of predictions; while the store is away, the oldest go
_MAX_ID_LENGTH = 200


class Recorder:
    """Records served rows as histograms. A failure to store them never reaches a request."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._served, self.is_on = store.served, settings.monitoring
        self._requests: deque[tuple[LoadedModel, Encoded, Floats]] = deque(maxlen=_MOST_WAITING)
        self._counts: dict[tuple[str, str], tuple[Model, Ints]] = {}  # by model and day
        self._kept: deque[tuple[str, str, list[float]]] = deque(maxlen=_MOST_WAITING)
        self._counting, self._flushing = threading.Lock(), threading.Lock()

    def count(self, loaded: LoadedModel, rows: Encoded, raw: Floats) -> None:
        """Count encoded rows and their raw scores [row, output], of which there may be none."""
        if self.is_on and loaded.model.profile is not None:
            if rows.values.size + raw.size <= _FEW_CELLS:
                self._requests.append((loaded, rows, raw))
            else:
                self._add(loaded, [(rows, raw)])

    def keep(self, loaded: LoadedModel, table: Table, id_column: str, raw: Floats) -> None:
        """Keep the raw scores of a table's rows by their ids.

        Many are stored before this returns.
        """
        if not self.is_on:
            raise GBDTError(
                "monitoring_off", "row_id needs monitoring, which GBDT_MONITORING turns off."
            )
        ids = read_row_ids(table, id_column)
        if len(ids) != len(raw):
            raise GBDTError("invalid_option", "row_id needs named columns. Send records or a file.")
        if len(ids) <= 1_000:
            self._kept.extend((loaded.id, *pair) for pair in zip(ids, raw.tolist(), strict=True))
            return
        self.flush()
        try:
            self._served.keep(loaded.id, time.time(), dict(zip(ids, raw.tolist(), strict=True)))
        except Exception as error:
            log_exception("Predictions could not be kept.", error)

    async def run(self) -> None:
        """Flush at intervals, until this task is cancelled."""
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            if self._requests or self._counts or self._kept:
                await asyncio.to_thread(self.flush)

    def flush(self) -> None:
        """Store all that has been recorded. What cannot be stored waits for the next call."""
        with self._flushing:
            try:
                self._count_requests()
                self._store_counts()
                self._store_predictions()
            except Exception as error:
                log_exception("What was served could not be recorded.", error)

    def _count_requests(self) -> None:
        by_model: dict[str, list[tuple[Encoded, Floats]]] = defaultdict(list)
        models = {}
        for _ in range(len(self._requests)):
            loaded, rows, raw = self._requests.popleft()
            models[loaded.id] = loaded
            by_model[loaded.id].append((rows, raw))
        for model_id, requests in by_model.items():
            self._add(models[model_id], requests)

    def _add(self, loaded: LoadedModel, requests: list[tuple[Encoded, Floats]]) -> None:
        model, (encoded, scores) = loaded.model, zip(*requests, strict=True)
        values = (
            np.concatenate([rows.values for rows in encoded]) if encoded[1:] else encoded[0].values
        )
        flagged = [flag for rows in encoded for flag in rows.flagged]
        assert model.profile is not None
        counts = model.profile.count(
            model.schema.columns, values, flagged, model.objective.response(np.concatenate(scores))
        )
        key = loaded.id, day_of(time.time())
        with self._counting:
            self._counts[key] = model, counts + self._counts.get(key, (model, 0))[1]

    def _store_counts(self) -> None:
        for key, (model, counts) in list(self._counts.items()):
            self._served.add_counts(*key, counts, partial(_summary, model))
            with self._counting:  # more may have been added meanwhile
                rest = self._counts.pop(key)[1] - counts
                if rest.any():
                    self._counts[key] = model, rest

    def _store_predictions(self) -> None:
        waiting = [self._kept.popleft() for _ in range(len(self._kept))]
        by_model: dict[str, dict[str, list[float]]] = defaultdict(dict)
        for model_id, row_id, raw in waiting:
            by_model[model_id][row_id] = raw
        try:
            for model_id, raw_by_id in by_model.items():
                self._served.keep(model_id, time.time(), raw_by_id)
        except Exception:
            self._kept.extendleft(reversed(waiting))
            raise


def _summary(model: Model, counts: Ints) -> dict[str, Any]:
    drift = compare(model, counts)
    return {
        "n_rows": drift.n_rows,
        "n_drifted": len(drift.drifted),
        "prediction_psi": drift.prediction.psi,
    }


def read_row_ids(table: Table, name: str) -> list[str]:
    """Return the ids in a table's column as text, so that 7, 7.0 and "7" are one id."""
    column = table.raw_column(table.require([name], "named by row_id")[0])
    column.check_scalars()
    texts, codes = distinct_texts(column.cells)
    is_bad = np.array(
        [not 0 < len(text) <= _MAX_ID_LENGTH or not text.isprintable() for text in texts]
    )[codes]
    if is_bad.any():
        problem = (
            f"{{}} is no row id. Give each row one of 1 to {_MAX_ID_LENGTH} printable characters."
        )
        raise column.error("invalid_row_id", int(is_bad.argmax()), problem)
    return [texts[code] for code in codes.tolist()]
