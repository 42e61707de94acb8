import asyncio

import pytest
from sqlalchemy import inspect, text

from pleat.context.v1.context_pb2 import WINDOW_SOURCE_LEARNED
from pleat.errors import PleatError
from tests.support.chats import all_text, turns, user
from tests.support.event_loop import eventually
from tests.support.lockers import stating
from tests.support.model_server import Gate, Say


async def test_replicas_start_together_and_share_everything(replica, database_url, model_server):
    one, other = (each.client for each in await asyncio.gather(*map(replica, [database_url] * 2)))
    chat = [*turns(4), user("And now?")]
    options = {"model": "m", "conversation_id": "c"}

    async def sent_by_other():
        return all_text((await other.fit(chat, **options)).messages)

    assert "question 0" in await sent_by_other()
    summary = (await one.compact(chat, **options)).summary
    assert await other.get_summary(chat, conversation_id="c") == summary
    assert summary.text in await sent_by_other()

    await one.clear(chat[:-1], conversation_id="c")
    assert await sent_by_other() == "user\nAnd now?"

    await one.forget_context(conversation_id="c")
    assert await other.get_summary(conversation_id="c") is None

    model_server.model("m", window=1500)
    await one.reply([*turns(10), user("And now?")], model="m")

    async def learned():
        report = (await other.fit(chat, model="m")).report
        return (report.window, report.window_source) == (1500, WINDOW_SOURCE_LEARNED)

    await eventually(learned)

    asked = (each.propose(stating(1), conversation_id="c") for each in (one, other))
    (proposal,), (same,) = (each.proposals for each in await asyncio.gather(*asked))
    assert proposal.id == same.id
    decisions = await asyncio.gather(
        one.resolve_proposal(proposal.id, "approve"),
        other.resolve_proposal(proposal.id, "reject"),
        return_exceptions=True,
    )
    assert [each.reason for each in decisions if isinstance(each, PleatError)] == [
        "ALREADY_DECIDED"
    ]
    assert await one.list_facts() == await other.list_facts()
    await other.forget_facts(whole_user=True)
    assert not (await one.list_proposals()).proposals

    gates = Gate(), Gate()
    model_server.model("summariser").script(Say("Too late.", gate=gates[0]))
    model_server.model("utility_model").script(Say("[]", gate=gates[1]))
    overtaken = asyncio.gather(
        one.compact(chat, **options), one.propose(stating(2)), return_exceptions=True
    )
    for gate, forget in zip(gates, (other.forget_context, other.forget_facts), strict=True):
        await gate.reached()
        await forget(whole_user=True)
        gate.open()
    assert [error.reason for error in await overtaken] == ["SUPERSEDED"] * 2
    assert await one.get_summary(conversation_id="c") is None


async def test_a_newer_database_is_refused_before_any_table_is_made(spawn, database, database_url):
    def from_the_future(connection):
        connection.execute(text("CREATE TABLE distill_version (version_num TEXT)"))
        connection.execute(text("INSERT INTO distill_version VALUES ('9999')"))

    await database.write(from_the_future)
    with pytest.raises(RuntimeError, match=r"^pleat: The database was written by a newer release"):
        await spawn(database_url=database_url)
    tables = await database.read(lambda connection: inspect(connection).get_table_names())
    assert tables == ["distill_version"]
