"""The service inside the test's own process, where it starts in a moment."""

import multiprocessing
import os
import socket
import threading
from contextlib import ExitStack, suppress

import httpx
import uvicorn

from app.jobs.trainer import serve_jobs
from app.main import create_app
from app.settings import Settings
from tests.servers import FIRST_START_SECONDS, wait_until


class InProcessServer:
    """Keywords are settings. `portal` is the thread whose event loop runs the application.

    `client` calls the application directly, and gets each answer whole. Browsers, other clients
    and tests of streams reach the same application over loopback, by `url` or `connect`.
    """

    def __init__(self, portal, folder, **settings):
        self._portal = portal
        self._settings = Settings(**{"data_dir": folder / "data", "access_log": False} | settings)
        self._cleanup = ExitStack()
        self.data_dir = self._settings.data_dir
        self.client = self.url = self.port = None

    def __enter__(self):
        app = create_app(self._settings, start_trainer=TrainerThread)
        with ExitStack() as cleanup:
            lifespan = app.router.lifespan_context(app)
            cleanup.enter_context(self._portal.wrap_async_context_manager(lifespan))
            self._listen(app, cleanup)
            transport = DirectTransport(self._portal, app)
            self.client = cleanup.enter_context(self.connect(transport=transport))
            wait_until(lambda: self.client.get("/ready").is_success, FIRST_START_SECONDS)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def connect(self, **options):
        """A new client. Busy threads need one each: httpx's pool can close a socket in use."""
        options |= {"timeout": FIRST_START_SECONDS, "trust_env": False, "verify": False}
        return httpx.Client(base_url=self.url, **options)

    def _listen(self, app, cleanup):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=1,
        )
        http_server = uvicorn.Server(config)
        serving = self._portal.start_task_soon(http_server.serve, [listener])
        cleanup.callback(serving.result)
        cleanup.callback(setattr, http_server, "should_exit", True)


class DirectTransport(httpx.BaseTransport):
    """Lets a blocking client call an ASGI application."""

    def __init__(self, portal, app):
        self._portal = portal
        self._transport = httpx.ASGITransport(app)

    def handle_request(self, request):
        request.read()
        return self._portal.call(self._answer, request)

    async def _answer(self, request):
        response = await self._transport.handle_async_request(request)
        body = b"".join([piece async for piece in response.aiter_raw()])
        stream = httpx.ByteStream(body)
        return httpx.Response(response.status_code, headers=response.headers, stream=stream)


class TrainerThread:
    """Runs the loop of a trainer process in a thread. It has no memory of its own to limit."""

    pid = os.getpid()

    def __init__(self, settings):
        self._pipe, far_end = multiprocessing.Pipe()
        self._thread = threading.Thread(target=self._serve, args=(far_end, settings), daemon=True)
        self._thread.start()

    @staticmethod
    def _serve(pipe, settings):
        with pipe, suppress(EOFError, ConnectionError):
            serve_jobs(pipe, settings)

    def is_alive(self):
        return self._thread.is_alive()

    def wait_until_warm(self, seconds):
        return True  # each kernel is loaded when a training first calls it

    def send(self, lease):
        self._pipe.send(lease)

    def receive(self, seconds):
        return self._pipe.recv() if self._pipe.poll(seconds) else []

    def memory_bytes(self):
        return 0

    def grown_bytes(self):
        return 0

    def kill(self):
        """A thread cannot be killed, but a training fails when it next reports to a closed pipe."""
        self._pipe.close()
        self._thread.join()
