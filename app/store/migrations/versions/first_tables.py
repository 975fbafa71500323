"""Models, their tags and events, and aliases."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables."""
    serial = BigInteger().with_variant(Integer(), "sqlite")
    state = op.create_table("state", Column("revision", BigInteger, nullable=False))
    op.bulk_insert(state, [{"revision": 0}])
    op.create_table(
        "models",
        Column("position", serial, primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("name", Text, index=True),
        Column("status", Text, nullable=False, index=True),
        Column("created_at", Text, nullable=False),
        Column("description", JSON, nullable=False),
        Column("error", JSON),
        Column("checksum", Text),
        Column("idempotency_key", Text, unique=True),
        Column("request_digest", Text),
        Column("request_id", Text),
        Column("holder", Text),
        Column("lease_until", Double),
        Column("attempts", Integer, nullable=False),
        Column("progress", JSON),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tags",
        Column("model_id", Text, ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
        Column("tag", Text, primary_key=True, index=True),
    )
    op.create_table(
        "events",
        Column("position", serial, primary_key=True),
        Column(
            "model_id",
            Text,
            ForeignKey("models.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        Column("written_at", Double, nullable=False),
        Column("rounds", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "aliases",
        Column("alias", Text, primary_key=True),
        Column("model_id", Text, ForeignKey("models.id"), nullable=False, index=True),
        Column("history", JSON, nullable=False),
    )
