"""What models have served, and the columns by which models are searched."""

from alembic import op
from sqlalchemy import JSON, Column, Double, ForeignKey, Text, column, select, table, update

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Create the tables, and fill the new columns of the models that exist."""

    def model_id() -> Column[str]:
        return Column(
            "model_id", Text, ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
        )

    op.create_table(
        "served_days",
        model_id(),
        Column("day", Text, primary_key=True, index=True),
        Column("counts", JSON, nullable=False),
        Column("summary", JSON, nullable=False),
    )
    op.create_table(
        "kept_predictions",
        model_id(),
        Column("row_id", Text, primary_key=True),
        Column("served_at", Double, nullable=False),
        Column("raw", JSON, nullable=False),
        Column("outcome", JSON),
    )
    op.create_index("ix_kept_predictions_age", "kept_predictions", ["model_id", "served_at"])
    op.add_column("models", Column("task", Text))
    op.add_column("models", Column("search_text", Text))
    models = table(
        "models", *map(column, ("id", "name", "task", "search_text")), column("description", JSON)
    )
    connection = op.get_bind()
    for key in connection.scalars(select(models.c.id)).all():
        own = models.c.id == key
        name, known = connection.execute(
            select(models.c.name, models.c.description).where(own)
        ).one()
        words = [name or "", *known.get("tags", ()), known.get("target") or ""]
        text = "\n".join(words).casefold().replace("\0", "")
        connection.execute(
            update(models).where(own).values(task=known.get("task"), search_text=text)
        )
