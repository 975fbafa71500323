"""Every public Python name, one to a line. At a release, save them beside the earlier lists:

python -m tests.public_names > tests/frozen_names/VERSION.txt
"""

import inspect
import re
from collections.abc import Iterator
from typing import is_typeddict

import gbdt_client
import gbdt_core
from gbdt_core import compat

PACKAGES = (gbdt_client, gbdt_core, compat)
MADE_BY_SKLEARN = re.compile(r"set_\w+_request")


def public_names() -> set[str]:
    instances = {type(each): each for each in _instances()}
    return {
        line
        for package in PACKAGES
        for name in package.__all__
        for line in _of_class(f"{package.__name__}.{name}", getattr(package, name), instances)
    }


def _instances() -> Iterator[object]:
    """Attributes exist only on an instance, and an estimator's only once it is fitted."""
    X, y = {"x": [1, 2, 3, 4]}, [0, 0, 1, 1]
    yield gbdt_core.GBDTClassifier(n_estimators=1, n_jobs=1).fit(X, y)
    yield gbdt_core.GBDTRegressor(n_estimators=1, n_jobs=1).fit(X, y)
    yield gbdt_core.GBDTRanker(n_estimators=1, n_jobs=1).fit(X, y, qid=[0] * 4)
    yield gbdt_core.GBDTSurvival(n_estimators=1, n_jobs=1).fit(X, X["x"], event=y)
    forecaster = gbdt_core.GBDTForecaster(target="y", time="t", horizon=1, n_estimators=1, n_jobs=1)
    yield forecaster.fit({"t": list(range(20)), "y": [t * t for t in range(20)]})
    for name in compat.__all__:
        if name.endswith(("Regressor", "Classifier", "Ranker")):
            queries = {"group": [4]} if name.endswith("Ranker") else {}
            yield getattr(compat, name)(n_estimators=1, n_jobs=1).fit(
                [[1], [2], [3], [4]], y, **queries
            )
    yield gbdt_core.GBDTError("code", "message")
    yield gbdt_client.ServiceError({"code": "code", "detail": "detail"})
    with gbdt_client.Client("http://127.0.0.1") as client:  # it sends nothing
        yield client


def _of_class(path: str, kind: type, instances: dict[type, object]) -> Iterator[str]:
    yield path
    if inspect.isfunction(kind):
        yield from _arguments(path, kind)
        return
    if is_typeddict(kind):
        yield from (f'{path}["{key}"]' for key in kind.__annotations__)
        return
    ours = [base for base in kind.__mro__ if _is_ours(base)]
    bases = {base for each in ours for base in each.__bases__} - {*ours, object}
    yield from (f"{path} is a {base.__name__}" for base in bases)
    names = {name for each in ours for name in vars(each)}
    if "__init__" in names:
        yield from _arguments(path, kind.__init__)
    for name in names | set(vars(instances[kind]) if kind in instances else ()):
        is_public = not name.startswith("_") or name in ("__enter__", "__exit__")
        if is_public and not MADE_BY_SKLEARN.fullmatch(name):
            yield f"{path}.{name}"
            if inspect.isroutine(member := getattr(kind, name, None)) and name != "__exit__":
                yield from _arguments(f"{path}.{name}", member)


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in {package.__name__ for package in PACKAGES}


def _arguments(path: str, function) -> Iterator[str]:
    """A line for each way in which a caller may rely on an argument."""
    arguments = inspect.signature(function).parameters.values()
    for position, argument in enumerate(each for each in arguments if each.name != "self"):
        if argument.kind is argument.VAR_KEYWORD:
            yield f"{path}(**)"
            continue
        yield f"{path}({argument.name})"
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            yield f"{path}({argument.name}) at {position}"
        if argument.default is not argument.empty:
            yield f"{path}({argument.name}) may be left out"


if __name__ == "__main__":
    print(*sorted(public_names()), sep="\n")
