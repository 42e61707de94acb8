import asyncio
import itertools

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from pleat.errors import PleatError
from tests.support.chats import turns, user
from tests.support.event_loop import eventually
from tests.support.lockers import stating
from tests.support.model_server import Gate, Say


async def open_stream(pleat, model_server):
    gate = Gate()
    model_server.model("m").script(Say(["Hello, ", gate, "world"]))
    reply = asyncio.create_task(pleat.client.reply([user("Hi")], model="m"))
    await gate.reached()
    return gate, reply


async def test_sigterm_turns_health_off_and_lets_streams_finish(replica, sqlite_url, model_server):
    pleat = await replica(sqlite_url)
    health = HealthStub(pleat.channels["distill"]).Watch(HealthCheckRequest())
    assert (await health.read()).status == HealthCheckResponse.SERVING
    gate, reply = await open_stream(pleat, model_server)
    pleat.process.terminate()
    assert (await health.read()).status == HealthCheckResponse.NOT_SERVING
    health.cancel()
    gate.open()
    assert (await reply).message["content"] == "Hello, world"
    assert await pleat.process.wait() == 0
    assert len(pleat.logs()) == len(pleat.log.read_text().splitlines())  # All of it is JSON.
    assert {line["level"] for line in pleat.logs()} == {"info"}


async def test_a_second_signal_does_not_wait(spawn, models, model_server):
    pleat = await spawn("context", models=models, shutdown_seconds=3600)
    _, reply = await open_stream(pleat, model_server)
    pleat.process.terminate()
    await eventually(lambda: pleat.logs("stopping"))
    assert await pleat.stop() == 0
    with pytest.raises(PleatError) as caught:
        await reply
    assert caught.value.reason.status == "UNAVAILABLE"
    assert {line["level"] for line in pleat.logs()} == {"info"}


async def test_kill_9_during_writes_loses_nothing_acknowledged(replica, database_url):
    pleat = await replica(database_url)
    numbers, approved, summaries = itertools.count(), {}, {}

    async def decide():
        for n in numbers:
            client = pleat.client.using(user=str(n))
            (proposal,) = (await client.propose(stating(n))).proposals
            approved[n] = await client.resolve_proposal(proposal.id, "approve")

    async def fold():
        for n in numbers:
            folded = await pleat.client.compact(turns(4), model="m", conversation_id=str(n))
            summaries[n] = folded.summary

    writers = asyncio.gather(*(work() for work in [decide, fold] * 4), return_exceptions=True)
    await eventually(lambda: min(len(approved), len(summaries)) >= 10 or writers.done())
    await pleat.kill()
    assert {error.reason.status for error in await writers} == {"UNAVAILABLE"}

    client = (await replica(database_url)).client
    for n, proposal in approved.items():
        assert await client.using(user=str(n)).get_proposal(proposal.id) == proposal
        assert [fact.value for fact in await client.using(user=str(n)).list_facts()] == [
            f"shade{n}"
        ]
    for n, summary in summaries.items():
        assert summary.text
        assert await client.get_summary(conversation_id=str(n)) == summary
