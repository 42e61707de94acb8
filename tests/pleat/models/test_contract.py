"""What holds on every wire."""

import asyncio
import json
from contextlib import aclosing

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.formats.openai import message_to_openai
from pleat.models.interface import RejectionKind, Reply
from tests.pleat.models.asking import TOOL, failure, request, window_of
from tests.support.event_loop import eventually, never_blocking
from tests.support.model_server import Gate, ModelServer, Raw, Refuse, Say
from tests.support.shared import shared_lines

KEY = "k9Qm-Zr4tVb81LxPw7Hn3cYd"


@pytest.fixture(params=["openai", "ollama_chat", "anthropic"])
def connect(request, model_server, open_one):
    def connect(registry=None, **more):
        section = model_server.settings("m", request.param, **{"retries": 0, **more})
        return open_one(section, registry=registry)

    return connect


@pytest.fixture
def served(model_server):
    return model_server.model("m")


async def test_deltas_add_up_to_the_reply(connect, served):
    served.script(Say(["Hé", 0.01, "llo ", "世界"], reasoning="Greet them."))
    *deltas, reply = [event async for event in (await connect()).stream(request())]
    assert "".join(d.text for d in deltas) == reply.message.content == "Héllo 世界"
    assert "".join(d.reasoning for d in deltas) == reply.reasoning == "Greet them."
    assert (reply.finish_reason, served.calls[0].max_tokens) == ("stop", 20)


async def test_a_delta_is_not_held_back_and_closing_closes_the_servers_stream(connect, served):
    served.script(Say(["First", Gate(), "never"]))
    async with aclosing((await connect()).stream(request())) as stream:
        assert (await anext(stream)).text == "First"
    await eventually(lambda: served.calls[0].closed)


async def test_cancelling_before_the_first_token_closes_the_request(connect, served):
    served.script(Say("never", gate=(gate := Gate())))
    asking = asyncio.create_task((await connect()).complete(request()))
    await gate.reached()
    asking.cancel()
    await eventually(lambda: served.calls[0].closed)


async def test_tool_calls_are_numbered_and_go_back_with_their_reasoning(connect, served):
    calls = [("a1", "find", '{"q":"x"}'), ("b2", "find", '{"q":"y"}')]
    served.script(Say(calls=calls, reasoning="Two look-ups.", signature="signed"))
    model = await connect()
    *deltas, reply = [event async for event in model.stream(request(tools=[TOOL]))]
    assert [(c.index, c.id) for d in deltas for c in d.tool_calls if c.id] == [(0, "a1"), (1, "b2")]
    assert [(c.id, c.name, c.arguments) for c in reply.message.tool_calls] == calls
    assert reply.finish_reason == "tool_calls"
    results = [{"role": "tool", "tool_call_id": id_, "content": "found"} for id_, *_ in calls]
    await model.complete(request("hi", message_to_openai(reply.message), *results, tools=[TOOL]))
    assert "Two look-ups." in json.dumps(served.calls[1].messages[1])


async def test_a_leading_think_block_is_reasoning(connect, served):
    served.script(Say(["<th", "ink>[1]</thi", "nk>\n\n[2]"]))
    reply = await (await connect()).complete(request())
    assert (reply.reasoning, reply.message.content) == ("[1]", "[2]")


async def test_a_cut_off_answer_says_so(connect, served):
    served.script(Say("The start", finish="length"))
    assert (await (await connect()).complete(request())).finish_reason == "length"


async def test_a_long_run_of_one_token_is_an_answer(connect, served):
    served.script(Say(["ha ha "] * 150))
    assert (await (await connect()).complete(request())).message.content == "ha ha " * 150


async def test_usage_is_the_providers_in_the_cost_the_metrics_and_the_log(
    connect, served, registry, logs
):
    served.script(Say("Yes", input_tokens=777))
    model = await connect(registry)
    reply = await model.complete(request())
    usage = chat.Usage(input_tokens=777, output_tokens=2)
    assert reply.cost == chat.Cost(model="main", purpose="chat", spent=779, usage=usage)
    labels = {"model": "main", "purpose": "chat", "kind": "input"}
    assert registry.get_sample_value("pleat_model_tokens_total", labels) == 777
    [line] = logs("model_usage")
    assert (line["tenant"], line["user"], line["input_tokens"]) == ("shop", "u1", 777)


async def test_usage_is_never_estimated(connect, served):
    served.script(Say("Some words", reasoning="and thoughts", usage=False))
    assert (await (await connect()).complete(request())).cost is None


async def test_an_overflow_is_a_curable_refusal_also_with_tools(connect, served):
    served.window = 200
    error = await failure(await connect(), "word " * 500, tools=[TOOL])
    assert (error.reason, error.rejection.kind) == (Reason.CONTEXT_FULL, RejectionKind.CONTEXT_FULL)


async def test_an_overflow_that_opens_a_stream_is_a_refusal(connect, served):
    served.script(Say(fault=Refuse(400, "prompt is too long: 9000 tokens > 8192 maximum")))
    refusal = (await failure(await connect())).rejection
    assert (refusal.kind, refusal.window) == (RejectionKind.CONTEXT_FULL, 8192)


async def test_a_quotation_of_the_users_text_teaches_nothing(connect, served):
    text = "This model's maximum context length is 512 tokens. However, you requested 900 tokens."
    served.script(Refuse(400, f"Blocked by policy: {text}"))
    error = await failure(await connect(), text)
    assert (error.reason, error.rejection.window) == (Reason.MODEL_REJECTED, None)


async def test_a_rate_limit_keeps_its_status_and_time_and_is_not_retried(connect, served):
    served.script(
        Refuse(429, "Prompt is too long for your tokens per minute", {"Retry-After": "7"})
    )
    error = await failure(await connect(retries=2))
    assert (error.reason, error.retry_after, len(served.calls)) == (Reason.RATE_LIMITED, 7, 1)


@pytest.mark.parametrize(
    "step",
    [Raw(), Raw("<html>Hi</html>"), Refuse(503, "Busy"), Say(fault="reset"), Say(fault="end")],
    ids=["empty", "garbage", "503", "reset", "no finish"],
)
async def test_a_fault_before_the_first_token_is_unavailable(connect, served, step):
    served.script(step)
    assert (await failure(await connect())).reason is Reason.MODEL_UNAVAILABLE


async def test_transient_faults_are_retried_a_bounded_number_of_times(connect, served):
    served.script(Refuse(500, "Oops"), "Back", Say(fault="reset"), Refuse(502, "Oops"))
    model = await connect(retries=1)
    assert (await model.complete(request())).message.content == "Back"
    assert (await failure(model)).reason is Reason.MODEL_UNAVAILABLE
    assert len(served.calls) == 4


@pytest.mark.parametrize(
    "fault", ["end", "reset", "stall", "garbage", Refuse(400, "prompt is too long")], ids=str
)
async def test_a_fault_after_text_interrupts_and_nothing_is_sent_twice(connect, served, fault):
    served.script(Say(["Half", gate := Gate()], fault=fault))
    model = await connect(retries=2, stall_timeout=0.3 if fault == "stall" else 60)
    stream = model.stream(request())
    assert (await anext(stream)).text == "Half"
    gate.open()
    with pytest.raises(PleatError) as caught:
        await anext(stream)
    assert (caught.value.reason, len(served.calls)) == (Reason.STREAM_INTERRUPTED, 1)


async def test_a_server_that_hangs_times_out_once(connect, served):
    served.default = Say("never", gate=Gate())
    error = await failure(await connect(retries=2, first_token_timeout=0.3))
    assert error.reason is Reason.MODEL_UNAVAILABLE
    assert "first_token_timeout" in error.message
    assert len(served.calls) <= 1


async def test_a_server_that_is_down_is_unavailable(connect):
    with ModelServer() as gone:
        pass
    assert (await failure(await connect(api_base=gone.url))).reason is Reason.MODEL_UNAVAILABLE


async def test_a_redirect_is_not_followed(connect, served):
    with ModelServer() as other:
        served.script(Raw(status=307, headers={"Location": f"{other.url}/v1/chat/completions"}))
        assert "redirect" in (await failure(await connect())).message
        assert not other.models


async def test_an_own_server_gets_only_the_key_that_is_named(connect, served, monkeypatch):
    for variable in "OPENAI_API_KEY", "OLLAMA_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN":
        monkeypatch.setenv(variable, "the-providers-own")
    monkeypatch.setenv("MINE", f"{KEY}\r\n")
    await (await connect()).complete(request())
    await (await connect(api_key_env="MINE")).complete(request())
    keys = [c.headers.get("Authorization") or c.headers.get("x-api-key") for c in served.calls]
    assert keys in ([None, KEY], [None, f"Bearer {KEY}"])


async def test_a_missing_key_is_named_and_fitting_needs_none(connect, served):
    model = await connect(api_key_env="NOT_SET_ANYWHERE", window=4000)
    assert (await window_of(model))[0] == 4000
    error = await failure(model)
    assert (error.reason, served.calls) == (Reason.MODEL_AUTH, [])
    assert "NOT_SET_ANYWHERE" in error.message


async def test_an_echoed_key_is_hidden(connect, served, monkeypatch, capfd):
    monkeypatch.setenv("MINE", KEY)
    echoes = f"{KEY} or {KEY[:6]}****{KEY[-4:]} or ...{KEY[-4:]} or {KEY[4:15]}"
    served.script(Refuse(401, f"Bad key {echoes}"), Say("Hi", fault=Refuse(500, echoes)))
    model = await connect(api_key_env="MINE")
    errors = [await failure(model), await failure(model)]
    assert [error.reason for error in errors] == [Reason.MODEL_AUTH, Reason.STREAM_INTERRUPTED]
    shown = "".join([*(error.message for error in errors), *capfd.readouterr()])
    assert not any(KEY[at : at + 4] in shown for at in range(len(KEY) - 3))


async def test_an_image_url_is_never_fetched(connect, served):
    with ModelServer() as other:
        parts = [{"type": "image_url", "image_url": {"url": f"{other.url}/cat.png"}}]
        asking = (await connect()).complete(request({"role": "user", "content": parts}))
        (result,) = await asyncio.gather(asking, return_exceptions=True)
        assert isinstance(result, Reply) or result.reason is Reason.MODEL_REJECTED
        assert not other.gets


async def test_the_event_loop_is_not_blocked(connect, served):
    model = await connect()
    async with never_blocking():
        await model.complete(request("word " * 50_000, tools=[TOOL]))


async def test_every_collected_error_is_read_through_the_wire(connect, served):
    model = await connect()
    is_openai = model.endpoint.wire == "openai"
    for case in shared_lines("cases/model_errors.jsonl"):
        if not case.get("ambiguous") and (is_openai or not case["in_stream"]):
            served.default = Raw(case["body"], case["status"])
            refusal = (await failure(model)).rejection
            read = refusal.kind, refusal.window, refusal.prompt_tokens
            assert read == (case["kind"], case.get("window"), case.get("prompt_tokens")), case["id"]
