"""The client against real services, both over gRPC and embedded."""

import socket
import subprocess
import sys
from contextlib import aclosing
from datetime import UTC, datetime

import pytest
import trustme

from pleat.chat.v1.chat_pb2 import Conversation
from pleat.client import Client, Delta, FitReport, PleatError, Reason, Reply, Tls
from pleat.distill.v1.distill_pb2 import PROPOSAL_STATUS_STALE
from pleat_app import embedded
from pleat_app.settings import Settings
from tests.pleat_gateway.chats import HI, WEATHER, long_chat, proposing, tool_round
from tests.support.chats import gist
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Refuse, Say
from tests.support.programs import run


@pytest.fixture
def model(model_server):
    return model_server.model("m")


@pytest.fixture
def models(model_server):
    return dict.fromkeys(["m", "utility_model"], model_server.settings("m", retries=0))


@pytest.fixture
def start(serve, models):
    return lambda **settings: serve(models=models, **settings)


@pytest.fixture(params=["grpc", "embedded"])
def connect(request, start, models, cleanup, sqlite_url):
    async def connect(**settings):
        if request.param == "grpc":
            return (await start(**settings)).client
        checked = Settings(database_url=sqlite_url, models=models, **settings)
        return await cleanup.enter_async_context(embedded(checked))

    return connect


@pytest.fixture
async def client(connect):
    return (await connect(distill={"check": False})).using(tenant="shop", user="u")


async def failure(call):
    with pytest.raises(PleatError) as caught:
        await call
    return caught.value


async def test_chat_yields_a_report_then_deltas_then_the_reply(client, model):
    model.script(Say("Hello"))
    report, delta, reply = [event async for event in client.chat(HI, model="m")]
    assert (type(report), type(reply), delta) == (FitReport, Reply, Delta(text="Hello"))
    assert reply.message == {"role": "assistant", "content": "Hello"}


async def test_a_reply_of_only_calls_still_has_a_content_key(client, model):
    model.script(Say(calls=[("c1", "look_up", "{}")], usage=False))
    reply = await client.reply(HI, model="m", tools=[WEATHER])
    assert (reply.message, reply.usage) == (tool_round("")[1], None)


async def test_closing_the_stream_stops_the_model(client, model):
    model.script(Say(["So far", Gate()]))
    async with aclosing(client.chat(HI, model="m")) as events:
        while not isinstance(await anext(events), Delta):
            pass
    await eventually(lambda: model.calls[0].closed)


async def test_fit_gives_back_dicts_of_any_size(client):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9_000_000}}
    messages = [*tool_round("Sunny"), {"role": "assistant", "content": "Sunny."}]
    messages.append({"role": "user", "content": [image], "cache_control": {"type": "ephemeral"}})
    assert (await client.fit(messages, model="m")).messages == messages


async def test_a_rejection_gives_a_smaller_prompt_and_usage_can_show_truncation(client):
    prompt = {"messages": long_chat(1500), "model": "m", "compact": False}
    first = await client.fit(**prompt)
    refusal = '{"error": {"message": "This model\'s maximum context length is 2000 tokens."}}'
    second = await client.fit(**prompt, rejection=(first, 400, refusal))
    assert second.report.tokens_after < second.report.window == 2000 < first.report.tokens_after
    assert await client.report_usage(first, {"prompt_tokens": 100})
    assert not await client.report_usage(second, {"prompt_tokens": 0, "completion_tokens": 0})
    true_usage = {"prompt_tokens": second.report.tokens_after, "prompt_tokens_details": None}
    assert not await client.report_usage(second, true_usage)


async def test_summaries_are_made_cleared_and_forgotten_within_their_scope(client, model):
    model.default, messages = gist, long_chat(10)
    made = await client.compact(messages, model="m", conversation_id="c", instructions="Keep dates")
    assert "Keep dates" in model.calls[0].text
    assert await client.get_summary(messages, conversation_id="c") == made.summary
    assert await client.using(user="").get_summary(messages, conversation_id="c") is None
    assert (await client.clear(messages, conversation_id="c")).cleared
    assert (await client.forget_context(conversation_id="c")).conversations == 1
    assert await client.get_summary(conversation_id="c") is None


async def test_a_proposal_becomes_a_fact_and_is_forgotten(client, model):
    model.default = proposing(("city", "Oslo"))
    assert [p.value for p in (await client.distill("List facts.", 1)).proposals] == ["Oslo"]
    said = [{"role": "user", "content": "I live in Oslo."}]
    (proposal,) = (await client.propose(said, at=datetime(2019, 3, 4, 12, tzinfo=UTC))).proposals
    assert "2019" in model.calls[-1].text
    assert await client.get_proposal(proposal.id) == proposal
    assert list((await client.list_proposals("pending")).proposals) == [proposal]

    await client.resolve_proposal(proposal.id, "approve", edited_value="Oslo, Norway")
    (fact,) = await client.list_facts()
    assert fact.value == "Oslo, Norway"
    two_targets = await failure(client.forget_facts(fact_id=fact.id, whole_tenant=True))
    assert two_targets.reason is Reason.INVALID_REQUEST
    assert (await client.forget_facts(fact_id=fact.id)).facts == 1


async def test_an_error_has_its_reason_and_retry_time(client, model):
    model.default = Refuse(429, "Slow down", {"Retry-After": "90"})
    error = await failure(client.reply(HI, model="m"))
    assert (error.reason, error.retry_after) == (Reason.RATE_LIMITED, 90)
    error = await failure(client.fit(HI, model="other"))
    assert (error.reason, error.retry_after) == (Reason.UNKNOWN_MODEL, None)


async def test_an_approval_from_an_old_screen_is_stale(client, model):
    (fact,) = (await client.add_facts([{"name": "city", "value": "Bergen"}])).facts
    model.default = proposing(("city", "Oslo"))
    (seen,) = (await client.propose([{"role": "user", "content": "I live in Oslo."}])).proposals
    assert seen.replaces == "Bergen"
    await client.update_fact(fact.id, value="Tromsø", replaces="Bergen")
    for _ in range(2):  # The first attempt brings the proposal up to date, but not the screen.
        decided = await client.resolve_proposal(seen.id, "approve", replaces=seen.replaces)
        assert decided.status == PROPOSAL_STATUS_STALE
    assert [each.value for each in await client.list_facts()] == ["Tromsø"]


async def test_facts_are_listed_searched_and_exported_across_pages(client):
    past = datetime(2019, 3, 4, tzinfo=UTC)
    facts = [{"name": f"locker {n}", "value": f"shade{n}"} for n in range(1100)]
    gone = {"name": "pet", "value": "a goldfish", "expires_at": past}
    assert (await client.add_facts([*facts, gone])).added == 1101
    assert [each.value for each in await client.list_facts()] == [f["value"] for f in facts]
    assert [len(await client.list_facts(limit=n)) for n in (0, 501)] == [0, 501]
    assert await client.list_facts(query="goldfish") == []
    (found,) = await client.list_facts(query="goldfish", include_expired=True)
    assert found.expires_at.ToDatetime(UTC) == past
    exported = await client.export_facts()
    assert (len(exported.facts), exported.next_page_token) == (1101, "")


async def test_the_stored_context_is_exported(client):
    await client.clear(HI, conversation_id="c")
    assert [each.id for each in (await client.export_context()).conversations] == ["c"]


async def test_messages_may_come_already_serialised(client):
    data = Conversation(messages=[{"role": "ROLE_USER", "content": "Hi"}]).SerializeToString()
    assert (await client.fit(data, model="m")).messages == [{"role": "user", "content": "Hi"}]


async def test_every_log_line_of_a_call_has_its_own_request_id(client, model, logs):
    model.default = Say(["one", "two"])
    prompt = {"messages": long_chat(30), "model": "m", "window": 1000, "compact": False}
    streams = [client.using(request_id=name).chat(**prompt) for name in ("a", "b")]
    while any([await anext(stream, None) is not None for stream in streams]):
        pass  # One task reads both, in turn.
    await client.fit(**prompt)
    for event in ("fit", "call"):
        assert sorted(line.get("request_id", "") for line in logs(event)) == ["", "a", "b"]


async def test_a_deadline_ends_a_call(client, model):
    model.default = Say(gate=Gate())
    hurried = client.using(timeout=0.05)
    assert (await failure(hurried.reply(HI, model="m"))).reason is Reason.TIMED_OUT
    assert (await failure(hurried.distill("List facts.", 1))).reason is Reason.TIMED_OUT


async def test_limits_and_tokens_hold(connect, monkeypatch):
    monkeypatch.setenv("A_TOKEN", token := "sixteen-characters")
    stranger = await connect(
        limits={"max_request_bytes": 2000},
        access={"tokens": {"a": {"token_env": "A_TOKEN", "tenants": ["shop"]}}},
    )
    client = stranger.using(token=token, tenant="shop")
    assert (await client.fit(HI, model="m")).messages == HI
    for call, reason in [
        (stranger.fit(HI, model="m"), Reason.UNAUTHENTICATED),
        (client.using(tenant="other").reply(HI, model="m"), Reason.PERMISSION_DENIED),
        (client.list_proposals(), Reason.PERMISSION_DENIED),
        (client.fit(long_chat(50), model="m"), Reason.INVALID_REQUEST),
        (client.using(user="u" * 513).fit(HI, model="m"), Reason.INVALID_REQUEST),
        (client.using(request_id="r" * 513).fit(HI, model="m"), Reason.INVALID_REQUEST),
    ]:
        assert (await failure(call)).reason is reason


async def test_one_client_serves_one_event_loop_after_another(start):
    script = f"""
import asyncio
from pleat.client import Client
client = Client({(await start()).addresses["context"]!r})
print([len(asyncio.run(client.list_models())) for _ in range(2)])
"""
    assert await run(sys.executable, "-c", script) == "[2, 2]\n"


async def test_a_missing_or_wrong_service_is_unreachable(start):
    services = await start()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        async with Client(nobody, services.addresses["context"]) as lost:
            assert (await failure(lost.list_models())).reason is Reason.UNREACHABLE
            assert (await failure(lost.list_facts())).reason is Reason.UNREACHABLE


async def test_tokens_and_mutual_tls(start, tmp_path, monkeypatch):
    authority, ca, pair = trustme.CA(), tmp_path / "ca.pem", tmp_path / "pair.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    monkeypatch.setenv("A_TOKEN", token := "sixteen-characters")
    services = await start(
        tls={"cert_file": pair, "key_file": pair, "client_ca_file": ca},
        access={"tokens": {"a": {"token_env": "A_TOKEN"}}},
    )
    address = services.addresses["context"]
    async with Client(address, address, token=token, tls=Tls(ca, pair, pair)) as client:
        assert len(await client.using(user="u").list_models()) == 2
        refused = await failure(client.using(token="").list_models())
        assert refused.reason is Reason.UNAUTHENTICATED
        with pytest.raises(PleatError, match="one line"):
            client.using(token=f"{token}\n")
    async with Client(address, address, token=token, tls=Tls(ca)) as no_certificate:
        assert (await failure(no_certificate.list_models())).reason is Reason.UNREACHABLE


def test_importing_it_loads_no_server_code():
    code = "import sys, pleat.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "grpc" in loaded
    assert not loaded & {"aiohttp", "litellm", "pleat.server", "pydantic", "sqlalchemy", "tiktoken"}
