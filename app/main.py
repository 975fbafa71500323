"""The FastAPI application, and what happens when it starts and stops."""

import asyncio
import gc
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from types import FrameType

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from app import ui
from app.errors import handle_error
from app.jobs.trainer import StartTrainer, TrainerProcess
from app.jobs.trainings import Trainings
from app.kernels import warm_serving
from app.middleware import RequestMiddleware
from app.routes import ROUTERS, inference, operations
from app.routes.dependencies import Service
from app.routes.openapi import ANY_ERROR, describe_keys
from app.routes.predict import first_router
from app.routes.query import refuse_unknown_parameters
from app.settings import Settings
from app.store import Store
from app.telemetry.logs import log, log_exception
from gbdt_core.errors import GBDTError


def create_app(
    settings: Settings,
    shared_folder: Path | None = None,
    start_trainer: StartTrainer = TrainerProcess,
) -> FastAPI:
    """Return the application of one serving process.

    `shared_folder` is where the serving processes of one replica agree which of them train.
    `start_trainer` starts what runs the trainings, which by default is a process of its own.
    """
    app = create_api()
    app.state.service = service = Service(settings, shared_folder, start_trainer)
    app.add_middleware(RequestMiddleware, settings=settings, metrics=service.metrics)
    return app


def create_api() -> FastAPI:
    """Return the application without its service, which is enough for the OpenAPI document."""
    app = FastAPIOffline(
        title="GBDT service",
        summary="Post a table, get a model. Post rows, get predictions.",
        version=version("gbdt-service"),
        redoc_url=None,
        lifespan=_lifespan,
        routes=[
            *first_router.routes,
            *inference.first_router.routes,
        ],  # given directly, since an included router is matched twice
        responses=ANY_ERROR,
        openapi_tags=[{"name": "Models"}],  # the reference opens with these
        generate_unique_id_function=lambda route: route.name,
        # It would slow every request, and export messages that quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},
    )
    for kind in (GBDTError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle_error)
    for router in ROUTERS:
        # Probes and gateways add query parameters of their own, which are no mistake.
        is_lenient = router in (operations.router, inference.router)
        checks = [] if is_lenient else [Depends(refuse_unknown_parameters)]
        app.include_router(router, dependencies=checks)
    ui.mount(app)
    describe_keys(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    service.store.database.migrate()
    _drain_on(signal.SIGTERM, service.trainings, service.settings.drain_seconds)
    _drain_on(signal.SIGINT, service.trainings, 0)
    service.trainings.start()
    tasks = [
        asyncio.create_task(_warm_up(service)),
        asyncio.create_task(_clean_up(service.store, service.settings.lease_seconds)),
        asyncio.create_task(service.cache.watch_store()),
        asyncio.create_task(service.recorder.run()),
    ]
    try:
        yield
    finally:
        await asyncio.to_thread(service.trainings.stop)
        for task in tasks:
            task.cancel()
        await asyncio.to_thread(service.recorder.flush)
        service.store.database.close()


def _drain_on(number: signal.Signals, trainings: Trainings, seconds: float) -> None:
    """Start to drain the trainings as soon as a signal arrives.

    Uvicorn ends the lifespan only after the last request, and some requests wait for a training.
    """
    server_handler = signal.getsignal(number)
    if not callable(server_handler) or threading.current_thread() is not threading.main_thread():
        return

    def handle(received: int, frame: FrameType | None) -> None:
        trainings.drain(seconds)
        server_handler(received, frame)

    signal.signal(number, handle)


async def _warm_up(service: Service) -> None:
    """Load the kernels of prediction, and mark the service as ready.

    The trainers need not be waited for: a training stays in the queue until one of them takes it.
    """
    try:
        await asyncio.to_thread(warm_serving)
        gc.freeze()  # the libraries' objects stay, so the collector need not walk them again
    except Exception as error:
        log_exception("The kernels could not be compiled.", error)
        return
    finally:
        service.cache.kernels_warm.set()
    service.is_warm = True
    log("Ready.", threads=service.threads)


async def _clean_up(store: Store, seconds: float) -> None:
    """Clean the store up at this interval, until this task is cancelled."""
    while True:
        with suppress(OSError, SQLAlchemyError):  # the next turn tries again
            await asyncio.to_thread(store.clean_up, seconds)
        await asyncio.sleep(seconds)
