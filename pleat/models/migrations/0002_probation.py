"""How long each limit was learned for. It is unknown for rows of format 1."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("model_limits", sa.Column("seconds", sa.Double))
