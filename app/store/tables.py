"""The SQL schema. A change here needs a migration beside it, in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# SQLite numbers a key by itself only if its type is spelt INTEGER.
_Serial = BigInteger().with_variant(Integer(), "sqlite")

# One row. Writers lock it, and `revision` rises whenever a name stops meaning what it meant.
state = Table("state", metadata, Column("revision", BigInteger, nullable=False))

models = Table(
    "models",
    metadata,
    Column("position", _Serial, primary_key=True),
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
    # The queue's columns. `holder` is new for each attempt, and only that attempt may write.
    Column("holder", Text),
    Column("lease_until", Double),
    Column("attempts", Integer, nullable=False),
    Column("progress", JSON),
    Column("task", Text),
    Column("search_text", Text),  # its name, tags and target, in one letter case
    sqlite_autoincrement=True,
)

tags = Table(
    "tags",
    metadata,
    Column("model_id", ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    Column("tag", Text, primary_key=True, index=True),
)

# Each row is a batch of a training's rounds, kept briefly for those who follow it live.
events = Table(
    "events",
    metadata,
    Column("position", _Serial, primary_key=True),
    Column("model_id", ForeignKey("models.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("written_at", Double, nullable=False),
    Column("rounds", JSON, nullable=False),
    sqlite_autoincrement=True,
)

aliases = Table(
    "aliases",
    metadata,
    Column("alias", Text, primary_key=True),
    Column("model_id", ForeignKey("models.id"), nullable=False, index=True),
    Column("history", JSON, nullable=False),
)

# The histograms of the rows that a model has served on one day, and a summary of their drift.
served_days = Table(
    "served_days",
    metadata,
    Column("model_id", ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    Column("day", Text, primary_key=True, index=True),
    Column("counts", JSON, nullable=False),
    Column("summary", JSON, nullable=False),
)

# The raw scores of the rows that were predicted with `row_id`, and their outcomes once known.
# `model_id` is no foreign key, since a cascade over a million rows would hold up every writer.
kept_predictions = Table(
    "kept_predictions",
    metadata,
    Column("position", _Serial, primary_key=True),
    Column("model_id", Text, nullable=False),
    # The model's id and the row's. As one column, they leave a query planner one index to choose.
    Column("row_key", Text, nullable=False),
    Column("served_at", Double, nullable=False),
    Column("raw", Text, nullable=False),  # a JSON list
    Column("outcome", Text),  # a JSON object
    Column("waiting_digest", BigInteger),  # of `raw`, until an outcome joins it
    Column("served_interval", Text),  # a JSON list of the coverage asked for, and the two ends
    Index("ix_kept_predictions_row", "row_key", "waiting_digest", unique=True),
    Index(
        "ix_kept_predictions_waiting",
        "model_id",
        "served_at",
        sqlite_where=text("outcome IS NULL"),
        postgresql_where=text("outcome IS NULL"),
    ),
    Index(
        "ix_kept_predictions_pairs",
        "model_id",
        "served_at",
        sqlite_where=text("outcome IS NOT NULL"),
        postgresql_where=text("outcome IS NOT NULL"),
    ),
)

# The deleted models of which something may still be in the database or its files.
deleted_models = Table("deleted_models", metadata, Column("model_id", Text, primary_key=True))
