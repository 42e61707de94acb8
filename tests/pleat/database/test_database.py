import asyncio
import contextlib
import random
import sqlite3
import threading
import traceback

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, Text, select
from sqlalchemy.exc import IntegrityError

from pleat.database import Database, insert, scrubber
from pleat.errors import PleatError
from tests.support.event_loop import eventually

notes = Table("notes", MetaData(), Column("name", Text, primary_key=True), Column("count", Integer))


def add(name):
    return lambda connection: connection.execute(notes.insert().values(name=name, count=0))


def names(connection):
    return list(connection.scalars(select(notes.c.name).order_by(notes.c.name)))


@pytest.fixture
def opened(revisions, cleanup):
    async def open_database(url, **options):
        with contextlib.closing(Database(url)) as patient:
            await patient.migrate(revisions(), "notes")
        return cleanup.enter_context(contextlib.closing(Database(url, **options)))

    return open_database


async def assert_unavailable(*calls):
    for result in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(result, PleatError)
        assert result.reason == "STORE_UNAVAILABLE"


async def test_a_peek_sees_another_process_s_write_at_once(opened, database_url):
    one, other = await opened(database_url), await opened(database_url)
    assert await one.peek(names) == []
    await other.write(add("a"))
    assert await one.peek(names) == await one.read(names) == ["a"]


async def test_a_write_that_raises_is_undone(opened, database_url):
    def fail(connection):
        add("a")(connection)
        raise LookupError

    database = await opened(database_url)
    with pytest.raises(LookupError):
        await database.write(fail)
    assert await database.read(names) == []


async def test_writers_that_read_first_lose_no_update(opened, database_url):
    def count_one(connection):
        connection.execute(
            insert(connection, notes).values(name="n", count=0).on_conflict_do_nothing()
        )
        count = connection.scalar(select(notes.c.count).with_for_update())
        connection.execute(notes.update().values(count=count + 1))
        return count

    databases = [await opened(database_url) for _ in range(2)]
    counts = await asyncio.gather(*(each.write(count_one) for each in databases * 25))
    assert sorted(counts) == list(range(50))


async def test_a_read_sees_one_moment(opened, database_url):
    database = await opened(database_url)
    loop = asyncio.get_running_loop()

    def twice(connection):
        before = names(connection)
        asyncio.run_coroutine_threadsafe(database.write(add("a")), loop).result()
        return before, names(connection)

    assert await database.read(twice) == ([], [])


async def test_errors_hold_no_values(opened, database_url):
    database = await opened(database_url)
    secret = "my-private-" + "words"
    await database.write(add(secret))
    with pytest.raises(IntegrityError) as caught:
        await database.write(add(secret))
    assert secret not in "".join(traceback.format_exception(caught.value))


async def test_a_write_that_has_begun_outlives_its_caller(opened, database_url):
    database = await opened(database_url)
    begun, release = threading.Event(), threading.Event()

    def slow(connection):
        add("a")(connection)
        begun.set()
        release.wait()

    call = asyncio.create_task(database.write(slow))
    await asyncio.to_thread(begun.wait)
    call.cancel()
    release.set()
    with pytest.raises(IntegrityError):
        await database.write(add("a"))


async def test_sqlite_files_are_private(opened, sqlite_url, tmp_path):
    await (await opened(sqlite_url)).write(add("a"))
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("pleat.db*")}
    assert modes == {"pleat.db": 0o600, "pleat.db-wal": 0o600, "pleat.db-shm": 0o600}


@pytest.mark.parametrize("when", ["at once", "after a delay", "on closing"])
async def test_scrubbed_text_leaves_sqlite_s_files(opened, sqlite_url, tmp_path, monkeypatch, when):
    """Rows of many owners share pages, and leave copies as they are moved between them."""
    if when != "at once":
        monkeypatch.setattr(scrubber, "SMALL_BYTES", 0)
    if when == "after a delay":
        monkeypatch.setattr(scrubber, "DELAY_SECONDS", 0.05)
    database = await opened(sqlite_url)
    chance = random.Random(1)
    rows = [
        {"name": f"{chance.random()} {'gone' if n % 5 else 'kept'} {'x' * chance.randrange(300)}"}
        for n in range(5000)
    ]
    await database.write(lambda connection: connection.execute(notes.insert(), rows))
    await database.write(lambda c: c.execute(notes.delete().where(notes.c.name.contains("gone"))))
    await database.scrub()

    def copies(text):
        return sum(path.read_bytes().count(text) for path in tmp_path.glob("pleat.db*"))

    if when == "on closing":
        assert 0 < copies(b"gone") < 400
        database.close()
    elif when == "after a delay":
        await eventually(lambda: not copies(b"gone"))
    assert not copies(b"gone")
    assert len(await (await opened(sqlite_url)).read(names)) == 1000


async def test_a_locked_sqlite_file_fails_writes_and_heals(opened, sqlite_url, tmp_path):
    database = await opened(sqlite_url, seconds=1)
    with contextlib.closing(sqlite3.connect(tmp_path / "pleat.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        await assert_unavailable(*(database.write(add(str(n))) for n in range(20)))
        assert await database.peek(names) == []
    await database.write(add("a"), bulk=True)
    assert await database.peek(names) == ["a"]


@pytest.mark.postgres
@pytest.mark.parametrize("fault", ["down", "frozen"])
async def test_a_postgres_outage_fails_calls_and_heals(opened, postgres, postgres_url, fault):
    database = await opened(postgres_url, seconds=3)
    await database.write(add("a"))
    with getattr(postgres, fault)():
        await assert_unavailable(
            database.write(add("b")), database.read(names), *map(database.peek, [names] * 20)
        )
    assert await database.peek(names) == ["a"]


@pytest.mark.postgres
async def test_a_postgres_restart_between_calls_goes_unnoticed(opened, postgres, postgres_url):
    database = await opened(postgres_url)
    await database.write(add("a"))
    with postgres.down():
        pass
    await database.write(add("b"))
    assert await database.peek(names) == ["a", "b"]


@pytest.mark.postgres
async def test_a_deadlocked_write_is_run_again(opened, postgres_url):
    database = await opened(postgres_url)
    both_hold_one = threading.Barrier(2)
    waited = set()

    def count(first, second):
        def run(connection):
            for name in (first, second):
                one_more = notes.update().values(count=notes.c.count + 1)
                connection.execute(one_more.where(notes.c.name == name))
                if first not in waited:
                    waited.add(first)
                    both_hold_one.wait()

        return database.write(run)

    await asyncio.gather(database.write(add("a")), database.write(add("b")))
    await asyncio.gather(count("a", "b"), count("b", "a"))
    assert await database.read(lambda each: list(each.scalars(select(notes.c.count)))) == [2, 2]
