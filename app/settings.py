"""Every setting. `data_dir` is read from the environment as GBDT_DATA_DIR, and so on."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt, TypeAdapter, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gbdt_core.limits import Limits

MB = 2**20
DEFAULT_PORT = 8000


def _split(given: object) -> object:
    return given.replace(",", " ").split() if isinstance(given, str) else given


def _as_prefix(path: str) -> str:
    return f"/{path.strip('/')}".removesuffix("/")


def _limits_from_environment() -> Limits:
    """Read the booster's limits, each of which is a setting of its own, such as GBDT_MAX_ROWS."""
    numbers = TypeAdapter(dict[str, PositiveInt])
    names = {f"GBDT_{field.name.upper()}": field.name for field in fields(Limits)}
    given = numbers.validate_python({key: os.environ[key] for key in names if os.environ.get(key)})
    return Limits(**{names[key]: value for key, value in given.items()})


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    """The service's settings, which docs/reference/settings.md describes one by one."""

    model_config = SettingsConfigDict(
        env_prefix="GBDT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(DEFAULT_PORT, ge=0, le=65535)
    root_path: Annotated[str, BeforeValidator(_as_prefix), Field(pattern=r"^[\w.~/-]*$")] = ""
    idle_seconds: float = Field(60, gt=0)
    workers: PositiveInt = 1
    threads: PositiveInt | None = None
    data_dir: Path = Path("gbdt-data")
    database_url: str | None = Field(None, pattern=r"^(sqlite|postgres)", repr=False)

    api_keys: Words = Field((), repr=False)
    predict_keys: Words = Field((), repr=False)
    allowed_hosts: Words = ()
    access_log: bool = True

    trainers: int = Field(1, ge=0)
    training_priority: Literal["low", "normal"] = "low"
    training_memory_mb: PositiveInt | None = None
    max_queue: PositiveInt = 32
    max_attempts: PositiveInt = 3
    lease_seconds: float = Field(10, ge=1)
    drain_seconds: float = Field(20, ge=0)

    dask_scheduler: str | None = None
    dask_timeout_seconds: float = Field(30, gt=0)
    source_root: str | None = None

    monitoring: bool = True
    monitor_days: PositiveInt = 90
    kept_prediction_days: PositiveInt = 400
    max_kept_predictions: PositiveInt = 1_000_000

    cache_models: PositiveInt = 256
    cache_mb: PositiveInt = 1024
    limits: Limits = Field(default_factory=_limits_from_environment)

    @field_validator("port", mode="before")
    @classmethod
    def _unless_a_link(cls, given: object) -> object:
        """Ignore an address like tcp://10.0.0.1:80, which Kubernetes sets for a service "gbdt"."""
        return DEFAULT_PORT if str(given).startswith("tcp://") else given
