"""The migrations build the tables that the code describes."""

import sys

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Table

PACKAGES = ("pleat.", "context_service.", "distill_service.")


async def test_the_migrated_schema_is_the_codes(serve, database, database_url):
    await serve(database_url=database_url)
    modules = [module for name, module in sys.modules.items() if name.startswith(PACKAGES)]
    described = {v.metadata for m in modules for v in vars(m).values() if isinstance(v, Table)}

    def differences(connection):
        options = {"include_name": lambda name, *_: not (name or "").endswith("_version")}
        return compare_metadata(MigrationContext.configure(connection, opts=options), [*described])

    assert await database.read(differences) == []
