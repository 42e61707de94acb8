import asyncio
import sys

import pytest

from pleat.database import leases
from pleat.database.leases import lease, released
from pleat.database.tables import leases as table

HOLDER = """
import asyncio, sys
from pleat.database import Database, leases

async def main():
    leases.SECONDS = 1
    async with leases.lease(Database(sys.argv[1]), "job") as mine:
        print(mine, flush=True)
        await asyncio.sleep(100)

asyncio.run(main())
"""


async def is_free(database, name="job"):
    async with lease(database, name) as mine:
        return mine


async def step_clock_back(database, seconds):
    later = table.update().values(expires_at=table.c.expires_at + seconds)
    await database.write(lambda connection: connection.execute(later))


async def rows(database):
    return await database.read(lambda connection: connection.execute(table.select()).all())


async def test_one_of_many_takers_on_two_replicas_gets_it(replicas, cleanup):
    takers = [cleanup.enter_async_context(lease(replicas[n % 2], "job")) for n in range(12)]
    assert sum(await asyncio.gather(*takers)) == 1
    assert await is_free(replicas[0], "another job")
    assert b"job" not in (await rows(replicas[0]))[0].name


async def test_a_waiter_goes_on_when_the_holder_is_done(replicas):
    async with lease(replicas[0], "job"):
        waiter = asyncio.create_task(released(replicas[1], "job"))
        assert not await is_free(replicas[1])
        await asyncio.sleep(0.1)
        assert not waiter.done()
    await waiter
    assert await is_free(replicas[1])
    assert await rows(replicas[0]) == []


async def test_a_cancelled_holder_gives_it_back(replicas):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit, lease(replicas[0], "job"):
            limit.reschedule(0)
            await asyncio.sleep(100)
    assert await is_free(replicas[1])


@pytest.mark.parametrize("step", [0, 3600])
async def test_a_living_holder_keeps_it(replicas, monkeypatch, step):
    monkeypatch.setattr(leases, "SECONDS", 2)
    async with lease(replicas[0], "job"):
        await step_clock_back(replicas[0], step)
        assert not await is_free(replicas[1])
        await asyncio.sleep(2.2)
        assert not await is_free(replicas[1])


@pytest.mark.parametrize("step", [0, 3600])
async def test_a_killed_holder_loses_it(replicas, database_url, monkeypatch, step):
    monkeypatch.setattr(leases, "SECONDS", 1)
    holder = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLDER, database_url, stdout=asyncio.subprocess.PIPE
    )
    took = await holder.stdout.readline()
    holder.kill()
    await holder.wait()
    assert took == b"True\n"
    await step_clock_back(replicas[0], step)

    await asyncio.wait_for(released(replicas[0], "job"), 20)
    assert await is_free(replicas[0])
    assert await rows(replicas[0]) == []
