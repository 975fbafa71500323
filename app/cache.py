"""The cache of loaded models, so that a prediction costs neither a query nor a read."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from cachetools import LRUCache
from sqlalchemy.exc import SQLAlchemyError

from app.settings import MB, Settings
from app.store import Store
from app.store.files import damaged_file_error
from app.telemetry.metrics import Metrics
from app.threads import LOADING
from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting import ForecastModel
from gbdt_core.limits import excess_length
from gbdt_core.model import Model

_POLL_SECONDS = 0.25
_MAX_NAMES = 100_000


@dataclass(frozen=True)
class LoadedModel:
    """A model in memory, with its id and the size of its file."""

    id: str
    whole: AnyModel  # as it is stored
    model: Model  # its trees and its report, which are the whole of it unless it forecasts
    n_bytes: int
    row_cost: int  # about how many trees' time it takes to score one row
    has_long_labels: bool

    @classmethod
    def of(cls, id: str, whole: AnyModel, n_bytes: int) -> Self:
        """Build all that a first prediction would otherwise build on the event loop."""
        model = tree_model(whole)
        forest, columns = model.forest, model.schema.columns
        _ = (
            model.predictor,
            model.encoder,
            [c.matcher.positions(["\0", "0"]) for c in columns if c.levels],
        )
        excess = max(map(excess_length, model.schema.target.classes or ()), default=0)
        row_cost = max(forest.n_trees, len(forest.nodes) // 256) + len(columns) + excess // 10
        row_cost += sum(50 * len(each.sources) for each in forest.features.transforms if each.label)
        row_cost += sum(5_000 for each in forest.features.transforms if each.reads_text)
        return cls(id, whole, model, n_bytes, row_cost, excess > 0)

    def row_model(self) -> Model:
        """Return the model that scores a table's rows, or refuse a forecast model."""
        if isinstance(self.whole, ForecastModel):
            message = "This is a forecast model. Send the table to POST /models/{id}/forecast."
            raise GBDTError("wrong_task", message)
        return self.whole

    def forecast_model(self) -> ForecastModel:
        """Return the forecast model, or refuse a model that scores rows."""
        if not isinstance(self.whole, ForecastModel):
            task = self.whole.schema.target.task
            message = f"This is a {task} model, so it has no forecast. Use /predict."
            raise GBDTError("wrong_task", message)
        return self.whole


class ModelCache:
    """A least-recently-used cache of models, to be used from the event loop only.

    A ready model never changes, so it may stay until its room is needed. Only what a name stands
    for can change, and all names are forgotten whenever the store says that one did.
    """

    def __init__(self, store: Store, settings: Settings, metrics: Metrics) -> None:
        self._store = store
        self._max_models = settings.cache_models
        self._metrics = metrics
        self._ids: dict[str, str] = {}  # by id or alias
        max_bytes = settings.cache_mb * MB
        # A model that is larger than the cache counts as filling it, so that it is kept alone.
        self._models: LRUCache[str, LoadedModel] = LRUCache(
            max_bytes, getsizeof=lambda loaded: min(loaded.n_bytes, max_bytes)
        )
        self._loading: dict[str, asyncio.Task[LoadedModel]] = {}
        self.kernels_warm = asyncio.Event()

    async def get(self, reference: str) -> LoadedModel:
        """Return the ready model that an id or an alias stands for, loading it if need be."""
        loaded = self._models.get(self._ids.get(reference, ""))
        if loaded is None:
            return await self._fetch(reference)
        return loaded

    def forget_names(self) -> None:
        """Forget which model each id and alias stands for, after a delete or a move."""
        self._ids = {}

    async def watch_store(self) -> None:
        """Notice what other processes delete or move, until this task is cancelled."""
        known = None
        while True:
            # While the database is away, the loaded models go on answering.
            with suppress(SQLAlchemyError):
                # Not the routes' thread pool, where this could wait behind long requests.
                revision = await asyncio.to_thread(self._store.database.revision)
                if revision != known or len(self._ids) > _MAX_NAMES:
                    known = revision
                    self.forget_names()
            await asyncio.sleep(_POLL_SECONDS)

    async def _fetch(self, reference: str) -> LoadedModel:
        missing = None
        while True:
            ids = self._ids  # if names are forgotten meanwhile, what we learn goes with them
            record = await LOADING.run(self._store.records.get, reference)
            if record.id == missing:
                raise damaged_file_error(record.id, "is missing")
            try:
                loaded = await self._load_once(record.id, record.require_ready())
            except FileNotFoundError:
                missing = record.id  # perhaps just deleted, and the alias moved: look again
            else:
                ids[reference] = loaded.id
                return loaded

    async def _load_once(self, model_id: str, checksum: str) -> LoadedModel:
        if loaded := self._models.get(model_id):
            return loaded
        if model_id not in self._loading:
            self._loading[model_id] = asyncio.create_task(self._load(model_id, checksum))
        return await asyncio.shield(self._loading[model_id])

    async def _load(self, model_id: str, checksum: str) -> LoadedModel:
        try:
            await self.kernels_warm.wait()  # or the first prediction would compile on the loop
            loaded = await LOADING.run(self._read, model_id, checksum)
        finally:
            del self._loading[model_id]
        self._metrics.model_loads.inc()
        self._models[model_id] = loaded
        if len(self._models) > self._max_models:
            self._models.popitem()
        return loaded

    def _read(self, model_id: str, checksum: str) -> LoadedModel:
        model = self._store.files.read_model(model_id, checksum)
        return LoadedModel.of(
            model_id, model, self._store.files.model_path(model_id).stat().st_size
        )
