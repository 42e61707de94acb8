"""Every RPC of the ledger, by its size: `python -m benchmarks.ledger [--postgres]`."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from functools import partial

import uvloop
from sqlalchemy import Connection, select

from benchmarks import processes
from benchmarks.calls import Timer, columns
from distill_service.ledger.tables import owners, proposals
from pleat.database import Database
from tests.support.chats import system, user
from tests.support.postgres import Postgres

SIZES = (10_000, 1_000_000)
_PER_USER = 100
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


async def main(database_url: str) -> None:
    results, users, database = {}, 0, Database(database_url)
    async with (
        processes.upstream() as upstream,
        processes.services(upstream, database_url) as services,
    ):
        async with Timer(services) as client:
            await client.propose(_SAID)
        for size in SIZES:
            while users * _PER_USER < size:
                await database.write(partial(add_users, range(users, users + 50)), bulk=True)
                users += 50
            async with Timer(services) as timer:
                for number in range(users - 21, users):
                    await one_user(timer, number)
                results[f"{size:,} proposals"] = timer.column()
    database.close()
    print(columns(results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="start one, in place of SQLite")
    with ExitStack() as stack:
        if parser.parse_args().postgres:
            url = stack.enter_context(Postgres()).new_database()
        else:
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/pleat.db"
        uvloop.run(main(url))
