import asyncio
import random
import threading

import pytest
import sqlalchemy as sa

from pleat.database import forgetting
from pleat.database.forgetting import FENCE, check_fence, forget, read_fence
from pleat.database.tables import forgets
from pleat.errors import PleatError
from tests.support.event_loop import eventually

KEY = ("context", "acme", "ana", "chat-1")
notes = sa.table("notes", sa.column("name"))


def delete_notes(connection):
    return connection.execute(notes.delete()).rowcount


async def stores(database, fence, key=KEY, name="note", then=lambda: None):
    def write(connection):
        check_fence(connection, key, fence)
        connection.execute(notes.insert().values(name=name))
        then()

    try:
        await database.write(write)
    except PleatError as error:
        assert error.reason == "SUPERSEDED"
        return False
    return True


async def everything(database, table):
    return await database.read(lambda connection: connection.execute(table.select()).all())


@pytest.mark.parametrize("target", [KEY, KEY[:3], KEY[:2]])
async def test_a_forget_stops_the_calls_that_began_before_it(replicas, target):
    one, other = replicas
    before = await one.peek(read_fence)
    await forget(other, target, delete_notes)
    assert not await stores(one, before)
    assert await stores(one, await one.peek(read_fence))


async def test_a_forget_of_anything_else_stops_nothing(replicas):
    one, other = replicas
    fence = await one.peek(read_fence)
    for target in [
        ("distill", "acme"),
        ("context", "other"),
        ("context", "acmeana"),
        ("context", "acme", ""),
        (*KEY[:3], "chat-2"),
    ]:
        await forget(other, target, delete_notes)
    assert await stores(one, fence)


async def test_a_forget_that_fails_stops_nothing(replicas):
    with pytest.raises(ZeroDivisionError):
        await forget(replicas[0], KEY, lambda _: 1 / 0)
    assert await stores(replicas[1], 0)


async def test_the_fence_and_a_row_are_read_in_one_statement(replicas):
    one, other = replicas
    name = notes.select().where(notes.c.name == sa.bindparam("name")).scalar_subquery()
    query = sa.select(FENCE, name)
    assert await one.peek_row(query, name="note") == (0, None)
    await forget(other, KEY, delete_notes)
    await stores(other, 1)
    assert await one.peek_row(query, name="note") == (1, "note")


async def test_a_forget_waits_for_a_write_that_has_passed_the_fence(replicas):
    passed, go_on = threading.Event(), threading.Event()
    write = asyncio.create_task(stores(replicas[0], 0, then=lambda: (passed.set(), go_on.wait(20))))
    await eventually(passed.is_set)
    deleted = asyncio.create_task(forget(replicas[1], KEY[:2], delete_notes))
    await asyncio.sleep(0.2)
    go_on.set()
    assert (await write, await deleted) == (True, 1)


async def test_nothing_outlives_a_forget_however_the_calls_interleave(replicas):
    chance = random.Random(1)

    async def soon(call):
        await asyncio.sleep(chance.random() / 100)
        return await call

    for _ in range(15):
        fence = await replicas[0].peek(read_fence)
        calls = [stores(replicas[n % 2], fence, name=str(n)) for n in range(6)]
        calls += [forget(replicas[1], KEY[: chance.randint(2, 4)], delete_notes)]
        calls += [forget(replicas[0], ("context", "other"), lambda _: None)]
        await asyncio.gather(*map(soon, calls))
        assert await everything(replicas[0], notes) == []


@pytest.mark.postgres
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_long_forget_holds_up_no_other_tenant(replicas):
    database = replicas[0]
    begun, go_on = threading.Event(), threading.Event()
    long = asyncio.create_task(forget(database, KEY[:2], lambda _: (begun.set(), go_on.wait(30))))
    await eventually(begun.is_set)
    try:
        assert not any(await asyncio.gather(*(stores(database, 0) for _ in range(10))))
        assert await stores(database, 0, ("context", "other", "bo", "chat"))
        assert await forget(database, ("context", "other"), delete_notes) == 1
        during = await database.peek(read_fence)
    finally:
        go_on.set()
    await long
    assert not await stores(database, during)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_the_files_are_scrubbed_even_if_the_caller_leaves(replicas, tmp_path):
    def files():
        return b"".join(path.read_bytes() for path in tmp_path.glob("pleat.db*"))

    await stores(replicas[0], 0, name="a private remark")
    assert b"a private remark" in files()
    caller = asyncio.create_task(forget(replicas[0], KEY, delete_notes))
    await asyncio.sleep(0)
    caller.cancel()
    await eventually(lambda: b"a private remark" not in files())
    assert b"acme" not in files() and b"chat-1" not in files()


async def test_the_log_keeps_only_recent_forgets_and_an_older_call_fails_safe(replicas):
    database = replicas[0]
    await forget(database, KEY, delete_notes)
    aged = forgets.update().values(ran_at=forgets.c.ran_at - forgetting.KEPT_SECONDS - 1)
    await database.write(lambda connection: connection.execute(aged))
    recent = await database.peek(read_fence)
    await forget(database, ("context", "other"), delete_notes)

    assert len(await everything(database, forgets)) == 1
    assert not await stores(database, 0)
    assert await stores(database, recent)
