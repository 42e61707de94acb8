"""The migrations build the tables that the code describes."""

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from context_service.store import conversations
from distill_service.ledger import tables
from pleat.models import windows


async def test_the_migrated_schema_is_the_codes(serve, database, database_url):
    await serve(database_url=database_url)

    def differences(connection):
        options = {"include_name": lambda name, *_: not (name or "").endswith("_version")}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(
            context, [conversations.metadata, tables.metadata, windows.metadata]
        )

    assert await database.read(differences) == []
