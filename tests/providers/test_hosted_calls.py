"""Single calls to each hosted provider, through the settings that the docs give."""

import asyncio

import pytest

from pleat.errors import Reason
from pleat.formats.openai import message_to_openai
from pleat.models.interface import RejectionKind
from pleat.models.providers.provider import REASONING_TOKENS
from tests.pleat.models.asking import failure, request
from tests.providers.chats import CLAUDES, FIND, PROVIDERS, results
from tests.support.chats import calls
from tests.support.model_server import Say

every_provider = pytest.mark.parametrize("name", PROVIDERS)
CALL = Say(reasoning="Look it up.", calls=[("call_1", "find", '{"q": "x"}')])


@every_provider
async def test_a_call_is_signed_in_answered_and_priced(hosted, documented, open_one, name):
    section, served = documented(name)
    served.script(Say("Hello", input_tokens=1000))
    reply = await (await open_one(section)).complete(request())
    assert (reply.message.content, reply.finish_reason, hosted.problems) == ("Hello", "stop", [])
    assert (reply.cost.usage.input_tokens, reply.cost.micro_usd > 0) == (1000, True)


@every_provider
async def test_reasoning_comes_back_with_the_tools_result(hosted, documented, open_one, name):
    section, served = documented(name)
    served.script(CALL, "Done")
    model = await open_one(section)
    asking = {"tools": [FIND], "reasoning_effort": "medium", "limit": 4000}
    reply = await model.complete(request(**asking))
    assert (reply.finish_reason, reply.message.tool_calls[0].name) == ("tool_calls", "find")
    called = message_to_openai(reply.message)
    await model.complete(request("hi", called, *results(called), **asking))
    assert hosted.problems == []
    assert "Li4uLi4u" in str(served.calls[1].body)  # Part of any signature.


@pytest.mark.parametrize("name", ["openai", "azure"])
async def test_the_api_is_chosen_for_each_request(documented, open_one, name):
    section, served = documented(name)
    model = await open_one(section)
    for tools, effort in ([], "low"), ([FIND], "low"), ([FIND], "none"), ([], "low"):
        await model.complete(request(tools=tools, reasoning_effort=effort))
    apis = [call.path.rpartition("/")[2] for call in served.calls]
    assert apis == ["completions", "responses", "completions", "completions"]
    assert served.calls[1].body["store"] is False


@pytest.mark.parametrize("name", ["openai", "azure"])
@pytest.mark.parametrize("tools", [[], [FIND]], ids=["chat", "responses"])
async def test_a_refusal_and_citations_come_through(documented, open_one, name, tools):
    section, served = documented(name)
    cited = {"url": "https://example.invalid/", "title": "A", "start_index": 0, "end_index": 2}
    annotations = [{"type": "url_citation", "url_citation": cited}]
    served.script(Say(refusal="I cannot."), Say("So", annotations=annotations))
    model = await open_one(section)
    asking = request(tools=tools, reasoning_effort="low")
    *deltas, reply = [event async for event in model.stream(asking)]
    assert [(delta.text, delta.refusal) for delta in deltas] == [("", "I cannot.")]
    assert message_to_openai(reply.message) == {"role": "assistant", "refusal": "I cannot."}
    said = message_to_openai((await model.complete(asking)).message)
    assert said == {"role": "assistant", "content": "So", "annotations": annotations}


async def test_the_responses_prefix_is_not_sent_as_a_name(documented, open_one):
    section, served = documented("openai")
    section["model"] = section["model"].replace("/", "/responses/")
    assert (await (await open_one(section)).complete(request())).cost.HasField("micro_usd")
    assert served.calls[0].path == "/v1/responses"


@pytest.mark.parametrize("name", ["openai", "azure"])
async def test_an_unknown_name_finds_the_responses_api_once(hosted, documented, open_one, name):
    section, _ = documented(name, model=f"{name}/ours", base_model=None)
    model = await open_one(section)
    await model.complete(request(tools=[FIND]))
    hosted.problems.clear()
    await model.complete(request(tools=[FIND]))
    assert hosted.problems == []


@pytest.mark.parametrize("name", ["openai", "azure", "claude"])
async def test_first_summaries_at_once_all_recover_under_an_unknown_name(
    hosted, documented, open_one, name
):
    section, _ = documented(name, base_model=None)
    model = await open_one(section | {"model": section["model"].partition("/")[0] + "/ours"})
    asking = request(purpose="summary", temperature=0, limit=2000)
    replies = await asyncio.gather(*(model.complete(asking) for _ in range(4)))
    assert [reply.message.content for reply in replies] == ["OK"] * 4
    hosted.problems.clear()
    await model.complete(asking)
    assert hosted.problems == []


@every_provider
async def test_summaries_ask_for_low_effort_and_leave_room_for_it(
    hosted, documented, open_one, name
):
    section, served = documented(name)
    await (await open_one(section)).complete(request(purpose="summary", temperature=0, limit=900))
    [call] = served.calls
    assert "'low'" in str(call.body)
    assert str(900 + REASONING_TOKENS) in str(call.body)


@every_provider
async def test_the_hints_that_clients_send_by_default_fail_no_call(documented, open_one, name):
    section, _ = documented(name)
    hints = {"seed": 1, "user": "u1", "safety_identifier": "u1", "prompt_cache_key": "k"}
    hints |= {"store": True, "metadata": {"a": "b"}, "verbosity": "low", "service_tier": "flex"}
    hints |= {"top_k": 5, "temperature": 1, "prompt_cache_retention": "24h"}
    model = await open_one(section)
    assert (await model.complete(request(**hints))).message.content == "OK"
    with_tools = request(tools=[FIND], parallel_tool_calls=True, **hints | {"store": False})
    assert (await model.complete(with_tools)).message.content == "OK"


@pytest.mark.parametrize("name", ["openai", "azure"])
async def test_openai_is_passed_its_own_fields(documented, open_one, name):
    section, served = documented(name)
    fields = {"store": True, "metadata": {"a": "b"}, "service_tier": "flex", "user": "u1"}
    fields |= {"prediction": {"type": "content", "content": "x"}, "prompt_cache_retention": "24h"}
    fields |= {"prompt_cache_options": {"ttl": "30m"}, "seed": 3}
    await (await open_one(section)).complete(request(**fields))
    assert served.calls[0].body.items() >= fields.items()


@pytest.mark.parametrize("name", ["openai", "claude"])
async def test_a_callers_own_temperature_is_never_dropped(documented, open_one, name):
    error = await failure(await open_one(documented(name)[0]), temperature=0.2)
    assert (error.reason, "temperature" in error.message) == (Reason.MODEL_REJECTED, True)


@pytest.mark.parametrize(
    ("name", "finish"), [("gemini", "MALFORMED_FUNCTION_CALL"), ("bedrock", "malformed_tool_use")]
)
async def test_a_malformed_call_is_tried_again(documented, open_one, name, finish):
    section, served = documented(name, retries=1)
    served.script(Say(finish=finish), "Better", Say(finish=finish), Say(finish=finish))
    model = await open_one(section)
    assert (await model.complete(request())).message.content == "Better"
    assert (await failure(model)).reason is Reason.MODEL_UNAVAILABLE


@pytest.mark.parametrize("name", CLAUDES)
async def test_an_empty_reply_from_a_full_window_is_a_rejection(documented, open_one, name):
    section, served = documented(name)
    served.script(Say(finish="model_context_window_exceeded"))
    assert (await failure(await open_one(section))).reason is Reason.CONTEXT_FULL


@pytest.mark.parametrize("name", CLAUDES)
async def test_thinking_after_an_edited_prefix_is_a_bad_signature(documented, open_one, name):
    section, served = documented(name)
    served.script(Say("Yes", reasoning="Hm."))
    model = await open_one(section)
    said = message_to_openai((await model.complete(request("First"))).message)
    error = await failure(model, "Edited", said, "Sure?")
    assert error.rejection.kind is RejectionKind.BAD_SIGNATURE


@pytest.mark.parametrize(
    ("name", "fields", "said"),
    [
        ("openai", {"id": "c" * 41}, "maximum length 40"),
        ("openai", {"colour": "red"}, "colour: Extra inputs"),
        ("gemini", {"provider_specific_fields": {"thought_signature": "Zm9yZ2Vk"}}, "Corrupted"),
    ],
)
async def test_the_servers_reject_what_was_not_adapted(documented, open_one, name, fields, said):
    called = calls("c1")
    called["tool_calls"][0] |= fields
    model = await open_one(documented(name)[0])
    assert said in (await failure(model, "hi", called, *results(called))).message


async def test_bedrock_checks_the_signature(documented, open_one, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    error = await failure(await open_one(documented("bedrock")[0]))
    assert error.reason is Reason.MODEL_AUTH
