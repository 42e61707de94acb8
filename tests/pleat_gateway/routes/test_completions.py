"""The official Python SDK against the gateway."""

import asyncio
import json

import openai
import pytest

from pleat.errors import PleatError, Reason
from pleat_gateway.errors import error_body
from tests.pleat_gateway.chats import HI, SUMMARY, WEATHER, both_ways, long_chat, streaming
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Raw, Refuse, Say


async def complete(site, stream, messages=HI, model="m", **fields):
    """The completion, as the SDK itself puts it together."""
    completions = site.openai.chat.completions
    if not stream:
        return await completions.create(model=model, messages=messages, **fields)
    fields["stream_options"] = {"include_usage": True}
    async with completions.stream(model=model, messages=messages, **fields) as events:
        return await events.get_final_completion()


@both_ways
async def test_a_reply_has_its_text_reasoning_and_usage(site, model, stream):
    text = 'Héllo, "world"\n\ndata: [DONE]\n\n你好 🎉'
    model.script(Say(text, reasoning="Hm.", input_tokens=9, cached_tokens=2))
    completion = await complete(site, stream)
    (choice,) = completion.choices
    assert (choice.message.role, choice.message.content) == ("assistant", text)
    assert (choice.message.reasoning_content, choice.finish_reason) == ("Hm.", "stop")
    assert (completion.model, completion.object) == ("m", "chat.completion")
    usage = completion.usage
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (9, 2)
    assert usage.total_tokens == 9 + usage.completion_tokens > 9


@both_ways
async def test_a_tool_loop_with_parallel_calls_finishes(site, model, stream):
    calls = [("a", "weather", '{"city":"Oslo"}'), ("b", "weather", '{"city":"Lima"}')]
    model.script(Say(calls=calls), "Cold, then mild.")
    tools = [{**WEATHER, "function": {**WEATHER["function"], "strict": True}}]
    asked = (await complete(site, stream, tools=tools)).choices[0]
    assert (asked.finish_reason, asked.message.content) == ("tool_calls", None)
    made = [(c.id, c.function.name, c.function.arguments) for c in asked.message.tool_calls]
    assert made == calls

    results = [{"role": "tool", "tool_call_id": call[0], "content": "9°"} for call in calls]
    answered = await complete(site, stream, [*HI, asked.message, *results], tools=tools)
    assert answered.choices[0].message.content == "Cold, then mild."
    assert model.calls[-1].messages[2:] == results
    assert model.calls[-1].body["tools"] == tools


@both_ways
async def test_signatures_survive_a_round_trip(site, model, stream):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    signed = {"google": {"thought_signature": "dGhvdWdodA=="}}
    call = {"index": 0, "id": "a", "function": {"name": "weather", "arguments": "{}"}}
    deltas = [
        {"delta": {"reasoning_content": "Hm.", "thinking_blocks": blocks}},
        {"delta": {"tool_calls": [{**call, "extra_content": signed}]}},
        {"delta": {}, "finish_reason": "tool_calls"},
    ]
    model.script(Raw("".join(f"data: {json.dumps({'choices': [d]})}\n\n" for d in deltas)))
    message = (await complete(site, stream)).choices[0].message

    result = {"role": "tool", "tool_call_id": "a", "content": "9°"}
    await complete(site, stream, [*HI, message, result])
    sent = model.calls[-1].messages[1]
    assert (sent["reasoning_content"], sent["thinking_blocks"]) == ("Hm.", blocks)
    assert sent["tool_calls"][0]["extra_content"] == signed


@both_ways
async def test_a_refusal_and_citations_come_through(site, model, stream):
    cited = {"url": "https://example.com", "title": "A page", "start_index": 0, "end_index": 3}
    annotations = [{"type": "url_citation", "url_citation": cited}]
    model.script(
        streaming({"refusal": "I can"}, {"refusal": "not."}),
        streaming({"content": "See"}, {"annotations": annotations}),
    )
    refused = (await complete(site, stream)).choices[0].message
    assert (refused.content, refused.refusal) == (None, "I cannot.")
    answered = (await complete(site, stream)).choices[0].message
    assert answered.to_dict()["annotations"] == annotations


async def test_images_and_parameters_reach_the_model_and_the_token_does_not(site, model):
    image = {"url": "data:image/png;base64," + "A" * 5_000_000, "detail": "low"}
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": image}]
    messages = [{"role": "user", "content": parts}]
    fields = {"temperature": 0, "max_completion_tokens": 50, "n": 1, "top_p": None, "user": "u"}
    await complete(site, False, messages, **fields)
    (call,) = model.calls
    assert (call.messages, call.body["temperature"], call.max_tokens) == (messages, 0, 50)
    assert (call.body["user"], {"n", "top_p"} & call.body.keys()) == ("u", set())
    assert "any-text" not in str(call.headers)


@both_ways
async def test_an_oversized_chat_is_answered_and_says_how_it_was_fitted(site, model, stream):
    model.listed = False  # So that only a refusal tells the window.
    response = await site.openai.chat.completions.with_raw_response.create(
        model="m", messages=long_chat(80), stream=stream
    )
    last = [chunk async for chunk in response.parse()][-1] if stream else response.parse()
    report = last.pleat
    assert last.choices[0].finish_reason == "stop"
    assert (report["window"], report["attempts"], report["dropped"]) == (4000, 2, [])
    assert report["summary"]["text"] == SUMMARY.strip()
    assert response.headers["X-Pleat-Fit"] == (
        f"window=4000, before={report['tokens_before']}, after={report['tokens_after']}, "
        f"summarised={report['summary']['covers']}, shortened=0, dropped=0"
    )


async def test_the_pleat_object_and_the_scope_reach_the_service(site, model):
    extension = {"conversation_id": "c", "facts": ["diet: vegan"], "excerpts": [{"text": "A hit"}]}
    tenant = {"X-Pleat-Tenant": "caf%C3%A9"}
    fields = {"user": "u", "extra_body": {"pleat": extension}, "extra_headers": tenant}
    await complete(site, False, long_chat(80), **fields)
    assert "diet: vegan" in model.calls[-1].text
    assert "A hit" in model.calls[-1].text
    client = site.services.client
    assert await client.using(tenant="café", user="u").get_summary(conversation_id="c")
    assert not await client.using(tenant="café").get_summary(conversation_id="c")


async def test_a_stream_has_no_usage_unless_asked_and_ends_as_a_finished_call(site):
    body = {"model": "m", "messages": HI, "stream": True}
    response = await site.http.post("/v1/chat/completions", json=body)
    *chunks, done, rest = (await response.text()).split("\n\n")
    assert (response.content_type, done, rest) == ("text/event-stream", "data: [DONE]", "")
    choices = [json.loads(chunk.removeprefix("data: "))["choices"] for chunk in chunks]
    assert choices == [
        [{"index": 0, "delta": {"role": "assistant", "content": "OK"}, "finish_reason": None}],
        [{"index": 0, "delta": {}, "finish_reason": "stop"}],
    ]
    handled = {"grpc_method": "Chat", "grpc_code": "OK"}
    await eventually(lambda: site.services.metric("grpc_server_handled_total", **handled))


@both_ways
async def test_failures_have_openais_status_and_code(site, model, stream):
    async def failure(step=None, **fields):
        model.default = step or "OK"
        with pytest.raises(openai.APIStatusError) as caught:
            await complete(site, stream, **fields)
        error = caught.value
        return error.status_code, error.code, error.response.headers.get("Retry-After")

    too_long = [{"role": "user", "content": "word " * 9000}]
    slow_down = Refuse(429, "Slow down", {"Retry-After": "70"})
    assert await failure(model="other") == (404, "model_not_found", None)
    assert await failure(messages=too_long) == (400, "context_length_exceeded", None)
    assert await failure(extra_body={"api_base": "x"}) == (400, "invalid_request", None)
    assert await failure(Refuse(400, "No")) == (400, "model_rejected", None)
    assert await failure(slow_down) == (429, "rate_limit_exceeded", "70")
    assert await failure(Refuse(401, "Bad key")) == (502, "model_auth", None)
    assert await failure(Refuse(500, "Oops")) == (503, "model_unavailable", None)


def test_every_reason_has_an_error_body():
    codes = {error_body(PleatError(reason, ""))["error"]["code"] for reason in Reason}
    assert len(codes) == len(Reason)


@both_ways
async def test_a_broken_stream_is_an_error_and_never_a_short_answer(site, model, stream):
    model.script(Say("Half of the", fault="end"))
    with pytest.raises(openai.APIError) as caught:
        await complete(site, stream)
    assert caught.value.code == "stream_interrupted"


async def test_a_bad_request_is_told_what_is_wrong(start):
    site = await start(limits={"max_request_bytes": 200_000, "max_messages": 3})
    good = {"model": "m", "messages": HI}
    for body, status, said in [
        (b"", 400, "truncated"),
        (b"{}", 400, "`messages`"),
        (b"[]", 400, "Expected `object`"),
        (b'{"messages": [], "model": "\xff"}', 400, "UTF-8"),
        (b'{"a":' + b"[" * 100_000, 400, "recursion"),
        (b" " * 200_001, 413, "200000"),
        ({"messages": HI}, 400, "`model`"),
        ({**good, "messages": []}, 400, "messages"),
        ({**good, "messages": HI * 4}, 400, "limits.max_messages"),
        ({**good, "messages": [{"role": "robot"}]}, 400, "messages[0]"),
        ({**good, "messages": [{"role": "user", "content": 5}]}, 400, "messages[0]"),
        ({**good, "tools": [{"type": "custom"}]}, 400, "'custom' is not supported"),
        ({**good, "messages": "Hi"}, 400, "messages must be a list"),
        ({**good, "messages": [*HI, 5]}, 400, "messages[1]"),
        ({**good, "n": 2}, 400, "$.n"),
        ({**good, "max_tokens": 2**31}, 400, "$.max_tokens"),
        ({**good, "pleat": {"fact": []}}, 400, "`fact`"),
    ]:
        data = body if isinstance(body, bytes) else json.dumps(body)
        response = await site.http.post("/v1/chat/completions", data=data)
        message = (await response.json())["error"]["message"]
        assert (response.status, said in message) == (status, True), message


@both_ways
async def test_a_caller_that_leaves_closes_the_models_stream(site, model, stream):
    gate = Gate()
    model.script(Say(["So far", gate, "never sent"]))
    call = asyncio.create_task(complete(site, stream))
    await gate.reached()
    call.cancel()
    await eventually(lambda: model.calls[0].closed)


async def test_text_is_passed_on_before_the_reply_ends(site, model):
    gate = Gate()
    model.script(Say(["First", gate, " second"]))
    chunks = await site.openai.chat.completions.create(model="m", messages=HI, stream=True)
    assert (await anext(chunks)).choices[0].delta.content == "First"
    gate.open()
    assert [chunk.choices[0].delta.content async for chunk in chunks] == [" second", None]


async def test_models_are_listed_with_their_windows(site):
    assert [model.id async for model in site.openai.models.list()] == ["m", "utility_model"]
    assert (await site.openai.models.retrieve("m")).context_length == 4000
    with pytest.raises(openai.NotFoundError):
        await site.openai.models.retrieve("openai/other")
    with pytest.raises(openai.NotFoundError, match="POST /v1/embeddings"):
        await site.openai.embeddings.create(model="m", input="Hi")
