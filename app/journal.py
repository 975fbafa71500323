"""Count and log answered requests, in batches: one by one, that would slow every prediction."""

import asyncio
from datetime import UTC, datetime

from app.logs import write_lines
from app.metrics import Metrics

_BATCH_SECONDS = 0.02
_BATCH_SIZE = 32  # so that the request behind a batch does not wait long
_UNLOGGED = ("/health", "/ready")

# When it ended, its id, method, path, route, status and seconds, and the model that answered.
Entry = tuple[float, str, str, str, str, int, float, str | None]


class Journal:
    def __init__(self, metrics: Metrics, *, logs: bool) -> None:
        self._metrics = metrics
        self._logs = logs
        self._entries: list[Entry] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        if len(self._entries) >= _BATCH_SIZE:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._on_timer)

    def flush(self) -> None:
        entries, self._entries = self._entries, []
        for _, _, method, _, route, status, seconds, _ in entries:
            self._metrics.count_request(method, route, status, seconds)
        if self._logs:
            write_lines(
                {
                    "time": datetime.fromtimestamp(ended, UTC),
                    "level": "info",
                    "message": "request",
                    "request_id": request_id,
                    "method": method,
                    "path": path[:200],
                    "status": status,
                    "ms": int(seconds * 1e6) / 1e3,
                    "model_id": model_id,
                }
                for ended, request_id, method, path, _, status, seconds, model_id in entries
                if path not in _UNLOGGED
            )

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()
