"""The one exception that the client raises."""

from collections.abc import Mapping
from typing import Any


class ServiceError(Exception):
    """The service's refusal, in its own words. `status` is None if no answer came."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        super().__init__(problem)
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]
        self.status: int | None = problem.get("status")
        self.column: str | None = problem.get("column")
        self.row: int | None = problem.get("row")

    def __str__(self) -> str:
        return self.detail
