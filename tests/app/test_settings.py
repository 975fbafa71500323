import builtins
import io
import os
import re
from dataclasses import fields
from pathlib import Path

import pytest
from pydantic import ValidationError

from app.cli.serve import announce, serve
from app.jobs.trainer import TrainerProcess
from app.routes.dependencies import Service
from app.settings import Settings
from gbdt_core.compute.threads import available_threads
from gbdt_core.limits import Limits


def test_the_environment_sets_what_no_flag_does(monkeypatch):
    given = {"PORT": "1", "WORKERS": "3", "API_KEYS": "a, b", "PREDICT_KEYS": "", "MAX_ROWS": "9"}
    for name, value in given.items():
        monkeypatch.setenv(f"GBDT_{name}", value)
    settings = Settings(port=2)
    assert (settings.port, settings.workers, settings.limits.max_rows) == (2, 3, 9)
    assert (settings.api_keys, settings.predict_keys) == (("a", "b"), ())
    monkeypatch.setenv("GBDT_MAX_ROWS", "many")
    with pytest.raises(ValidationError, match="GBDT_MAX_ROWS"):
        Settings()


def test_the_manual_has_every_setting():
    names = {*Settings.model_fields, *(field.name for field in fields(Limits))} - {"limits"}
    page = Path("docs/reference/settings.md").read_text()
    rows = re.findall(r"^\| `GBDT_(\w+)`", page, re.MULTILINE)
    assert set(rows) == {name.upper() for name in names}


def test_threads_follow_a_containers_quota(monkeypatch, tmp_path):
    quota, real_open, real_exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists

    def open_with_quota(path, *arguments, **options):
        if path == quota:
            return io.StringIO("200000 100000")
        return real_open(path, *arguments, **options)

    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or real_exists(path))
    monkeypatch.setattr(builtins, "open", open_with_quota)
    available_threads.cache_clear()
    try:
        assert Service(Settings(data_dir=tmp_path), None, TrainerProcess).threads == 2
    finally:
        available_threads.cache_clear()


def test_an_open_address_without_keys_is_warned_of(capsys):
    for settings in (Settings(), Settings(host="0.0.0.0", api_keys="k")):
        announce(settings, 8000)
    assert "warning" not in capsys.readouterr().err
    announce(Settings(host="0.0.0.0"), 8000)
    assert "NO KEYS" in capsys.readouterr().err


def test_a_port_in_use_is_named(server, tmp_path):
    with pytest.raises(SystemExit, match="--port"):
        serve(Settings(data_dir=tmp_path, port=server.port))
