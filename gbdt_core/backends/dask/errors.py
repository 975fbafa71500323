"""What can go wrong only on a cluster."""

from gbdt_core.data.cells import shown
from gbdt_core.errors import GBDTError


def outside_root(source: str) -> GBDTError:
    return GBDTError(
        "source_outside_root",
        f"The source {shown(source)} is outside the root that the operator allows. "
        'Give a path within it, such as "sales/2025" or "sales/*.parquet".',
    )


def source_changed() -> GBDTError:
    return GBDTError(
        "source_changed",
        "The table changed while the workers read it. Train again, and leave its files as they "
        "are meanwhile.",
    )


def mixed_notation(option: str) -> GBDTError:
    return GBDTError(
        "mixed_notation",
        f"The table's text does not agree on {option}, and some cells fit either. "
        "For a cluster, write all of them in one way, or store them as numbers and dates.",
    )
