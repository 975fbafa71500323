"""Run the service under uvicorn: in this process, or in several that share one port."""

import ipaddress
import math
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn
from alembic.util import CommandError
from fastapi import FastAPI
from sqlalchemy.exc import SQLAlchemyError
from uvicorn.supervisors import Multiprocess

from app.jobs.trainer import end_with_parent
from app.main import create_app
from app.settings import Settings
from app.store import Store
from app.telemetry.logs import LIBRARY_LOGGING, log
from app.telemetry.metrics import SHARED_FOLDER_VARIABLE


def serve(settings: Settings) -> None:
    """Run the service, and return when it has been told to stop and has drained."""
    os.umask(0o077)  # tables, models and the database are for this user alone
    _check_store(settings)
    with _listen(settings) as listener:
        announce(settings, listener.getsockname()[1])
        if settings.workers == 1:
            with suppress(KeyboardInterrupt):
                uvicorn.Server(_configure(settings, None)).run([listener])
            return
        with tempfile.TemporaryDirectory(prefix="gbdt-") as shared_folder:
            os.environ[SHARED_FOLDER_VARIABLE] = shared_folder
            Multiprocess(_configure(settings, Path(shared_folder)), [listener]).run()


def _check_store(settings: Settings) -> None:
    try:
        store = Store(settings)
        store.files.make_private()
        store.database.migrate()
        store.database.close()
    except ModuleNotFoundError:
        sys.exit('gbdt: PostgreSQL needs an extra. Install it with: pip install ".[postgres]"')
    except OSError as error:
        sys.exit(f"gbdt: cannot use the data folder: {error}. Choose another with --data-dir.")
    except CommandError:
        sys.exit("gbdt: the database was last used by a newer release. Run that one.")
    except SQLAlchemyError as error:
        sys.exit(f"gbdt: cannot open the database: {getattr(error, 'orig', error)}")


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        sys.exit(f"gbdt: cannot listen: {error.strerror}. Choose another --host or --port.")


def announce(settings: Settings, port: int) -> None:
    """Log the service's address, with a warning if anyone may use it."""
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{port}"
    log(f"Listening on {url}, with the API's reference at {url}/docs", port=port)
    if not (_is_loopback(settings.host) or settings.api_keys or settings.predict_keys):
        log(
            f"NO KEYS ARE SET, and {settings.host} is not loopback: ANYONE who reaches this port "
            "can read, train and delete models. Set GBDT_API_KEYS.",
            "warning",
        )


def _is_loopback(host: str) -> bool:
    """Return whether an address to listen on can be reached from this machine only."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _configure(settings: Settings, shared_folder: Path | None) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_create_worker_app, settings, shared_folder),
        factory=True,
        workers=settings.workers,
        ws="none",
        lifespan="on",
        log_config=LIBRARY_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than load balancers keep an idle connection
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds) + 2,
        timeout_worker_healthcheck=60,
    )


def _create_worker_app(settings: Settings, shared_folder: Path | None) -> FastAPI:
    end_with_parent(signal.SIGTERM)
    return create_app(settings, shared_folder)
