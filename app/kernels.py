"""Load the booster's kernels before they are needed. `python -m app.kernels` fills their cache."""

from typing import Any

from numba.core.event import Listener, install_listener

from app import contributions
from app.logs import log
from gbdt_core import training
from gbdt_core.model import explain, predict


def warm_serving() -> None:
    with install_listener("numba:compile", _Announcer("prediction")):
        predict.warm_up()
        explain.warm_up()
        contributions.warm_up()


def warm_training() -> None:
    with install_listener("numba:compile", _Announcer("training")):
        training.warm_up()


class _Announcer(Listener):  # type: ignore[misc]
    """Says once why a start is slow. Numba does not call it for a kernel that is in its cache."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._said = False

    def on_start(self, event: Any) -> None:
        if not self._said:
            self._said = True
            log(f"Now compiling the {self._purpose} kernels for this CPU. Later starts skip this.")

    def on_end(self, event: Any) -> None:
        """Numba requires this method."""


if __name__ == "__main__":
    warm_serving()
    warm_training()
