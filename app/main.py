"""The application factory."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Lifespan

from app import ui
from app.errors import Problem, invalid_options
from app.gate import Gate
from app.responses import PROBLEM_JSON
from app.routes import ROUTERS
from app.service import Service
from app.settings import Settings

_ANY_ERROR: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "An error.",
        "content": {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}},
    }
}


def create_app(settings: Settings, shared_folder: Path | None = None) -> ASGIApp:
    """`shared_folder` is where the serving processes of one replica agree which of them train."""
    service = Service(settings, shared_folder)
    api = create_api(lambda _: service.running())
    api.state.service = service
    return Gate(api, service)


def create_api(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """The routes and their description."""
    app = FastAPIOffline(
        title="GBDT service",
        summary="Post a table, get a model. Post rows, get predictions.",
        version=version("gbdt-service"),
        redoc_url=None,
        lifespan=lifespan,
        responses=_ANY_ERROR,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            Exception: _to_gate,
            HTTPException: _to_gate,
            RequestValidationError: _to_gate,
        },
        # It would miss predictions, slow every request, and export messages that quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},
    )
    for router in ROUTERS:
        app.include_router(router)
    ui.mount(app)
    _describe_keys(app)
    return app


async def _to_gate(request: Request, error: Exception) -> Response:
    """In place of FastAPI's own answers, which are not problem documents."""
    if isinstance(error, RequestValidationError):
        raise invalid_options(error.errors(), "/docs lists this route's options.")
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "bad_request")
        asked = f"{request.method} {request.scope['path'][:200]}"
        detail = f"{asked}: {error.detail}. /docs lists the routes."
        raise Problem(error.status_code, code, detail, headers=error.headers)
    raise error


def _describe_keys(app: FastAPI) -> None:
    """The gate checks keys outside the routes, so FastAPI cannot know of them."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
