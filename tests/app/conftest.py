import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest


def _postgres_folder():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    """A throwaway cluster on a free loopback port."""

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._names = (f"test_{number}" for number in itertools.count())
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.run("initdb", "-D", "cluster", "-U", "gbdt", "-A", "trust", "-E", "UTF8", "--no-sync")

    def run(self, program, *arguments, **options):
        command = [self._programs / program, *arguments]
        return subprocess.run(
            command,
            cwd=self._folder,
            user=self._user,
            check=True,
            stdout=subprocess.PIPE,
            **options,
        ).stdout

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c fsync=off -k {self._folder}"
        self.run("pg_ctl", "-D", "cluster", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self.run("pg_ctl", "-D", "cluster", "-m", "fast", "-w", "stop")

    def new_database(self):
        name = next(self._names)
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "gbdt", name)
        return f"postgresql://gbdt@127.0.0.1:{self._port}/{name}"


@pytest.fixture(scope="session")
def postgres():
    if not (programs := _postgres_folder()):
        required = os.environ.get("GBDT_TEST_REQUIRE_POSTGRES")
        (pytest.fail if required else pytest.skip)("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Postgres(programs, folder)
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture(scope="module", params=["duckdb", "postgresql", "sqlite"])
def database(request):
    """Each of the engines that run the SQL export."""
    from tests.app.engines import Database  # the engines take a while to import

    engine = Database(request.param, request)
    with closing(engine.connection):
        yield engine
