"""The ledger's first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SEQ = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
WAITING = sa.text("waiting_since IS NOT NULL")


def upgrade() -> None:
    op.create_table(
        "distill_owners",
        sa.Column("seq", SEQ, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("distill_owners_scope", "distill_owners", ["tenant", "user_id"], unique=True)
    op.create_table(
        "distill_facts",
        sa.Column("seq", SEQ, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("owner", SEQ, nullable=False),
        sa.Column("name_key", sa.LargeBinary(), nullable=False),
        sa.Column("fact_key", sa.LargeBinary(), nullable=False),
        sa.Column("proposal", SEQ, nullable=False),
        sa.ForeignKeyConstraint(["owner"], ["distill_owners.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("distill_facts_id", "distill_facts", ["id"], unique=True)
    op.create_index("distill_facts_name", "distill_facts", ["owner", "name_key", "proposal"])
    op.create_index("distill_facts_once", "distill_facts", ["owner", "fact_key"], unique=True)
    op.create_index("distill_facts_owner", "distill_facts", ["owner", "seq"])
    op.create_table(
        "distill_marks",
        sa.Column("owner", SEQ, nullable=False),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("mark", sa.LargeBinary(), nullable=False),
        sa.Column("capped_at", sa.Integer()),
        sa.ForeignKeyConstraint(["owner"], ["distill_owners.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("owner", "conversation_id", "mark"),
    )
    op.create_table(
        "distill_proposals",
        sa.Column("seq", SEQ, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("owner", SEQ, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("batch", sa.LargeBinary(), nullable=False),
        sa.Column("name_key", sa.LargeBinary(), nullable=False),
        sa.Column("fact_key", sa.LargeBinary()),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("confidence", sa.Double()),
        sa.Column("turns", sa.Text(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.Column("grounded", sa.Boolean(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("replaces", SEQ),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("waiting_since", sa.BigInteger()),
        sa.Column("decided_at", sa.BigInteger()),
        sa.Column("reviewer", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("edited_value", sa.Text()),
        sa.Column("fact", SEQ),
        sa.ForeignKeyConstraint(["owner"], ["distill_owners.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "distill_proposals_batch", "distill_proposals", ["owner", "conversation_id", "batch"]
    )
    op.create_index("distill_proposals_fact", "distill_proposals", ["fact"])
    op.create_index("distill_proposals_id", "distill_proposals", ["id"], unique=True)
    op.create_index(
        "distill_proposals_name",
        "distill_proposals",
        ["owner", "name_key", "seq"],
        sqlite_where=WAITING,
        postgresql_where=WAITING,
    )
    op.create_index(
        "distill_proposals_once", "distill_proposals", ["owner", "fact_key"], unique=True
    )
    op.create_index("distill_proposals_owner", "distill_proposals", ["owner", "seq"])
    op.create_index(
        "distill_proposals_owner_status", "distill_proposals", ["owner", "status", "seq"]
    )
    op.create_index("distill_proposals_tenant", "distill_proposals", ["tenant", "seq"])
    op.create_index(
        "distill_proposals_tenant_status", "distill_proposals", ["tenant", "status", "seq"]
    )
    op.create_index(
        "distill_proposals_waiting",
        "distill_proposals",
        ["waiting_since"],
        sqlite_where=WAITING,
        postgresql_where=WAITING,
    )
    op.create_table(
        "distill_runs",
        sa.Column("seq", SEQ, nullable=False),
        sa.Column("owner", SEQ, nullable=False),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("queue", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["owner"], ["distill_owners.seq"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("distill_runs_queue", "distill_runs", ["owner", "queue", "seq"])
