"""What every request passes: an id, access, the size limit, and at the end a count and a log line.

It stands outside FastAPI, and is the one place where an exception becomes an answer.
"""

import itertools
import re
import secrets
import time
from collections.abc import Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access import Access
from app.errors import as_problem
from app.logs import log_fault, request_id
from app.responses import problem_response
from app.routes.common import MODEL_ID_KEY
from app.routes.predict import PREDICT_PATH, predict
from app.service import Service

_REQUEST_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_PREDICT = re.compile(PREDICT_PATH.format(model_id="([^/]+)"))
_CLIENT_LEFT = 499


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._access = Access(service.settings)
        self._limits = service.limits
        prefix = secrets.token_hex(6).encode()
        self._ids = (b"%s-%x" % (prefix, number) for number in itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        given_id = headers.get(b"x-request-id")
        own_id = given_id if given_id and _REQUEST_ID.fullmatch(given_id) else next(self._ids)
        request_id.set(logged_id := own_id.decode())
        predicting = _PREDICT.fullmatch(path) if method == "POST" else None

        async def send_marked(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                marks = [(b"x-request-id", own_id), (b"x-content-type-options", b"nosniff")]
                if model_id := scope.get(MODEL_ID_KEY):
                    marks.append((b"x-model-id", model_id.encode()))
                message["headers"] = [*message.get("headers", ()), *marks]
            await send(message)

        try:
            self._access.check(method, path, headers)
            receive = self._limited(receive, headers)
            if predicting:
                # FastAPI's layers and routing take longer than a whole one-row prediction.
                response = await predict(predicting[1], Request(scope, receive), self._service)
                await response(scope, receive, send_marked)
            else:
                await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            if status:
                raise  # too late for an answer: the server cuts the stream, so it cannot seem whole
            problem = as_problem(error)
            if problem.status >= 500 and problem is not error:
                log_fault("A request failed.", error)
            await problem_response(problem)(scope, receive, send_marked)
        finally:
            route = PREDICT_PATH if predicting else getattr(scope.get("route"), "path", "other")
            seconds, model_id = time.perf_counter() - started, scope.get(MODEL_ID_KEY)
            entry = time.time(), logged_id, method, path, route, status, seconds, model_id
            self._service.journal.add(entry)
        return None

    def _limited(self, receive: Receive, headers: Mapping[bytes, bytes]) -> Receive:
        self._check_size(int(headers.get(b"content-length", 0)))
        if b"transfer-encoding" not in headers:
            return receive
        n_bytes = 0

        async def counted() -> Message:
            nonlocal n_bytes
            message = await receive()
            n_bytes += len(message.get("body", b""))
            self._check_size(n_bytes)
            return message

        return counted

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._limits.max_body_bytes:
            what = f"The body has {n_bytes:,} bytes or more"
            raise self._limits.refusal("max_body_bytes", what, "Send a smaller table")
