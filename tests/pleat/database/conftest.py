import contextlib

import pytest

from pleat.database import MIGRATIONS, Database

REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = {revision!r}, {previous!r}

def upgrade():
    {body}
"""
NOTES = (
    "op.create_table('notes', sa.Column('name', sa.Text, primary_key=True), "
    "sa.Column('count', sa.Integer))"
)


@pytest.fixture
def revisions(tmp_path):
    """Writes a folder whose first revision makes `notes`, with one more for each body given."""

    def write(*bodies):
        folder = tmp_path / f"revisions_{len(bodies)}"
        folder.mkdir(exist_ok=True)
        for number, body in enumerate([NOTES, *bodies], 1):
            previous = f"r{number - 1}" if number > 1 else None
            text = REVISION.format(revision=f"r{number}", previous=previous, body=body)
            (folder / f"r{number}.py").write_text(text)
        return folder

    return write


@pytest.fixture
async def replicas(database_url, revisions, cleanup):
    """Two replicas' handles on one database, which has the shared tables and `notes`."""
    both = [cleanup.enter_context(contextlib.closing(Database(database_url))) for _ in range(2)]
    await both[0].migrate(MIGRATIONS, "database")
    await both[0].migrate(revisions(), "notes")
    return both
