"""Why a model's file is turned away, in the same words for every format."""

from pydantic import ValidationError

from gbdt_core.errors import GBDTError, malformed
from gbdt_core.limits import Limits

MAX_LEVELS = 1_000_000  # a short file can claim far more


def wrong_format(wanted: str) -> GBDTError:
    message = (
        f"The file is not {wanted}, or not all of it. Set format to the one that it has: "
        "json for our own, lightgbm or xgboost."
    )
    return GBDTError("invalid_model", message)


def misshapen(error: ValidationError) -> GBDTError:
    first = error.errors(include_input=False)[0]
    return malformed(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")


def unsupported(what: str, remedy: str = "Train it without that, or train here.") -> GBDTError:
    return GBDTError("unsupported_model", f"A model with {what} cannot be imported. {remedy}")


def check_size(limits: Limits, limit: str, count: int, what: str) -> None:
    limits.check(limit, count, f"The model has {count:,} {what}", "Import a smaller one")


def check_levels(count: int) -> None:
    if count > MAX_LEVELS:
        raise unsupported(f"more than {MAX_LEVELS:,} levels or codes", "Merge the rare ones.")


def check_count(what: str, count: int, limit: int) -> None:
    """For a count that a file merely claims, and that would size an allocation."""
    if not 1 <= count <= limit:
        raise malformed(f"it claims {count:,} {what}, where 1 to {limit:,} are possible")
