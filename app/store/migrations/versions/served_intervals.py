"""Keep the interval that was served with a prediction, so that its coverage can be measured."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    """Add a column that is null in the earlier rows, so that none of them is rewritten."""
    op.add_column("kept_predictions", Column("served_interval", Text))
