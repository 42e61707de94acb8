"""PgBouncer's transaction mode gives each transaction whichever server connection is free."""

import asyncio

import pytest

from pleat.database.forgetting import check_fence, forget
from pleat.database.leases import lease
from pleat.errors import PleatError
from tests.support.chats import gist, turns, user
from tests.support.lockers import proposing, stating

pytestmark = pytest.mark.postgres


@pytest.fixture
def database_url(postgres, postgres_url):
    with postgres.behind_pgbouncer(postgres_url) as url:
        yield url


async def test_two_replicas_migrate_chat_fold_propose_and_forget(serve, model_server, database_url):
    model_server.model("s").default = gist
    model_server.model("u").default = proposing
    models = {
        "m": model_server.settings("m", window=1500),
        "s": model_server.settings("s"),
        "utility_model": model_server.settings("u"),
    }
    settings = {"database_url": database_url, "models": models, "context": {"compact_model": "s"}}
    replicas = await asyncio.gather(serve(**settings), serve(**settings))

    async def use(number):
        client = replicas[number % 2].client.using(user=str(number))
        for length in range(1, 11):
            reply = await client.reply(
                [*turns(length), user("So?")], model="m", conversation_id="c"
            )
        assert reply.report.summary.text
        (proposal,) = (await client.propose(stating(number))).proposals
        await client.resolve_proposal(proposal.id, "approve")
        assert (await client.forget_context(whole_user=True)).conversations == 1
        assert (await client.forget_facts(whole_user=True)).facts == 1

    await asyncio.gather(*map(use, range(12)))


async def test_leases_and_fences_hold(replicas):
    one, other = replicas
    async with lease(one, "job") as first, lease(other, "job") as second:
        assert (first, second) == (True, False)

    key = ("context", "acme", "ana", "chat")
    await forget(one, key[:2], lambda _: None)
    with pytest.raises(PleatError, match="Forget"):
        await other.write(lambda connection: check_fence(connection, key, 0))
    for _ in range(6):  # No server connection was left holding a lock.
        await other.write(lambda connection: check_fence(connection, key, 1))
