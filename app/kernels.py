"""Load the booster's compiled kernels before they are needed.

`python -m app.kernels` compiles them all into Numba's cache, as the Dockerfile does.
"""

from typing import Any

from numba.core.event import Listener, install_listener

from app.telemetry.logs import log
from gbdt_core import monitoring, training
from gbdt_core.model import explain, predict


def warm_serving() -> None:
    """Load or compile the kernels that predictions and explanations use."""
    with install_listener("numba:compile", _CompilationLogger("prediction")):
        predict.warm_up()
        explain.warm_up()
        monitoring.warm_up()


def warm_training(is_thorough: bool = True) -> None:
    """Load or compile the kernels of training: all, or only those that every training needs."""
    with install_listener("numba:compile", _CompilationLogger("training")):
        training.warm_up(is_thorough)


class _CompilationLogger(Listener):  # type: ignore[misc]
    """Logs once why a start is slow. Numba does not call it for a kernel that is in its cache."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._has_logged = False

    def on_start(self, event: Any) -> None:
        if not self._has_logged:
            self._has_logged = True
            log(f"Now compiling the {self._purpose} kernels for this CPU. Later starts skip this.")

    def on_end(self, event: Any) -> None:
        """Numba requires this method."""


if __name__ == "__main__":
    warm_serving()
    warm_training()
