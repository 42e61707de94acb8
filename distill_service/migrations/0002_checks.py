"""Checks, retractions, expiry and the time at which a fact was said. Leases replace `runs`."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TABLE = "distill_proposals"


def upgrade() -> None:
    for flag in ("checked", "doubted", "retracts"):
        op.add_column(TABLE, sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column(TABLE, sa.Column("said_at", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column(TABLE, sa.Column("expires_at", sa.BigInteger))
    # An approved row gives up its key, so that a value which a reviewer edited can be proposed.
    op.execute(
        "UPDATE distill_proposals "
        "SET said_at = created_at, fact_key = CASE WHEN fact IS NULL THEN fact_key END"
    )
    for whose in ("owner", "tenant"):
        for suffix, columns in ("", [whose]), ("_status", [whose, "status"]):
            op.drop_index(f"{TABLE}_{whose}{suffix}", TABLE)
            op.create_index(f"{TABLE}_{whose}{suffix}", TABLE, [*columns, "doubted", "seq"])
        op.create_index(f"{TABLE}_{whose}_decided", TABLE, [whose, "status", "decided_at", "seq"])
    op.drop_table("distill_runs")
