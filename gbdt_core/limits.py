"""How large a request may be. Past a limit it is refused before the work is done."""

from dataclasses import dataclass

from gbdt_core.errors import LimitError

BACKGROUND_ROWS = 256  # the most training rows that a model keeps, for its explanations
PROFILE_ROWS = 10_000  # the most training rows from which a model's profile is taken


@dataclass(frozen=True)
class Limits:
    """The most of each thing that one request may hold or ask for."""

    max_body_bytes: int = 2**30  # after decompression
    max_rows: int = 50_000_000
    max_columns: int = 20_000
    max_cells: int = 500_000_000  # rows times columns held at once, at 8 bytes each
    max_absent_cells: int = 50_000_000  # that records or a LibSVM file leave out, yet must be held
    max_cell_length: int = 100_000
    max_line_length: int = 2**24
    max_json_values: int = 50_000_000  # in one document, which is parsed whole
    max_answer_text_bytes: int = 2**26  # of the rules and the long names that one answer repeats
    max_nesting: int = 32
    max_classes: int = 1_000
    max_trees: int = 200_000
    max_leaves: int = 32_768
    max_nodes: int = 50_000_000  # trees times the nodes of each

    def check(self, limit: str, size: int, what: str, remedy: str) -> None:
        """Refuse a `size` above the field named `limit`."""
        if size > getattr(self, limit):
            raise self.refusal(limit, what, remedy)

    def refusal(self, limit: str, what: str, remedy: str) -> LimitError:
        """Return the error for passing the field named `limit`. `what` says what passed it."""
        return LimitError(
            "limit_exceeded",
            f"{what}, past the limit of {getattr(self, limit):,}. {remedy}, or raise {limit} "
            f"(GBDT_{limit.upper()} in the service).",
        )

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        """Refuse a table too large to hold."""
        if n_columns > self.max_columns:
            what = f"The table has {n_columns:,} columns"
            raise self.refusal("max_columns", what, "Send fewer columns")
        if n_rows > self.max_rows:
            what = f"The table has {n_rows:,} rows or more"
            raise self.refusal("max_rows", what, "Send fewer rows")
        if n_rows * n_columns > self.max_cells:
            what = f"The table has {n_rows * n_columns:,} cells or more"
            raise self.refusal("max_cells", what, "Send fewer rows or columns")


class TextBudget:
    """Counts the text that one answer repeats, so that it is refused before it has been built."""

    def __init__(self, limits: Limits, remedy: str) -> None:
        self._limits, self._remedy, self.spent = limits, remedy, 0

    def spend(self, n_bytes: int) -> None:
        """Count so many more bytes, and refuse the answer if they pass the limit."""
        self.spent += n_bytes
        if self.spent > self._limits.max_answer_text_bytes:
            what = f"The answer would hold {self.spent:,} bytes or more of rules and long names"
            raise self._limits.refusal("max_answer_text_bytes", what, self._remedy)


def excess_length(name: object) -> int:
    """Return by how much a name or a label is longer than any usual one, which costs no budget."""
    return max(0, len(name.encode()) - 100) if isinstance(name, str) and len(name) > 25 else 0


DEFAULT_LIMITS = Limits()
