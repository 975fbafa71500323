"""The errors for what the libraries have and we leave out. Each names what was asked for."""

from collections.abc import Callable
from typing import Any, NoReturn

from gbdt_core.errors import GBDTError

_WAY_OUT = "For that, load the text of model_to_string() into lightgbm.Booster."
_PLOTS = ("plot_importance", "plot_tree", "plot_metric", "plot_split_value_histogram")
_GRAPHS = ("create_tree_digraph", "to_graphviz")


def unsupported(keyword: str, value: object, remedy: str = "Leave it out.") -> GBDTError:
    """Return the refusal of a keyword, or of a value of it, that we cannot honour."""
    message = f"{keyword}={value!r:.200} is not supported by gbdt_core.compat. {remedy}"
    return GBDTError("unsupported_keyword", message)


def refuse_given(**arguments: Any) -> None:
    """Refuse the first of these arguments that is neither None nor False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise unsupported(name, value)


def absent_function(module: str, name: str) -> Callable[..., NoReturn]:
    """Serve a module's `__getattr__`. A script may import a plot, and fails only if it draws."""
    if name not in (*_PLOTS, *_GRAPHS):
        raise AttributeError(f"{module} has no {name}. The manual's guide to switching lists all.")

    def refuse(*_: Any, **__: Any) -> NoReturn:
        message = f"gbdt_core.compat does no plotting, so it has no {name}. {_WAY_OUT}"
        raise GBDTError("unsupported_function", message)

    return refuse


class LeftOut:
    """An attribute of a library's class that ours lacks. Reading it says so."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        raise AttributeError(
            f"gbdt_core.compat leaves out {self._name}, as it does the libraries' private "
            f"attributes and their dumps of trees. {_WAY_OUT}"
        )
