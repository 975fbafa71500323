"""The web page: static files that call the public API like any other client."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles

from app.requests.titles import TITLES

FOLDER = Path(__file__).parent / "static"
HEADERS = {
    # Trusted Types make the browser refuse any string that a script would have it parse as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-cache",  # after an upgrade, old scripts must not meet new ones
}


class _Files(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(HEADERS)
        return response


def mount(app: FastAPI) -> None:
    """Serve the page at `/`, and its files under `/ui`."""

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(FOLDER / "index.html", headers=HEADERS)

    @app.get("/ui/titles.json", include_in_schema=False)
    async def titles() -> Response:
        return JSONResponse(TITLES, headers=HEADERS)

    app.mount("/ui", _Files(directory=FOLDER))
