"""Keep every prediction of a row id, and erase those of a deleted model in batches."""

import hashlib

from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Integer,
    Text,
    cast,
    column,
    insert,
    select,
    table,
    text,
)

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Copy the kept predictions, oldest first, to a table in which an id may repeat."""
    op.create_table("deleted_models", Column("model_id", Text, primary_key=True))
    new = op.create_table(
        "repeated_predictions",
        Column("position", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("model_id", Text, nullable=False),
        Column("row_key", Text, nullable=False),
        Column("served_at", Double, nullable=False),
        Column("raw", Text, nullable=False),
        Column("outcome", Text),
        Column("waiting_digest", BigInteger),
    )
    old = table("kept_predictions", column("model_id"), column("row_id"), column("served_at"))
    query = select(old, cast(column("raw"), Text), cast(column("outcome"), Text))
    query = query.order_by(old.c.served_at).execution_options(yield_per=10_000)
    connection = op.get_bind()
    for rows in connection.execute(query).partitions():
        connection.execute(insert(new), [_converted(*row) for row in rows])
    op.drop_table("kept_predictions")
    op.rename_table("repeated_predictions", "kept_predictions")
    op.create_index(
        "ix_kept_predictions_row", "kept_predictions", ["row_key", "waiting_digest"], unique=True
    )
    for name, condition in (("waiting", "outcome IS NULL"), ("pairs", "outcome IS NOT NULL")):
        op.create_index(
            f"ix_kept_predictions_{name}",
            "kept_predictions",
            ["model_id", "served_at"],
            sqlite_where=text(condition),
            postgresql_where=text(condition),
        )


def _converted(
    model_id: str, row_id: str, served_at: float, raw: str, outcome: str | None
) -> dict[str, object]:
    digest = int.from_bytes(hashlib.blake2b(raw.encode(), digest_size=7).digest())
    return {
        "model_id": model_id,
        "row_key": f"{model_id} {row_id}",
        "served_at": served_at,
        "raw": raw,
        "outcome": outcome,
        "waiting_digest": digest if outcome is None else None,
    }
