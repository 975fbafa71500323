"""The application factory."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from app import ui
from app.errors import Problem, invalid_options
from app.gate import Gate
from app.responses import PROBLEM_JSON, problem_response
from app.routes import ROUTERS
from app.service import Service
from app.settings import Settings

_ANY_ERROR: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "An error.",
        "content": {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}},
    }
}


def create_app(settings: Settings | None = None, shared_folder: Path | None = None) -> FastAPI:
    """`shared_folder` is where the serving processes of one replica agree which of them train."""
    service = Service(settings or Settings(), shared_folder)
    app = FastAPIOffline(
        title="GBDT service",
        summary="Post a table, get a model. Post rows, get predictions.",
        version=version("gbdt-service"),
        redoc_url=None,
        lifespan=lambda _: service.running(),
        responses=_ANY_ERROR,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_parameters},
        # It would miss predictions, slow every request, and export messages that quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    app.add_middleware(Gate, service=service)
    for router in ROUTERS:
        app.include_router(router)
    ui.mount(app)
    _describe_keys(app)
    return app


async def _no_route(request: Request, error: HTTPException) -> Response:
    codes = {404: "not_found", 405: "method_not_allowed"}
    code = codes.get(error.status_code, "bad_request")
    detail = (
        f"{request.method} {request.scope['path'][:200]}: {error.detail}. /docs lists the routes."
    )
    return problem_response(Problem(error.status_code, code, detail, headers=error.headers))


async def _bad_parameters(_: Request, error: RequestValidationError) -> Response:
    return problem_response(invalid_options(error.errors(), "/docs lists this route's options."))


def _describe_keys(app: FastAPI) -> None:
    """The gate checks keys outside the routes, so FastAPI cannot know of them."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
