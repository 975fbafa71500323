"""The service in the surroundings that operators give it."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from sqlalchemy import create_engine, make_url, text

from app.settings import Settings
from app.store.database import Database
from tests.app.samples import refusal


def test_options_in_the_database_url_are_kept(postgres):
    url = postgres.new_database()
    engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"))
    with engine.begin() as connection:
        connection.execute(text("CREATE SCHEMA own"))
    database = Database(f"{url}?options=-csearch_path%3Down")
    database.migrate()
    database.close()
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM own.models")) == 0
    engine.dispose()


def test_a_database_that_falls_silent_makes_the_service_unready(postgres, start_server):
    url, speaks = make_url(postgres.new_database()), threading.Event()

    def relay(source, sink):
        with suppress(OSError), source:
            while (data := source.recv(65536)) and speaks.wait():
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                ends = proxy.accept()[0], socket.create_connection((url.host, url.port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=relay, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        speaks.set()
        threading.Thread(target=accept, daemon=True).start()
        server = start_server(database_url=url.set(port=proxy.getsockname()[1]), trainers=0)
        speaks.clear()
        assert refusal(server.client.get("/ready"), 503)["code"] == "store_unavailable"
        speaks.set()
        server.kill()


def test_kernels_run_where_no_cache_can_be_written():
    program = (
        "import numba.core.caching as caching, numpy\n"
        "caching.CacheImpl._locator_classes = []\n"
        "from gbdt_core.compute.matrix import gather\n"
        "gather(numpy.arange(4.0), 1, 2, out := numpy.empty(2))\n"
        "print(out)"
    )
    environment = {key: value for key, value in os.environ.items() if "NUMBA" not in key}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment)
    assert (done.stdout, b"NUMBA_CACHE_DIR" in done.stderr) == (b"[1. 3.]\n", True)


def test_the_address_that_kubernetes_sets_is_no_port(monkeypatch):
    monkeypatch.setenv("GBDT_PORT", "tcp://127.0.0.1:8001")
    assert Settings().port == 8000
