"""Runs a folder of Alembic revisions, which needs no `alembic.ini` or `env.py`."""

import threading
from pathlib import Path

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from pleat.errors import StartError

_ALEMBIC_OP = threading.Lock()  # `alembic.op` is one object for the whole process.


class Migrations:
    def __init__(self, folder: Path, name: str) -> None:
        self._scripts = ScriptDirectory(folder, version_locations=[folder])
        self._name = name

    def pending(self, connection: Connection) -> list[str]:
        """Return the revisions still to run, oldest first. Fail on a newer release's tables."""
        known = [script.revision for script in self._scripts.walk_revisions()][::-1]
        current = self._context(connection).get_current_revision()
        if current is None:
            return known
        if current not in known:
            raise StartError(
                f"The database was written by a newer release of Pleat: its {self._name} tables "
                f"are at revision {current}, and this release knows up to {known[-1]}. "
                "It was not changed. Run the newer release, or restore a backup."
            )
        return known[known.index(current) + 1 :]

    def run(self, connection: Connection) -> None:
        context = self._context(connection)
        for revision in self.pending(connection):
            with _ALEMBIC_OP, Operations.context(context):
                self._scripts.get_revision(revision).module.upgrade()
            context.stamp(self._scripts, revision)

    def _context(self, connection: Connection) -> MigrationContext:
        options = {"version_table": f"{self._name}_version"}
        return MigrationContext.configure(connection, opts=options)
