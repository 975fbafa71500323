"""What every request passes on its way to a route: an id, access control, limits and a log."""

import itertools
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access import AccessControl
from app.errors import Problem, handle_error
from app.routes.dependencies import MAY_ONLY_PREDICT, MODEL_ID_KEY
from app.settings import Settings
from app.stalls import StallTimer
from app.telemetry.logs import log_soon, request_id
from app.telemetry.metrics import Metrics

_REQUEST_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_CLIENT_LEFT = 499  # the status that nginx logs for a client that hung up
_UNLOGGED_PATHS = ("/health", "/ready", "/v2/health/live", "/v2/health/ready")


class RequestMiddleware:
    """Gives each request an id, checks its access and its size, and then counts and logs it.

    These steps share one ASGI middleware because each further layer slows every prediction.
    """

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._settings = settings
        self._metrics = metrics
        self._access = AccessControl(settings)
        self._stall_timer = StallTimer(settings.idle_seconds)
        prefix = secrets.token_hex(6).encode()
        self._ids = (b"%s-%x" % (prefix, number) for number in itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        headers = dict(scope["headers"])
        status = 0  # until the answer starts
        given_id = headers.get(b"x-request-id")
        own_id = given_id if given_id and _REQUEST_ID.fullmatch(given_id) else next(self._ids)
        request_id.set(own_id.decode())
        path = scope["path"]
        root = self._settings.root_path
        if root:
            if f"{path}/".startswith(f"{root}/"):  # a proxy may have taken the prefix off already
                path = path.removeprefix(root) or "/"
            scope["root_path"] = root
            scope["path"] = root + path

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                added = [(b"x-request-id", own_id), (b"x-content-type-options", b"nosniff")]
                if model_id := scope.get(MODEL_ID_KEY):
                    added.append((b"x-model-id", model_id.encode()))
                of_route = message.get("headers", ())
                if root:
                    of_route = _under(root, of_route)
                message["headers"] = [*of_route, *added]
            await send(message)

        try:
            rights = self._access.check(scope["method"], path, headers)
            scope[MAY_ONLY_PREDICT] = rights != "all"
            await self._app(scope, self._limited(receive, headers), send_with_headers)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            if status:
                raise  # too late for an answer: the server cuts the stream, so it cannot seem whole
            # The application's handlers see neither this layer's refusals nor unexpected errors.
            response = await handle_error(Request(scope), error)
            await response(scope, receive, send_with_headers)
        finally:
            self._record(scope, path, status, time.perf_counter() - started)

    def _record(self, scope: Scope, path: str, status: int, seconds: float) -> None:
        method = scope["method"]
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(method, route, status, seconds)
        if self._settings.access_log and path not in _UNLOGGED_PATHS:
            ms = int(seconds * 1e6) / 1e3
            model_id = scope.get(MODEL_ID_KEY)
            log_soon(
                "request", method=method, path=path[:200], status=status, ms=ms, model_id=model_id
            )

    def _limited(self, receive: Receive, headers: Mapping[bytes, bytes]) -> Receive:
        """Refuse a body that is too large, by its declared length or its bytes, or that stalls."""
        self._check_size(int(headers.get(b"content-length", 0)))
        n_bytes, is_complete = 0, False

        async def watched() -> Message:
            nonlocal n_bytes, is_complete
            if is_complete:  # the caller only waits to hear whether the client has left
                return await receive()
            try:
                message = await self._stall_timer.wait_for(receive)
            except TimeoutError:
                detail = (
                    f"No more of the body came for {self._settings.idle_seconds:g} seconds "
                    "(GBDT_IDLE_SECONDS). Send it again."
                )
                raise Problem(
                    408, "upload_stalled", detail, headers={"Connection": "close"}
                ) from None
            n_bytes += len(message.get("body", b""))
            is_complete = not message.get("more_body")
            self._check_size(n_bytes)
            return message

        return watched

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._settings.limits.max_body_bytes:
            what = f"The body has {n_bytes:,} bytes or more"
            raise self._settings.limits.refusal("max_body_bytes", what, "Send a smaller table")


def _under(root: str, headers: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    """Yield an answer's headers, with the proxy's prefix before a path in Location."""
    for name, value in headers:
        if name == b"location" and value.startswith(b"/"):
            yield name, root.encode() + value
        else:
            yield name, value
