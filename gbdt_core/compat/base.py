"""What the estimators of both libraries share: open keywords, classes and arguments."""

from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import signature
from typing import Any, ClassVar, Self

import jiter
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from gbdt_core.compat.booster import Booster, Settings
from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data


def unsupported(keyword: str, value: object) -> GBDTError:
    """Return the refusal of a keyword, or of a value of it, that we cannot honour."""
    message = f"{keyword}={value!r} is not supported here. Leave it out; the manual lists what is."
    return GBDTError("unsupported_keyword", message)


class PeerEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that, like those of both libraries, takes further keywords beside its own."""

    _task: ClassVar[str]  # a key of the booster's estimators
    _defaults: ClassVar[dict[str, Any]]  # the keywords that `get_params` always lists

    def __init__(self, **keywords: Any) -> None:
        self._keywords = list(self._defaults | keywords)
        self.__dict__.update(self._defaults | keywords)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the keywords by name."""
        return {name: getattr(self, name) for name in self._keywords}

    def set_params(self, **keywords: Any) -> Self:
        """Set keywords, which are checked at the next fit."""
        self._keywords = list(dict.fromkeys([*self._keywords, *keywords]))
        self.__dict__.update(keywords)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        changed = (
            f"{k}={v!r}"
            for k, v in self.get_params().items()
            if repr(v) != repr(self._defaults.get(k))
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_booster")

    def save_model(self, fname: Any) -> None:
        """Write the model as our own JSON, which the service imports."""
        self._fitted().save_model(fname)

    def _fitted(self) -> Booster:
        if not hasattr(self, "_booster"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._booster

    def _given(
        self,
        aliases: Mapping[str, str],
        honoured: Collection[str],
        fixed: Mapping[str, Any],
        ignored: Collection[str],
    ) -> dict[str, Any]:
        """Return the keywords that are set, by their main names, or refuse one.

        `fixed` has those that may only have the listed values, and `ignored` those that only steer
        logging or hardware.
        """
        given: dict[str, Any] = {}
        for keyword, value in self.get_params().items():
            name = aliases.get(keyword, keyword)
            if value is None or name in ignored or value in fixed.get(name, ()):
                continue
            if name not in honoured:
                raise unsupported(keyword, value)
            given[name] = value  # an alias comes later, and so overrides a default
        return given

    def _encode_classes(
        self, rows: FitArguments, eval_sets: dict[str, FitArguments]
    ) -> tuple[FitArguments, dict[str, FitArguments]]:
        """Note a classifier's classes, and replace all labels by their positions among them."""
        if self._task != "classification" or (np.ndim(rows.y) == 2 and np.shape(rows.y)[1] > 1):
            return rows, eval_sets
        self.classes_ = np.unique(np.asarray(rows.y))
        self.n_classes_ = len(self.classes_)

        def encoded(each: FitArguments) -> FitArguments:
            labels = np.asarray(each.y).ravel()
            if not np.isin(labels, self.classes_).all():
                raise GBDTError(
                    "unknown_class", "An eval_set has a class that y lacks. Remove those rows."
                )
            return each._replace(y=np.searchsorted(self.classes_, labels))

        return encoded(rows), {name: encoded(each) for name, each in eval_sets.items()}

    def _boost(
        self, settings: Settings, rows: FitArguments, eval_sets: dict[str, FitArguments]
    ) -> Self:
        if np.ndim(rows.offset) > 1 or (
            rows.offset is not None and getattr(self, "n_classes_", 2) > 2
        ):
            raise unsupported("init_score or base_margin", "of several classes")
        self._booster = booster = Booster(self._task, settings, rows, eval_sets)
        self.n_features_in_ = booster.estimator.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(booster.estimator, "feature_names_in_"):
            self.feature_names_in_ = booster.estimator.feature_names_in_
        if hasattr(self, "classes_"):  # so that a saved model answers with the user's own labels
            booster.name_classes(self.classes_.tolist())
        return self

    def _response(self, raw: Floats) -> Floats:
        return np.asarray(self._fitted().estimator._model.objective.response(raw))

    def _prediction(self, raw: Floats) -> Array:
        predictions = self._fitted().estimator._model.objective.predict(raw)
        return np.asarray(self.classes_[predictions] if hasattr(self, "classes_") else predictions)


def squeezed(raw: Floats) -> Floats:
    """Return an array [row, output, ...] without the axis of outputs, if there is only one."""
    return raw[:, 0] if raw.shape[1] == 1 else raw


def column_names(X: Data) -> list[str]:
    """Return the names that our estimators give the columns of `X`."""
    if hasattr(X, "columns"):
        return list(map(str, X.columns))
    if len(shape := np.shape(X)) != 2:
        message = f"X has the shape {shape}. Give a data frame, or a matrix of rows and columns."
        raise GBDTError("invalid_table", message)
    return [f"x{j}" for j in range(shape[1])]


def column_options(
    X: Data, categories: Sequence[Any], directions: Any, sets: Any
) -> dict[str, Any]:
    """Return `types`, `monotone` and `interactions`, given columns by name or by position."""
    names = column_names(X)

    def name(column: Any) -> str:
        return column if isinstance(column, str) else names[column]

    of_frame = (
        [str(k) for k, kind in dict(getattr(X, "dtypes", {})).items() if kind == "category"]
        if hasattr(X, "iloc")
        else []
    )
    if isinstance(directions, str):
        directions = list(map(int, directions.strip("()[]").replace(",", " ").split()))
    if isinstance(sets, str):
        sets = jiter.from_json(
            (sets if sets.replace(" ", "").startswith("[[") else f"[{sets}]").encode()
        )
    if directions is not None and not isinstance(directions, Mapping):
        directions = dict(enumerate(directions))
    return {
        "types": dict.fromkeys([*of_frame, *map(name, categories)], "category") or None,
        "monotone": {name(k): int(v) for k, v in (directions or {}).items() if v} or None,
        "interactions": None if sets is None else [list(map(name, each)) for each in sets],
    }


def continuing(earlier: Any) -> dict[str, Any]:
    """Return the keywords that go on from a fitted estimator, its booster, or a saved file."""
    earlier = getattr(earlier, "_booster", earlier)
    source = earlier.with_class_positions() if isinstance(earlier, Booster) else earlier
    return {"continue_from": source, "types": None}


def group_ids(sizes: Data) -> Array | None:
    """Turn the sizes of successive queries into each row's query."""
    return None if sizes is None else np.repeat(np.arange(len(sizes)), np.asarray(sizes, int))


def nth(values: Any, index: int) -> Any:
    """Return the entry for one `eval_set` of an argument that lists one for each, or None."""
    if isinstance(values, Mapping):
        return values.get(index)
    return values[index] if values is not None and index < len(values) else None


def as_list(value: Any) -> list[Any]:
    """Return an argument that may be None, one thing or several as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set) else [value]


def weighted_loss(
    function: Callable[..., Any], rows: FitArguments
) -> Callable[[Floats, Floats], Any]:
    """Adapt a library's objective function, which applies any weights itself, to our `loss`."""
    weight = None if rows.weight is None else np.asarray(rows.weight, float)
    kept = np.ones(len(rows.y), bool) if weight is None else weight > 0
    weight = None if weight is None else weight[kept]
    sizes = None if rows.group is None else np.bincount(rows.group[kept])
    n_more = (
        sum(
            each.default is each.empty or "weight" in each.name
            for each in signature(function).parameters.values()
        )
        - 2
    )

    def loss(y: Floats, raw: Floats) -> Any:
        terms = [np.asarray(each) for each in function(y, raw, *(weight, sizes)[:n_more])]
        terms = [each.reshape(raw.shape) if each.size == raw.size else each for each in terms]
        return terms if weight is None else [(each.T / weight).T for each in terms]

    return loss
