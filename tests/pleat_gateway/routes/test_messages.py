"""Anthropic's Python SDK against the gateway."""

import anthropic
import pytest

from tests.pleat_gateway.chats import (
    DETAILS,
    HI,
    INTERLEAVED,
    PNG,
    SIGNED,
    WEATHER,
    both_ways,
    embedded_only,
    events_of,
    interleaved_calls,
    long_chat,
    signed_call,
    streaming,
)
from tests.support.model_server import Gate, Refuse, Say

TOOL = {"name": "weather", "input_schema": WEATHER["function"]["parameters"]}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def text(words):
    return {"type": "text", "text": words}


def sdk_for(site, **options):
    return anthropic.AsyncAnthropic(base_url=site.url, max_retries=0, **options)


@pytest.fixture
async def sdk(site):
    async with sdk_for(site, api_key="any-text") as sdk:
        yield sdk


async def create(sdk, stream, messages=HI, **fields):
    """The message, as the SDK itself puts it together."""
    fields = {"model": "m", "max_tokens": 100, "messages": messages, **fields}
    if not stream:
        return await sdk.messages.create(**fields)
    async with sdk.messages.stream(**fields) as events:
        return await events.get_final_message()


def answering(asked, *results):
    calls = [block for block in asked.content if block.type == "tool_use"]
    answers = [
        {"type": "tool_result", "tool_use_id": call.id, **result}
        for call, result in zip(calls, results, strict=True)
    ]
    return [
        *HI,
        {"role": "assistant", "content": asked.content},
        {"role": "user", "content": answers},
    ]


@both_ways
async def test_a_reply_has_its_thinking_text_and_usage(sdk, model, stream):
    said = 'Héllo, "world"\n\nevent: message_stop\n\n你好 🎉'
    model.script(Say(said, reasoning="Hm.", input_tokens=9, cached_tokens=2))
    message = await create(sdk, stream, system="Be brief.")
    thinking, answer = message.content
    assert (thinking.thinking, answer.text, message.stop_reason) == ("Hm.", said, "end_turn")
    assert (message.usage.input_tokens, message.usage.cache_read_input_tokens) == (7, 2)
    assert message.usage.output_tokens > 5
    assert model.calls[0].messages == [{"role": "system", "content": "Be brief."}, *HI]


@both_ways
async def test_parallel_calls_and_their_results_keep_their_roles(sdk, model, stream):
    model.script(interleaved_calls())
    asked = await create(sdk, stream, tools=[TOOL])
    assert asked.stop_reason == "tool_use"
    assert [(c.id, c.input) for c in asked.content] == [
        ("a", {"city": "Oslo"}),
        ("b", {"city": "Lima"}),
    ]

    results = {"content": [text("9°")]}, {"content": "No such city", "is_error": True}
    await create(sdk, stream, answering(asked, *results), tools=[TOOL])
    _, called, *answers = model.calls[-1].messages
    assert called["tool_calls"] == INTERLEAVED
    assert answers == [
        {"role": "tool", "tool_call_id": "a", "content": "9°"},
        {"role": "tool", "tool_call_id": "b", "content": "Error: No such city"},
    ]
    assert model.calls[-1].body["tools"] == [WEATHER]


@both_ways
@pytest.mark.parametrize("thought", ["", "Hm."])
@pytest.mark.parametrize("said", [None, "Looking."])
async def test_any_providers_signatures_go_back_to_it(sdk, model, stream, thought, said):
    model.script(signed_call({"reasoning_content": thought}, {"content": said}))
    await create(sdk, stream, answering(await create(sdk, stream), {"content": "9°"}))
    sent = model.calls[-1].messages[1]
    assert (sent["content"], sent.get("reasoning_content", "")) == (said, thought)
    assert (sent["reasoning_details"], sent["tool_calls"][0]["extra_content"]) == (DETAILS, SIGNED)


@both_ways
async def test_claudes_own_signature_is_passed_as_it_is(sdk, model, stream):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    call = {"index": 0, "id": "a", "function": {"name": "weather", "arguments": "{}"}}
    thought = {"reasoning_content": "Hm.", "thinking_blocks": blocks}
    model.script(streaming(thought, {"tool_calls": [call]}))
    asked = await create(sdk, stream)
    assert asked.content[0].signature == "c2ln"
    await create(sdk, stream, answering(asked, {"content": "9°"}))
    assert model.calls[-1].messages[1]["thinking_blocks"] == blocks


@embedded_only
async def test_a_claude_model_gets_its_thinking_and_a_results_image_back(start, model_server):
    claude = model_server.model("claude-sonnet-5-5")
    claude.script(
        Say("Looking.", reasoning="Hm.", signature="c2ln", calls=[("a", "weather", "{}")])
    )
    settings = model_server.settings("claude-sonnet-5-5", wire="anthropic")
    site = await start(models={"m": settings, "utility_model": settings})
    async with sdk_for(site, api_key="any-text") as sdk:
        asked = await create(sdk, True, tools=[TOOL])
        await create(sdk, True, answering(asked, {"content": [IMAGE]}), tools=[TOOL])
    _, called, answered = claude.calls[-1].messages
    assert called["content"][0] == {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    assert answered["content"][0]["content"] == [IMAGE]


async def test_images_documents_and_options_reach_the_model(sdk, model):
    note = {
        "type": "document",
        "source": {"type": "text", "media_type": "text/plain", "data": "A note"},
    }
    hit = {"type": "search_result", "source": "wiki", "title": "Oslo", "content": [text("A hit")]}
    schema = {"type": "object"}
    await create(
        sdk,
        False,
        [{"role": "user", "content": [IMAGE, note, hit]}],
        tools=[TOOL],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        stop_sequences=["END"],
        output_config={"format": {"type": "json_schema", "schema": schema}},
        thinking={"type": "enabled", "budget_tokens": 2000},
        metadata={"user_id": "u"},
    )
    (call,) = model.calls
    assert call.messages[0]["content"] == [
        {"type": "image_url", "image_url": {"url": PNG}},
        *map(text, ["A note", "title: Oslo\nsource: wiki\n", "A hit"]),
    ]
    expected = {
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "stop": ["END"],
        "reasoning_effort": "low",
        "user": "u",
        "max_tokens": 100,
    }
    assert {name: call.body.get(name) for name in expected} == expected
    assert call.body["response_format"]["json_schema"]["schema"] == schema


@both_ways
async def test_a_reply_says_why_it_stopped(sdk, model, stream):
    cut = Say(calls=[("a", "weather", '{"city":"Os')], finish="length")
    model.script(cut, streaming({"refusal": "No."}))
    message = await create(sdk, stream)
    assert message.stop_reason == "max_tokens"
    assert message.content[0].input == {"INVALID_JSON": '{"city":"Os'}
    message = await create(sdk, stream)
    assert (message.stop_reason, message.content[0].text) == ("refusal", "No.")


async def test_a_stream_finishes_each_block_before_the_next(site, model):
    model.script(Say("Looking.", reasoning="Hm.", calls=[("a", "weather", "{}")]))
    body = {"model": "m", "max_tokens": 100, "messages": long_chat(80), "stream": True}
    events = await events_of(await site.http.post("/v1/messages?beta=true", json=body))
    steps = [(e["type"].removeprefix("content_block_"), e.get("index")) for e in events]
    assert steps == [
        ("message_start", None),
        *[("start", 0), ("delta", 0), ("delta", 0), ("stop", 0)],
        *[("start", 1), ("delta", 1), ("stop", 1)],
        *[("start", 2), ("delta", 2), ("stop", 2)],
        ("message_delta", None),
        ("message_stop", None),
    ]
    assert events[-2]["pleat"]["summary"]["covers"] > 0


async def test_text_is_passed_on_before_the_reply_ends(sdk, model):
    gate = Gate()
    model.script(Say(["First", gate, " second"]))
    async with sdk.messages.stream(model="m", max_tokens=9, messages=HI) as events:
        assert await anext(events.text_stream) == "First"
        gate.open()
        assert [piece async for piece in events.text_stream] == [" second"]


@both_ways
async def test_failures_have_anthropics_status_and_type(sdk, model, stream):
    async def failure(step="OK", **fields):
        model.default = step
        with pytest.raises(anthropic.APIStatusError) as caught:
            await create(sdk, stream, **fields)
        assert caught.value.body["type"] == "error"
        assert caught.value.request_id
        error = caught.value.body["error"]
        return f"{caught.value.status_code} {error['type']}: {error['message']}"

    def saying(*blocks):
        return {
            "messages": [
                *HI,
                {"role": "assistant", "content": "Yes?"},
                {"role": "user", "content": blocks},
            ]
        }

    bad = "400 invalid_request_error: "
    stored = {"type": "image", "source": {"type": "file", "file_id": "f"}}
    search = {"type": "web_search_20250305", "name": "web_search"}
    for said, expected in [
        (await failure(model="other"), "404 not_found_error"),
        (await failure(Refuse(429, "Slow down")), "429 rate_limit_error"),
        (await failure(**saying(text("word " * 9000))), bad + "prompt is too long"),
        (
            await failure(**saying(stored)),
            bad + "messages[2] is not valid: a source of type 'file'",
        ),
        (
            await failure(**saying({"type": "text"})),
            bad + "messages[2] is not valid: it lacks 'text'",
        ),
        (await failure(tools=[search]), bad + "tools is not valid: 'web_search_20250305'"),
        (await failure(Say("Half of the", fault="end")), f"{200 if stream else 502} api_error"),
    ]:
        assert said.startswith(expected)


async def test_the_token_comes_in_either_header(start, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", token := "a-token-for-the-shop")
    site = await start(access={"tokens": {"shop": {"token_env": "SHOP_TOKEN"}}})
    for option in "api_key", "auth_token":
        async with sdk_for(site, **{option: token}) as sdk:
            assert (await create(sdk, False)).content[0].text == "OK"
        async with sdk_for(site, **{option: "wrong"}) as sdk:
            with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
                await create(sdk, False)


async def test_models_are_listed(sdk):
    assert [model.display_name async for model in sdk.models.list()] == ["m", "utility_model"]
