"""Every RPC of the ledger, by its size: `python -m benchmarks ledger [--postgres]`."""

import argparse
import os
import random
import tempfile
import time
from contextlib import ExitStack
from functools import partial

from sqlalchemy import Connection, select

from benchmarks import processes
from benchmarks.calls import Timer, columns
from distill_service.ledger.tables import owners, proposals
from pleat.database import Database
from tests.support.chats import system, user, words
from tests.support.postgres import Postgres

SIZES = (10_000, 1_000_000)
_PER_USER = 100
_IMPORTED, _SEARCHED = 100_000, 5000
_SAID = [system("Be brief."), user("Please fix it.")]


def add_users(numbers: range, connection: Connection) -> None:
    """Copies the first proposal, since a million calls of `Propose` would take hours."""
    model = connection.execute(select(proposals).limit(1)).one()._asdict()
    del model["seq"]
    for number in numbers:
        scope = {"tenant": "", "user_id": str(number)}
        owner = connection.scalar(owners.insert().returning(owners.c.seq), scope)
        keys = [os.urandom(16) for _ in range(_PER_USER)]
        rows = [{"id": key.hex(), "name_key": key, "fact_key": key, "owner": owner} for key in keys]
        connection.execute(proposals.insert(), [model | row for row in rows])


async def one_user(timer: Timer, number: int) -> None:
    client, time_ = timer.using(user=str(number)), timer.time
    new = (await time_("`Propose`", client.propose(_SAID, conversation_id="new"))).proposals[0]
    await time_("`ListProposals`, a user's", client.list_proposals("pending"))
    await time_("`ListProposals`, the tenant's", client.list_proposals("pending", all_users=True))
    await time_("`GetProposal`", client.get_proposal(new.id))
    await time_("`ResolveProposal`", client.resolve_proposal(new.id, "approve"))
    (fact,) = await time_("`ListFacts`", client.list_facts())
    await time_("`Forget`, a fact", client.forget_facts(fact_id=fact.id))
    await time_("`Forget`, a user", client.forget_facts(whole_user=True))


async def many_facts(timer: Timer) -> None:
    """Time an import, and searches of one user's facts with and without a change before them."""
    rng = random.Random(0)
    facts = [
        {"name": words(2, rng.randrange(500)), "value": f"{words(6, number)} {number}"}
        for number in range(_IMPORTED)
    ]
    start = time.perf_counter()
    added = (await timer.using(user="importer").add_facts(facts)).added
    print(f"`AddFacts` stored {added:,} facts in {time.perf_counter() - start:.1f} s.\n")
    timer.at_stub.clear()
    client = timer.using(user="searcher")
    await client.add_facts(facts[:_SEARCHED])
    for number in range(21):
        await client.add_facts([facts[_SEARCHED + number]])
        timer.at_stub.clear()
        for when in "after a change", "unchanged":
            search = client.list_facts(query=words(8, _IMPORTED + number), limit=50)
            await timer.time(f"`ListFacts` with a query, {when}", search)
    print(columns({f"{_SEARCHED:,} facts": timer.column()}))


async def run(database_url: str, sizes: list[int]) -> None:
    results, users, database = {}, 0, Database(database_url)
    async with (
        processes.upstream() as upstream,
        processes.services(upstream, database_url) as services,
    ):
        async with Timer(services) as client:
            await client.propose(_SAID)
            await many_facts(client)
        for size in sizes:
            while users * _PER_USER < size:
                await database.write(partial(add_users, range(users, users + 50)), bulk=True)
                users += 50
            async with Timer(services) as timer:
                for number in range(users - 21, users):
                    await one_user(timer, number)
                results[f"{size:,} proposals"] = timer.column()
    database.close()
    print(columns(results))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="start one, in place of SQLite")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="in proposals")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        if arguments.postgres:
            url = stack.enter_context(Postgres()).new_database()
        else:
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/pleat.db"
        await run(url, arguments.sizes)
