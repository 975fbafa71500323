"""What the scikit-learn estimators of both libraries share: open keywords, and classes."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from gbdt_core.compat.booster import Booster
from gbdt_core.compat.columns import are_unnamed
from gbdt_core.compat.refusals import LeftOut
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.tables import Array, Data


class PeerEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that, like those of both libraries, takes further keywords beside its own."""

    _defaults: ClassVar[dict[str, Any]]  # the keywords that `get_params` always lists
    _booster: Any

    _Booster = LeftOut()

    def __init__(self, **keywords: Any) -> None:
        self._keywords = list(self._defaults | keywords)
        self.__dict__.update(self._defaults | keywords)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the keywords by name, with those that a subclass's constructor names."""
        names = (*self._keywords, *self._get_param_names())
        return {name: getattr(self, name) for name in names}

    def set_params(self, **keywords: Any) -> Self:
        """Set keywords, which are checked at the next fit."""
        self._keywords = list(dict.fromkeys([*self._keywords, *keywords]))
        self.__dict__.update(keywords)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(self._defaults.get(name))
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_booster")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if type(state.get("_booster")) is Booster:
            self._convert_booster_of_0_2(state["_booster"])

    def _convert_booster_of_0_2(self, old: Any) -> None:
        """Take the place of the one booster that 0.2.0 had for both libraries.

        It has `model`, `names`, `history`, `results`, and `best` as (round, results) or None.
        """
        raise NotImplementedError

    def _fitted(self) -> Any:
        if not hasattr(self, "_booster"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._booster

    def _set_booster(self, booster: Booster) -> Self:
        self._booster = booster
        self.n_features_in_ = len(booster.names)
        self.__dict__.pop("feature_names_in_", None)
        if not are_unnamed(booster.names):
            self.feature_names_in_ = np.array(booster.names, dtype=object)
        return self

    def _set_classes(self, y: Data) -> None:
        check_classification_targets(y)
        self.classes_ = np.unique(np.asarray(y))
        self.n_classes_ = len(self.classes_)

    def _class_positions(self, y: Data) -> Array:
        """Return the position of each label among the classes."""
        labels = np.asarray(y)
        if not np.isin(labels, self.classes_).all():
            message = "An eval_set has a class that y lacks. Remove those rows."
            raise GBDTError("unknown_class", message)
        positions: Array = np.searchsorted(self.classes_, labels)
        return positions


def nth(values: Any, index: int) -> Any:
    """Return the entry for one `eval_set` of an argument that lists one for each, or None."""
    if isinstance(values, Mapping):
        return values.get(index)
    return values[index] if values is not None and index < len(values) else None
