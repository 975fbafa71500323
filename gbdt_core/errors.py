"""What the booster says when it refuses something, or wants the user to know something."""

from collections.abc import Iterable
from dataclasses import dataclass


class GBDTError(ValueError):
    """A refusal. `code` is stable; the message names the cause and the remedy."""

    def __init__(
        self, code: str, message: str, column: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(code, message, column, row)
        self.code = code
        self.message = message
        self.column = column
        self.row = row

    def __str__(self) -> str:
        return self.message


class UnreadableError(GBDTError):
    """Bytes that are not the format they claim to be."""


class LimitError(GBDTError):
    """Input past a stated limit of size."""


class NoProfileError(GBDTError):
    """The model has no profile to compare rows with."""


class ClusterError(GBDTError):
    """The cluster failed, through no fault of the request."""


@dataclass(frozen=True)
class Notice:
    """One entry of a model's or an answer's `warnings`."""

    code: str
    column: str | None
    message: str


def summarise(notices: Iterable[Notice]) -> list[str]:
    """Return warnings as people read them: many columns with one fault make one message."""
    by_code: dict[str, list[Notice]] = {}
    for notice in notices:
        by_code.setdefault(notice.code, []).append(notice)
    messages = []
    for first, *others in by_code.values():
        if len(others) < 3 or not all(notice.column for notice in others):
            messages += [notice.message for notice in (first, *others)]
            continue
        names = ", ".join(f'"{str(notice.column)[:80]}"' for notice in others[:3])
        rest = " and others" if others[3:] else ""
        more = f"The same holds for {len(others):,} more columns: {names}{rest}."
        messages.append(f"{first.message} {more}")
    return messages


def malformed(fault: str) -> GBDTError:
    """The refusal of a model from outside that does not hold together."""
    return GBDTError("invalid_model", f"The model is malformed: {fault}. Export it again.")
