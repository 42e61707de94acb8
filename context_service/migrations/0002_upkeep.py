"""A count that lets `Forget` delete a row unread, and an index for retention."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    entries = sa.Column("entries", sa.Integer, nullable=False, server_default="0")
    op.add_column("context_conversations", entries)
    op.create_index("context_conversations_by_age", "context_conversations", ["updated_at"])
    # Each summary and layout has one `budget`, and a clear marker has `marks`.
    op.execute(
        """UPDATE context_conversations SET entries =
           (length(record) - length(replace(record, '"budget"' || ':', ''))) / 9
           + (length(record) - length(replace(record, '"marks"' || ':', ''))) / 8"""
    )
