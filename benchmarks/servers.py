"""Start servers for the benchmarks: ours and the peers', each on a free loopback port."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx


@dataclass(frozen=True)
class Running:
    url: str
    pid: int
    client: httpx.Client


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def launch(
    command: Sequence[str], port: int, ready_path: str, environment: Mapping[str, str], log: Path
) -> Iterator[Running]:
    url = f"http://127.0.0.1:{port}"
    with (
        log.open("wb") as output,
        httpx.Client(base_url=url, timeout=600, trust_env=False) as client,
        subprocess.Popen(
            command, env={**os.environ, **environment}, stdout=output, stderr=output
        ) as process,
    ):
        try:
            while not _answers(client, ready_path):
                if process.poll() is not None or "Traceback" in log.read_text():
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield Running(url, process.pid, client)
        finally:
            process.terminate()


def ours(folder: Path, **settings: object) -> AbstractContextManager[Running]:
    """With default settings but for those given, and its log going to a file."""
    port = free_port()
    settings = {"port": port, "data_dir": folder / "data", **settings}
    environment = {f"GBDT_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-m", "app.cli", "serve"]
    return launch(command, port, "/ready", environment, folder / "ours.log")


def _answers(client: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(path).is_success
    return False
