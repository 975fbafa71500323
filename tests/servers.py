"""The service as a real process on a free loopback port."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

FIRST_START_SECONDS = 600


def wait_until(condition, seconds=120, pause=0.02):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    """Keywords are settings. It can be stopped or killed, and started again on the same folder."""

    def __init__(self, folder, **settings):
        folder.mkdir(exist_ok=True)
        # At low priority a trainer would starve on a busy test machine.
        self.settings = {"data_dir": folder / "data", "training_priority": "normal"} | settings
        self.data_dir = self.settings["data_dir"]
        self._log = folder / "log"
        self.process = self.client = self.url = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self, *, same_port=False):
        port = self.url.rpartition(":")[2] if same_port else "0"
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GBDT_")}
        environment |= {f"GBDT_{k.upper()}": str(v) for k, v in self.settings.items()}
        with self._log.open("wb") as log:
            command = [sys.executable, "-m", "app.cli", "serve", "--port", port]
            self.process = subprocess.Popen(command, env=environment, stderr=log)
        port = wait_until(lambda: self._alive() and self.logged("port"))[0]["port"]
        self.url = f"http://127.0.0.1:{port}"
        self._disconnect()
        self.client = self.connect()
        wait_until(
            lambda: self._alive() and self.client.get("/ready").is_success,
            FIRST_START_SECONDS,
            0.05,
        )
        return self

    def connect(self, **options):
        """A new client. Busy threads need one each: httpx's pool can close a socket in use."""
        options |= {"timeout": FIRST_START_SECONDS, "trust_env": False, "verify": False}
        return httpx.Client(base_url=self.url, **options)

    def stop(self):
        """SIGTERM, and wait for the drain."""
        self.process.terminate()
        self.process.wait(120)
        self.client.close()

    def kill(self, *, whole_group=True):
        children = self.descendants() if whole_group and self.process.poll() is None else []
        self.process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._disconnect()

    def _disconnect(self):
        if self.client:
            self.client.close()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    @property
    def log_text(self):
        return self._log.read_text()

    def logged(self, field):
        """The log's finished lines that have this field."""
        lines = [line for line in self.log_text.split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in map(json.loads, lines) if field in entry]

    def _alive(self):
        assert self.process.poll() is None, self.log_text
        assert "Traceback" not in self.log_text, self.log_text
        return True
