"""What a table of a library's keywords is, and how a user's params are read by one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from gbdt_core.compat.refusals import unsupported
from gbdt_core.errors import GBDTError

Values = dict[str, Any]  # the value of each honoured keyword, by its main name


def as_list(value: Any) -> list[Any]:
    """Return an argument that may be None, one thing or several as a list."""
    if value is None:
        return []
    is_several = isinstance(value, list | tuple | set | range) or np.ndim(value) > 0
    return list(value) if is_several else [value]


def _items(value: Any) -> list[Any]:
    """Read a list that may be written as text, such as "1,0,-1" or "(1, 0)"."""
    return re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else as_list(value)


def _sets(value: Any) -> list[list[Any]]:
    """Read lists of columns that may be written as text, such as "[0,1],[2]"."""
    if not isinstance(value, str):
        return list(map(as_list, as_list(value)))
    return [list(map(int, _items(inner))) for inner in re.findall(r"\[([^\[\]]+)\]", value)]


def _seed(value: Any) -> Any:
    is_generator = isinstance(value, np.random.RandomState | np.random.Generator)
    return int.from_bytes(value.bytes(4)) if is_generator else value


Count = Annotated[int, Field(ge=0)]
AtLeastOne = Annotated[int, Field(ge=1)]
AtLeastTwo = Annotated[int, Field(ge=2)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
TweediePower = Annotated[float, Field(gt=1, lt=2)]
Seed = Annotated[int, BeforeValidator(_seed)]
Listed = BeforeValidator(_items)
Directions = Annotated[list[Annotated[int, Field(ge=-1, le=1)]], Listed]
ColumnSets = Annotated[list[list[int | str]], BeforeValidator(_sets)]


@dataclass(frozen=True)
class Keyword:
    """One keyword of a library, and what becomes of it here."""

    names: tuple[str, ...]  # the main name, and then its aliases
    treatment: Literal["honoured", "ignored", "refused"]
    kind: Any = Any  # the type of its values
    default: Any = None
    harmless: tuple[Any, ...] = ()  # the values of a refused keyword that ask for nothing
    note: str = ""

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.kind)

    def read(self, spelling: str, given: Any) -> Any:
        """Return a given value in this keyword's type, or refuse it under the name it was given."""
        plain = given.tolist() if isinstance(given, np.generic | np.ndarray) else given
        try:
            value = self._adapter.validate_python(plain)
        except ValidationError as error:
            message = f"{spelling} cannot be {given!r:.200}. {error.errors()[0]['msg']}."
            raise GBDTError("invalid_option", message) from None
        if self.treatment == "refused" and value not in self.harmless:
            raise unsupported(spelling, given, f"{self.note} Leave it out.".strip())
        return value


def honoured(names: str, kind: Any, default: Any = None, note: str = "") -> Keyword:
    """Return a keyword that means here what it does there. `names` are parted by blanks."""
    return Keyword(tuple(names.split()), "honoured", kind, default, note=note)


def ignored(names: str, note: str) -> Keyword:
    """Return keywords that are accepted and do nothing."""
    return Keyword(tuple(names.split()), "ignored", note=note)


def refused(names: str, *harmless: Any, note: str = "") -> Keyword:
    """Return a keyword that is refused unless it has one of the `harmless` values."""
    kind = type(harmless[0]) if harmless else Any
    return Keyword(tuple(names.split()), "refused", kind, harmless=harmless, note=note)


class Keywords:
    """All the keywords of one library that we know. Any other is refused."""

    def __init__(self, library: str, keywords: Iterable[Keyword]) -> None:
        self.library = library
        self.keywords = list(keywords)
        self._by_spelling = {name: each for each in self.keywords for name in each.names}
        self._defaults = {
            each.names[0]: each.default for each in self.keywords if each.treatment == "honoured"
        }

    def given(self, params: Mapping[str, Any]) -> Values:
        """Return the honoured keywords that `params` set, or refuse one. None sets nothing.

        As in both libraries, a main name overrules its aliases, and a short alias a longer one.
        """
        values = {}
        for spelling in sorted(params, key=self._precedence, reverse=True):
            if params[spelling] is None:
                continue
            keyword = self._by_spelling.get(spelling)
            if keyword is None:
                remedy = f"The manual lists the keywords of {self.library} that are."
                raise unsupported(spelling, params[spelling], remedy)
            value = keyword.read(spelling, params[spelling])
            if keyword.treatment == "honoured":
                values[keyword.names[0]] = value
        return values

    def resolve(self, *layers: Mapping[str, Any]) -> Values:
        """Return the value of every honoured keyword. Later params overrule earlier ones."""
        values = dict(self._defaults)
        for params in layers:
            values |= self.given(params)
        return values

    def _precedence(self, spelling: str) -> tuple[bool, int, str]:
        return spelling not in self._defaults, len(spelling), spelling
