"""What routes are given: the parts of the service, a loaded model, and common parameters."""

import asyncio
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import Depends, Header, Path, Request

from app.cache import LoadedModel, ModelCache
from app.errors import RETRY_SOON, Problem, store_unavailable
from app.jobs.trainer import StartTrainer
from app.jobs.trainings import Trainings
from app.monitoring.recorder import Recorder
from app.scoring.predict import Scorer
from app.settings import Settings
from app.store import Store
from app.store.records import Record
from app.telemetry.metrics import Metrics
from gbdt_core.compute.threads import available_threads

ModelId = Annotated[str, Path(description="A model's id, or an alias.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A request that is sent again with the same key gets the same model.",
    ),
]

# The key of a request's scope that names the model that answers, for a header and the log.
MODEL_ID_KEY = "gbdt.model_id"
# The key of a request's scope that says whether its caller may not see the training data.
MAY_ONLY_PREDICT = "gbdt.may_only_predict"
_PROBE_SECONDS = 3


class Service:
    """The parts of one serving process. `app.main` starts and stops them."""

    def __init__(
        self, settings: Settings, shared_folder: FilePath | None, start_trainer: StartTrainer
    ) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.threads = settings.threads or available_threads()
        self.store = Store(settings)
        self.metrics = Metrics()
        self.cache = ModelCache(self.store, settings, self.metrics)
        self.recorder = Recorder(self.store, settings)
        self.scorer = Scorer(self.limits, self.threads, self.recorder)
        self.trainings = Trainings(self.store, settings, self.metrics, shared_folder, start_trainer)
        self.is_warm = False  # until the kernels of prediction are loaded
        self._probe: asyncio.Future[int] | None = None

    async def check_ready(self) -> None:
        """Raise a problem with status 503 unless the kernels are loaded and the store answers."""
        if self.trainings.is_draining:
            raise Problem(503, "shutting_down", "The service is stopping.", headers=RETRY_SOON)
        if not self.is_warm:
            detail = "The service is loading its kernels, or compiling them on its first start."
            raise Problem(503, "warming_up", detail, headers=RETRY_SOON)
        await self._check_store()

    async def _check_store(self) -> None:
        """Raise unless the database answers soon. A silent one holds one thread at most."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.ensure_future(asyncio.to_thread(self.store.database.revision))
        probe = self._probe
        await asyncio.wait([probe], timeout=_PROBE_SECONDS)
        if not probe.done():
            raise store_unavailable()
        probe.result()


async def get_service(request: Request) -> Service:
    """Return the service of the application that received the request."""
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(get_service)]


async def get_loaded_model(
    model_id: ModelId, request: Request, service: CurrentService
) -> LoadedModel:
    """Return the ready model that the path names, and note its id for the answer and the log."""
    loaded = await service.cache.get(model_id)
    request.scope[MODEL_ID_KEY] = loaded.id
    return loaded


def require_full_key(request: Request, option: str) -> None:
    """Refuse an option that shows training data to a caller who may only predict."""
    if request.scope[MAY_ONLY_PREDICT]:
        detail = (
            f"{option} shows the model's training data, and this key may only predict. "
            "Leave it out, or use one of GBDT_API_KEYS."
        )
        raise Problem(403, "forbidden", detail)


def _get_record(model_id: ModelId, service: CurrentService) -> Record:
    return service.store.records.get(model_id)


CurrentModel = Annotated[LoadedModel, Depends(get_loaded_model)]
CurrentRecord = Annotated[Record, Depends(_get_record)]
