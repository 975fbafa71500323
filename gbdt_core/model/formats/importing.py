"""What the readers of model files share: the user's names, trees as read, and refusals."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jiter
import numpy as np
from pydantic import ValidationError

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.data.table.cells import listed, shown, text_of
from gbdt_core.errors import GBDTError, malformed
from gbdt_core.limits import Limits

MAX_LEVELS = 1_000_000  # a short file can claim far more


@dataclass(frozen=True)
class Names:
    """Names from the user, for what another library's file leaves out or garbles."""

    target: str | None = None
    feature_names: Sequence[str] | None = None
    classes: Sequence[Any] | None = None
    level_order: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # in the order of codes
    offset: str | None = None  # the column of `base_margin` or `init_score`
    # It follows from the objective if left out. "regression" and "binary" are preferences, which
    # count only where the objective serves that task too.
    task: Literal["regression", "binary", "ranking", "survival"] | None = None
    group: str | None = None
    event: str | None = None
    missing_values: Sequence[str] = ()  # such as XGBoost's `missing`

    def levels_by_column(self, file_names: Sequence[str]) -> dict[int, tuple[str, ...]]:
        """Return the given levels by their column's position, given the file's own names."""
        positions = {name: i for i, name in enumerate(self.feature_names or file_names)}
        by_column = {}
        for name, levels in self.level_order.items():
            position = positions.get(name, positions.get(name.replace(" ", "_")))
            if position is None or len(set(map(level_text, levels))) < len(levels):
                message = (
                    f"level_order names {shown(name)}, but that is no feature, or a level of it is "
                    f"repeated. The features are {listed(list(positions), 20)}."
                )
                raise GBDTError("invalid_option", message)
            by_column[position] = tuple(map(level_text, levels))
        return by_column


def level_text(level: object) -> str:
    """Return another library's level as text. Its blanks count, as they do in that library."""
    return level if isinstance(level, str) else text_of(level)


class CategoryCodes(NamedTuple):
    """A category's levels, and the ascending integer codes by which the file's splits list them."""

    levels: tuple[str, ...]
    codes: Ints
    other_codes: int | None = None  # as in `Levels`
    is_ordered: bool = False  # whether the splits compare its codes as numbers

    @classmethod
    def named(cls, levels: Sequence[str], is_ordered: bool = False) -> "CategoryCodes":
        """Return a category whose codes are its levels' positions."""
        return cls(tuple(levels), np.arange(len(levels)), None, is_ordered)


class ImportedTree(NamedTuple):
    """A tree as its file describes it, which is not yet trusted."""

    nodes: Records  # [node] of `NODE`, in the file's order, with the root first
    listed: dict[int, Ints]  # for each category split, the codes that it lists


class WrongFormatError(Exception):
    """A file is not in the format that was asked for. The argument describes that format."""


def malformed_field(error: ValidationError) -> GBDTError:
    """Return the refusal that names the first field of a file that failed validation."""
    first = error.errors(include_input=False)[0]
    return malformed(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")


def unsupported(what: str, remedy: str = "Train it without that, or train here.") -> GBDTError:
    """Return the refusal of a model that has `what`, which a `Model` cannot represent."""
    return GBDTError("unsupported_model", f"A model with {what} cannot be imported. {remedy}")


def check_supported(what: str, name: str, known: Collection[str]) -> None:
    """Refuse a model whose `what`, such as its objective, has a name that is not `known`."""
    if name not in known:
        raise unsupported(f'the {what} "{name[:50]}"', f"These can be: {', '.join(known)}.")


def check_size(limits: Limits, limit: str, count: int, what: str) -> None:
    """Refuse a model whose `count` of `what` is above the field of `limits` named `limit`."""
    limits.check(limit, count, f"The model has {count:,} {what}", "Import a smaller one")


def check_levels(count: int) -> None:
    """Refuse a model whose categories have too many levels in all."""
    if count > MAX_LEVELS:
        raise unsupported(f"more than {MAX_LEVELS:,} levels or codes", "Merge the rare ones.")


def check_count(limits: Limits, limit: str, count: int, what: str) -> None:
    """Check a count that a file merely claims, before it sizes an array."""
    if count < 1:
        raise malformed(f"it claims {count:,} {what}")
    check_size(limits, limit, count, what)


def parse_json(data: bytes) -> Any:
    """Parse standard JSON whose numbers can all be written again, or raise a ValueError."""
    return _within_64_bits(jiter.from_json(data, allow_inf_nan=False))


def _within_64_bits(value: Any) -> Any:
    """Turn integers of over 64 bits into floats, and refuse numbers too large for a float."""
    if isinstance(value, dict):
        return {key: _within_64_bits(each) for key, each in value.items()}
    if isinstance(value, list):
        with suppress(TypeError):  # a shortcut for long lists of ordinary numbers
            if max(map(abs, value), default=0) < 2**63:
                return value
        return list(map(_within_64_bits, value))
    if isinstance(value, int | float) and not -(2**63) <= value < 2**64:
        return np.asarray_chkfinite(float(str(value))).item()
    return value
