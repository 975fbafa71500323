"""The names of columns: how they are compared, checked and made up."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError


def fold(name: str) -> str:
    """Return a name in the form in which letter case and spacing make no difference."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def words_of(name: str) -> list[str]:
    """Return the words of a name in lower case, whether it is `is_alive` or `isAlive`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", fold(spaced))


def fold_with_underscores(name: str) -> str:
    """Return a name as `fold` does, with an underscore for each blank."""
    return fold(name.replace(" ", "_"))


def repeated_name(name: str, row: int | None = None) -> GBDTError:
    """Return the refusal of a column name that appears twice, in the header on line `row`."""
    where = "" if row is None else f" in the header on line {row}"
    message = f"The column name {shown(name)} appears twice{where}. Rename one of them."
    return GBDTError("repeated_column", message, name, row)


@lru_cache(maxsize=16)
def default_names(width: int) -> tuple[str, ...]:
    """Return the names x0, x1 and so on, for columns that have none."""
    return tuple(f"x{position}" for position in range(width))


def checked_names(names: Sequence[str] | None, width: int) -> Sequence[str]:
    """Return the names of so many columns: those given, if they fit, or else x0, x1 and so on."""
    if names is None:
        return list(default_names(width))
    if len(names) != width:
        message = f"There are {len(names)} column names for {width} columns. Give one for each."
        raise GBDTError("invalid_table", message)
    if len(set(names)) < width:
        raise repeated_name(Counter(names).most_common(1)[0][0])
    return names
