"""What training chose, in the form that an estimator's constructor takes."""

from collections.abc import Collection
from typing import Any

from gbdt_core.model.report import Chosen

# These describe a search. Beside `n_estimators` they would be refused, or would mean another thing.
_OF_THE_SEARCH = ("effort", "early_stopping_rounds", "derived", "time", "group")


class ChosenKeywords(dict[str, Any]):
    """The keywords that fit the leading kind of tree again, without a search.

    The rest of a model's `chosen`, such as "blend" or "time", is not among its keys, so that `**`
    can unpack it. But it can be looked up by name.
    """

    def __init__(self, chosen: Chosen, keywords: Collection[str]) -> None:
        self._chosen: dict[str, Any] = dict(chosen)
        names = [name for name in chosen if name in keywords and name not in _OF_THE_SEARCH]
        super().__init__({name: self._chosen[name] for name in names})
        if blend := chosen.get("blend"):  # the model's own count includes the other members' rounds
            self["n_estimators"] = blend[0]["n_estimators"]

    def __missing__(self, name: str) -> Any:
        return self._chosen[name]

    def get(self, name: str, default: Any = None, /) -> Any:
        """Return a keyword's value, or else any other choice, or else the default."""
        return super().get(name, self._chosen.get(name, default))
