"""OpenAI's Python SDK against the gateway's Responses API."""

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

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

TOOL = {"type": "function", **WEATHER["function"]}
EVENT = TypeAdapter(ResponseStreamEvent)


async def create(site, stream, items=HI, **fields):
    """The response, checked against the SDK's own types, as is each event of a stream."""
    fields = {"model": "m", "input": items, **fields}
    if not stream:
        return Response.model_validate((await site.openai.responses.create(**fields)).to_dict())
    events = [
        event.to_dict() async for event in await site.openai.responses.create(stream=True, **fields)
    ]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    *earlier, last = map(EVENT.validate_python, events)
    finished = [event.item.id for event in earlier if event.type == "response.output_item.done"]
    assert finished == [item.id for item in last.response.output]
    return last.response


def answering(asked, *outputs):
    calls = [item for item in asked.output if item.type.endswith("_call")]
    answers = [
        {"type": f"{call.type}_output", "call_id": call.call_id, "output": output}
        for call, output in zip(calls, outputs, strict=True)
    ]
    return [*HI, *(item.to_dict() for item in asked.output), *answers]


@both_ways
async def test_a_reply_has_its_reasoning_text_and_usage(site, model, stream):
    said = 'Héllo, "world"\n\ndata: [DONE]\n\n你好 🎉'
    model.script(Say(said, reasoning="Hm.", input_tokens=9, cached_tokens=2))
    response = await create(site, stream, "Hi", instructions="Be brief.")
    assert (response.status, response.output_text) == ("completed", said)
    assert response.output[0].summary[0].text == "Hm."
    assert (response.usage.input_tokens, response.usage.input_tokens_details.cached_tokens) == (
        9,
        2,
    )
    assert model.calls[0].messages == [{"role": "system", "content": "Be brief."}, *HI]


@both_ways
async def test_parallel_calls_go_back_as_one_message(site, model, stream):
    model.script(interleaved_calls())
    asked = await create(site, stream, tools=[TOOL])
    await create(
        site, stream, answering(asked, "9°", [{"type": "input_text", "text": "20°"}]), tools=[TOOL]
    )
    _, called, *answers = model.calls[-1].messages
    assert called["tool_calls"] == INTERLEAVED
    assert answers == [
        {"role": "tool", "tool_call_id": "a", "content": "9°"},
        {"role": "tool", "tool_call_id": "b", "content": "20°"},
    ]
    assert model.calls[-1].body["tools"] == [WEATHER]


@both_ways
@pytest.mark.parametrize("thought", ["", "Hm."])
@pytest.mark.parametrize("said", [None, "Looking."])
async def test_any_providers_signatures_go_back_to_it(site, model, stream, thought, said):
    model.script(signed_call({"reasoning_content": thought}, {"content": said}))
    await create(site, stream, answering(await create(site, stream), "9°"))
    sent = model.calls[-1].messages[1]
    assert (sent["content"], sent.get("reasoning_content", "")) == (said, thought)
    assert (sent["reasoning_details"], sent["tool_calls"][0]["extra_content"]) == (DETAILS, SIGNED)


@both_ways
async def test_custom_and_namespaced_tools_are_functions_to_the_model(site, model, stream):
    tools = [
        {"type": "custom", "name": "patch"},
        {"type": "namespace", "name": "sky", "description": "Above", "tools": [TOOL]},
    ]
    calls = [("a", "patch", '{"input":"+ a line"}'), ("b", "sky__weather", "{}")]
    model.script(Say(calls=calls))
    asked = await create(site, stream, tools=tools)
    patch, weather = asked.output
    assert (patch.type, patch.input) == ("custom_tool_call", "+ a line")
    assert (weather.namespace, weather.name) == ("sky", "weather")
    await create(site, stream, answering(asked, "Done", "9°"), tools=tools)
    sent = model.calls[-1]
    assert [tool["function"]["name"] for tool in sent.body["tools"]] == ["patch", "sky__weather"]
    assert [(c["id"], *c["function"].values()) for c in sent.messages[1]["tool_calls"]] == calls


@embedded_only
async def test_a_recent_item_can_be_named_by_its_own_user_until_it_is_forgotten(site, model):
    async def refer_to(response, user):
        reference = {"type": "item_reference", "id": response.output[0].id}
        await create(site, False, [*HI, reference, *HI], user=user)
        return model.calls[-1].messages[1]

    model.script("Kept", "Not kept")
    kept = await create(site, True, user="ana")
    not_kept = await create(site, True, user="ana", store=False)
    assert await refer_to(kept, "ana") == {"role": "assistant", "content": "Kept"}
    for response, user in (kept, "bo"), (not_kept, "ana"):
        with pytest.raises(openai.BadRequestError, match="Set `store` to false"):
            await refer_to(response, user)
    await site.services.client.using(user="ana").forget_context(whole_user=True)
    with pytest.raises(openai.BadRequestError, match="Set `store` to false"):
        await refer_to(kept, "ana")


async def test_images_and_options_reach_the_model(site, model):
    parts = [
        {"type": "input_text", "text": "What?"},
        {"type": "input_image", "image_url": PNG, "detail": "low"},
    ]
    schema = {"name": "answer", "schema": {"type": "object"}, "strict": True}
    await create(
        site,
        False,
        [{"role": "user", "content": parts}],
        tools=[TOOL],
        tool_choice={"type": "function", "name": "weather"},
        parallel_tool_calls=False,
        text={"format": {"type": "json_schema", **schema}},
        reasoning={"effort": "low", "summary": "auto"},
        include=["reasoning.encrypted_content"],
        max_output_tokens=50,
        temperature=0,
        user="u",
    )
    (call,) = model.calls
    image = {"type": "image_url", "image_url": {"url": PNG, "detail": "low"}}
    assert call.messages[0]["content"] == [{"type": "text", "text": "What?"}, image]
    expected = {
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "parallel_tool_calls": False,
        "response_format": {"type": "json_schema", "json_schema": schema},
        "reasoning_effort": "low",
        "max_tokens": 50,
        "temperature": 0,
        "user": "u",
    }
    assert {name: call.body.get(name) for name in expected} == expected


@both_ways
async def test_a_cut_reply_a_refusal_and_citations_come_through(site, model, stream):
    cited = {"url": "https://example.com", "title": "A page", "start_index": 0, "end_index": 3}
    model.script(
        Say("So far", finish="length"),
        streaming({"refusal": "No."}),
        streaming(
            {"content": "See", "annotations": [{"type": "url_citation", "url_citation": cited}]}
        ),
    )
    cut = await create(site, stream)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (await create(site, stream)).output[0].content[0].refusal == "No."
    (citation,) = (await create(site, stream)).output[0].content[0].annotations
    assert citation.to_dict() == {"type": "url_citation", **cited}


async def test_the_sdks_stream_helper_gets_text_before_the_reply_ends(site, model):
    gate = Gate()
    model.script(Say(["First", gate, " second"], reasoning="Hm.", calls=[("a", "weather", "{}")]))
    snapshots = []
    async with site.openai.responses.stream(model="m", input=long_chat(80)) as events:
        async for event in events:
            if event.type.endswith(("output_text.delta", "arguments.delta")):
                snapshots.append(event.snapshot)
                gate.open()
        assert (await events.get_final_response()).pleat["summary"]["covers"] > 0
    assert snapshots == ["First", "First second", "{}"]


@both_ways
async def test_failures_have_openais_status_and_code(site, model, stream):
    async def failure(step="OK", **fields):
        model.default = step
        with pytest.raises(openai.APIStatusError) as caught:
            await create(site, stream, **fields)
        return f"{caught.value.status_code} {caught.value.code}: {caught.value.body['message']}"

    bad = "400 invalid_request: "
    for said, expected in [
        (await failure(model="other"), "404 model_not_found"),
        (await failure(Refuse(429, "Slow down")), "429 rate_limit_exceeded"),
        (await failure(items="word " * 9000), "400 context_length_exceeded"),
        (
            await failure(previous_response_id="resp_1"),
            bad + "previous_response_id is not supported",
        ),
        (await failure(background=True), bad + "background is not supported"),
        (await failure(tools=[{"type": "web_search"}]), bad + "tools is not valid: 'web_search'"),
        (
            await failure(items=[*HI, {"type": "mcp_call"}]),
            bad + "input[1] is not valid: an item of",
        ),
        (await failure(items=[{"id": "msg_1"}, *HI]), bad + "input[0] is not valid: it refers to"),
    ]:
        assert said.startswith(expected)


async def test_a_broken_stream_fails_and_never_completes(site, model):
    model.default = Say("Half of the", fault="end")
    with pytest.raises(openai.APIError) as caught:
        await create(site, True)
    assert caught.value.code == "stream_interrupted"
    body = {"model": "m", "input": "Hi", "stream": True}
    events = await events_of(await site.http.post("/v1/responses", json=body))
    assert [event["type"] for event in events[-2:]] == ["error", "response.failed"]
