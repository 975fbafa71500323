"""Record what this process serves.

Predictions with `row_id` are stored before they are answered. Counts are gathered in memory, and
added to the store about once a second.
"""

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from app.cache import LoadedModel
from app.settings import Settings
from app.store import Store
from app.store.predictions import BATCH_ROWS, Scores
from app.store.served import day_of
from app.telemetry.logs import log_exception
from app.threads import STORING
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Encoded, Table
from gbdt_core.data.table.cells import distinct_texts
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model, Prediction
from gbdt_core.model.table_drift import drift_of

_FLUSH_SECONDS = 1.0
_FEW_CELLS = 512  # a request with more is counted at once, in its own thread
_MOST_WAITING = 100_000  # requests that are yet to be counted; while a flush hangs, the oldest go
_MAX_ID_LENGTH = 200

Chunk = tuple[Encoded, Floats]  # encoded rows, and their raw scores [row, output]


class Tally:
    """What one request has scored so far. None of it is recorded unless the request is answered."""

    def __init__(self, loaded: LoadedModel, is_on: bool) -> None:
        self.loaded = loaded
        self._is_on = is_on
        self.uncounted: Chunk | None = None  # a few rows are quicker to count with other requests'
        self.counts: Ints | None = None
        self.scores: list[Scores] = []

    def count(self, rows: Encoded, raw: Floats) -> None:
        """Count encoded rows and their raw scores [row, output], of which there may be none."""
        if not self._is_on or self.loaded.model.profile is None:
            return
        if self.uncounted is None and rows.values.size + raw.size <= _FEW_CELLS:
            self.uncounted = rows, raw
        else:
            counts = _histograms(self.loaded.model, [(rows, raw)])
            self.counts = counts if self.counts is None else self.counts + counts

    def keep(
        self, table: Table, id_column: str, result: Prediction, coverage: float | None
    ) -> None:
        """Note the raw scores of a table's rows by their ids, and any intervals of a `coverage`."""
        if not self._is_on:
            raise GBDTError(
                "monitoring_off", "row_id needs monitoring, which GBDT_MONITORING turns off."
            )
        ids = read_row_ids(table, id_column)
        raw = result.raw
        if len(ids) != len(raw):
            raise GBDTError("invalid_option", "row_id needs named columns. Send records or a file.")
        intervals = None
        if result.intervals is not None:
            intervals = np.column_stack([np.full(len(ids), coverage), result.intervals])
        for start in range(0, len(ids), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            of_batch = None if intervals is None else intervals[batch]
            self.scores.append(Scores(self.loaded.id, pl.Series(ids[batch]), raw[batch], of_batch))


class Recorder:
    """Records the tallies of answered requests. A failure to store counts never reaches one."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self.is_on = settings.monitoring
        self._uncounted: deque[tuple[LoadedModel, Chunk]] = deque(maxlen=_MOST_WAITING)
        self._counts: dict[tuple[str, str], tuple[Model, Ints]] = {}  # by model and day
        self._counting = threading.Lock()
        self._flushing = threading.Lock()
        self._pending: list[Scores] = []
        self._next_commit: asyncio.Task[None] | None = None
        self._committing = asyncio.Lock()

    def tally(self, loaded: LoadedModel) -> Tally:
        """Return an empty tally for a request to this model."""
        return Tally(loaded, self.is_on)

    async def record(self, tally: Tally) -> None:
        """Record a request whose answer is ready. If this raises, the answer must not be sent."""
        for scores in tally.scores:
            await self._keep(scores)
        if tally.uncounted is not None:
            self._uncounted.append((tally.loaded, tally.uncounted))
        if tally.counts is not None:
            self._add(tally.loaded, tally.counts)

    async def run(self) -> None:
        """Flush at intervals, until this task is cancelled."""
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            if self._uncounted or self._counts:
                await asyncio.to_thread(self.flush)

    def flush(self) -> None:
        """Store the counts. What cannot be stored waits for the next call."""
        with self._flushing:
            try:
                self._count_requests()
                self._store_counts()
            except Exception as error:
                log_exception("What was served could not be recorded.", error)

    async def _keep(self, scores: Scores) -> None:
        """Wait until scores are stored. All that arrive during one commit share the next."""
        self._pending.append(scores)
        if self._next_commit is None:
            self._next_commit = asyncio.create_task(self._commit())
        await asyncio.shield(self._next_commit)

    async def _commit(self) -> None:
        async with self._committing:
            batches = self._pending
            self._pending = []
            self._next_commit = None
            await STORING.run(self._store.predictions.keep, batches)

    def _count_requests(self) -> None:
        chunks: dict[str, list[Chunk]] = defaultdict(list)
        models = {}
        for _ in range(len(self._uncounted)):
            loaded, chunk = self._uncounted.popleft()
            models[loaded.id] = loaded
            chunks[loaded.id].append(chunk)
        for loaded in models.values():
            self._add(loaded, _histograms(loaded.model, chunks[loaded.id]))

    def _add(self, loaded: LoadedModel, counts: Ints) -> None:
        key = loaded.id, day_of(time.time())
        with self._counting:
            if key in self._counts:
                counts = counts + self._counts[key][1]
            self._counts[key] = loaded.model, counts

    def _store_counts(self) -> None:
        for key, (model, counts) in list(self._counts.items()):
            self._store.served.add_counts(*key, counts, partial(_summary, model))
            with self._counting:  # more may have been added meanwhile
                rest = self._counts.pop(key)[1] - counts
                if rest.any():
                    self._counts[key] = model, rest


def _histograms(model: Model, chunks: Sequence[Chunk]) -> Ints:
    """Return the histograms [histogram, bin] of some chunks' rows and predictions."""
    encoded, scores = zip(*chunks, strict=True)
    values = encoded[0].values
    if len(encoded) > 1:
        values = np.concatenate([rows.values for rows in encoded])
    flagged = [flag for rows in encoded for flag in rows.flagged]
    predictions = model.objective.response(np.concatenate(scores))
    assert model.profile is not None
    return model.profile.count(model.schema.columns, values, flagged, predictions)


def _summary(model: Model, counts: Ints) -> dict[str, Any]:
    drift = drift_of(model, counts)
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
