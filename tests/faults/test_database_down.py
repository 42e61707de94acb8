import asyncio

import pytest

from pleat.errors import PleatError
from tests.support.chats import assistant, user
from tests.support.lockers import stating

pytestmark = pytest.mark.postgres
CLEARED = [user("My diagnosis is private."), assistant("Understood.")]


@pytest.mark.parametrize("fault", ["down", "frozen"])
async def test_calls_fail_safely_and_recover(replica, postgres, postgres_url, model_server, fault):
    pleat = await replica(postgres_url)
    client = pleat.client
    await client.clear(CLEARED, conversation_id="c")

    def calls():
        chat = [*CLEARED, user("Hello again")]
        return [
            client.reply(chat, model="m", conversation_id="c"),
            client.fit(chat, model="m", conversation_id="c"),
            client.get_summary(conversation_id="c"),
            client.propose(stating(1)),
            client.list_facts(),
            client.forget_context(conversation_id="other"),
        ]

    with getattr(postgres, fault)():
        errors, metrics = await asyncio.gather(
            asyncio.gather(*calls(), return_exceptions=True), pleat.metrics()
        )
    assert all(isinstance(error, PleatError) for error in errors)
    assert {error.reason for error in errors} == {"STORE_UNAVAILABLE"}
    assert "grpc_server_handled_total" in metrics
    assert model_server.model("m").calls == []

    await asyncio.gather(*calls())
    (sent,) = model_server.model("m").calls
    assert "diagnosis" not in sent.text
    assert postgres.password not in f"{errors} {pleat.log.read_text()} {await pleat.metrics()}"
