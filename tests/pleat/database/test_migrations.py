import asyncio

import pytest
from sqlalchemy import inspect, text

from pleat.database import Database
from pleat.errors import StartError

ADD_TAGS = "op.create_table('tags', sa.Column('tag', sa.Text))"


async def tables(database):
    return set(await database.read(lambda connection: inspect(connection).get_table_names()))


async def test_only_the_missing_revisions_run(database, revisions):
    await database.migrate(revisions(), "notes")
    await database.migrate(revisions(ADD_TAGS), "notes")
    await database.migrate(revisions(ADD_TAGS), "notes")
    assert await tables(database) == {"notes", "notes_version", "tags"}


async def test_a_revision_that_fails_leaves_nothing_half_done(database, revisions):
    with pytest.raises(StartError):
        await database.migrate(revisions(ADD_TAGS, ADD_TAGS), "notes")
    assert await tables(database) == set()


async def test_a_newer_database_is_refused(database, revisions):
    await database.migrate(revisions(ADD_TAGS), "notes")
    with pytest.raises(StartError, match=r"newer release.* r2.* r1"):
        await database.migrate(revisions(), "notes")
    version = await database.read(lambda each: each.scalar(text("SELECT * FROM notes_version")))
    assert version == "r2"


async def test_many_can_migrate_at_once(database_url, revisions, cleanup):
    folder = revisions("op.execute(\"INSERT INTO notes VALUES ('once', 1)\")", ADD_TAGS)
    databases = [Database(database_url) for _ in range(6)]
    for database in databases:
        cleanup.callback(database.close)
    await asyncio.gather(*(database.migrate(folder, "notes") for database in databases))
    assert await tables(databases[0]) == {"notes", "notes_version", "tags"}


async def test_a_folder_that_does_not_exist_is_named(tmp_path, revisions, cleanup):
    database = Database(f"sqlite:///{tmp_path}/missing/pleat.db")
    cleanup.callback(database.close)
    with pytest.raises(StartError, match=r"database_url: .*missing/pleat\.db: unable to open"):
        await database.migrate(revisions(), "notes")


@pytest.mark.postgres
async def test_a_wrong_password_is_not_repeated(postgres, postgres_url, revisions, cleanup):
    database = Database(postgres_url.replace(postgres.password, "wrong-horse"))
    cleanup.callback(database.close)
    with pytest.raises(StartError, match="password authentication failed") as caught:
        await database.migrate(revisions(), "notes")
    assert "wrong-horse" not in str(caught.value)
