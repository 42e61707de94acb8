"""What is particular to each wire."""

import asyncio
import json
import sys
from dataclasses import replace

import pytest

from pleat.errors import PleatError, Reason
from pleat.formats.openai import message_to_openai
from pleat.models.interface import RejectionKind
from pleat.models.providers.litellm import MAX_PIECES
from pleat.models.providers.provider import REASONING_TOKENS
from tests.pleat.models.asking import TOOL, delta, events, failure, request, window_of
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, ModelServer, Raw, Refuse, Say

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}


async def test_absent_content_is_null_and_empty_spellings_are_left_out(model_server, open_one):
    await (await open_one(model_server.settings())).complete(
        request(
            {"role": "user", "content": "hi", "name": None},
            {"role": "assistant", "tool_calls": [CALL], "reasoning_content": ""},
            {"role": "tool", "tool_call_id": "c1", "content": "", "name": ""},
            {"role": "assistant", "content": "Done", "tool_calls": [], "refusal": None},
        )
    )
    assert model_server.model().calls[0].messages == [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "reasoning_content": ""},
        {"role": "tool", "tool_call_id": "c1", "content": ""},
        {"role": "assistant", "content": "Done"},
    ]


async def test_refused_fields_are_changed_and_that_is_remembered(model_server, open_one):
    def picky(call):
        if "stream_options" in call.body:
            return Refuse(400, "Unknown field: stream_options")
        if "max_tokens" in call.body:
            return Refuse(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return Refuse(400, "temperature must be 1") if "temperature" in call.body else "Fine"

    served = model_server.model(default=picky)
    model = await open_one(model_server.settings(retries=0))
    await model.complete(request(purpose="distill", temperature=0))
    served.calls.clear()
    await model.complete(request(purpose="summary", temperature=0))
    assert [call.body["max_completion_tokens"] for call in served.calls] == [20 + REASONING_TOKENS]
    assert (await failure(model, temperature=0.5)).reason is Reason.MODEL_REJECTED


async def test_an_error_that_only_echoes_a_field_changes_nothing(model_server, open_one):
    served = model_server.model()
    served.script(*[Refuse(422, "Bad role in {messages: [], stream_options: {}}")] * 2)
    model = await open_one(model_server.settings())
    assert (await failure(model)).reason is Reason.MODEL_REJECTED
    assert (await model.complete(request())).cost


async def test_openrouter_is_told_not_to_compress_and_its_bill_is_the_price(model_server, open_one):
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.00042}}
    served = model_server.model("a/b", default=Raw(events(delta("stop", content="Hi"), usage)))
    model = await open_one({"model": "openrouter/a/b", "api_base": f"{model_server.url}/api/v1"})
    assert (await model.complete(request())).cost.micro_usd == 420
    assert served.calls[0].body["plugins"] == [{"id": "context-compression", "enabled": False}]


async def test_deltas_that_arrive_together_are_sent_together(model_server, open_one):
    model_server.model(default=Raw(events(*(delta(content=c) for c in "abc"), delta("stop"))))
    *deltas, _ = [e async for e in (await open_one(model_server.settings())).stream(request())]
    assert [d.text for d in deltas] == ["abc"]


async def test_keep_alives_are_not_progress(model_server, open_one):
    model_server.model(default=Say(["", 0.02] * 3000))
    error = await failure(await open_one(model_server.settings(first_token_timeout=0.2)))
    assert "first_token_timeout" in error.message


async def test_connections_have_no_cap(model_server, open_one):
    served = model_server.model(default=Say("Hi", gate=(gate := Gate())))
    model = await open_one(model_server.settings())
    asking = asyncio.gather(*(model.complete(request()) for _ in range(150)))
    await eventually(lambda: len(served.calls) == 150)
    gate.open()
    assert {reply.message.content for reply in await asking} == {"Hi"}


@pytest.mark.parametrize("wire", ["openai", "ollama_chat"])
async def test_ollama_refuses_rather_than_cuts_however_it_is_addressed(open_one, wire):
    with ModelServer(ollama=True) as ollama:
        served = ollama.model(window=200)
        model = await open_one(ollama.settings("m", wire, window=9000))
        error = await failure(model, "word " * 500)
        assert error.reason is Reason.CONTEXT_FULL
        assert [(c.path, c.body["truncate"]) for c in served.calls] == [("/api/chat", False)]


async def test_ollama_is_recognised_when_it_starts_after_pleat(open_one):
    with ModelServer() as gone:
        pass
    model = await open_one(gone.settings(retries=0))
    await window_of(model)
    assert (await failure(model)).reason is Reason.MODEL_UNAVAILABLE
    with ModelServer(ollama=True, port=gone.port) as ollama:
        served = ollama.model(window=200)
        assert (await failure(model, "word " * 500)).reason is Reason.CONTEXT_FULL
        assert [call.path for call in served.calls] == ["/api/chat"]


async def test_ollama_is_recognised_when_it_replaces_another_server(model_server, open_one):
    model_server.model(window=200)
    model = await open_one(model_server.settings())
    await model.complete(request())
    model_server.ollama = True
    assert (await failure(model, "word " * 500)).reason is Reason.CONTEXT_FULL


async def test_ollama_gets_the_request_in_its_own_words(model_server, open_one):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    await (await open_one(model_server.settings("m", "ollama_chat"))).complete(
        request(
            {"role": "developer", "content": "Be brief"},
            {"role": "user", "content": [{"type": "text", "text": "What?"}, image]},
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c1", "content": "A cat"},
            tools=[TOOL],
            temperature=0,
            stop="END",
            response_format={"type": "json_schema", "json_schema": {"schema": {"type": "array"}}},
        )
    )
    call = {"id": "c1", "function": {"name": "find", "arguments": {"q": 1}}}
    assert model_server.model().calls[0].body == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": "What?", "images": ["QUJD"]},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "A cat", "tool_call_id": "c1", "tool_name": "find"},
        ],
        "tools": [TOOL],
        "format": {"type": "array"},
        "options": {"temperature": 0, "stop": ["END"], "num_predict": 20},
        "stream": True,
        "truncate": False,
    }


async def test_what_ollama_cannot_do_is_refused_not_dropped(model_server, open_one):
    model = await open_one(model_server.settings("m", "ollama_chat"))
    file = {"role": "user", "content": [{"type": "file", "file": {"file_data": "QUJD"}}]}
    assert "'file'" in (await failure(model, file)).message
    assert "tool_choice" in (await failure(model, tools=[TOOL], tool_choice="required")).message
    assert not model_server.model().calls


async def test_anthropic_gets_its_signed_thinking_back_unedited(model_server, open_one):
    served = model_server.model()
    served.script(Say("Yes", reasoning="Let me see.", signature="s1g", cached_tokens=3))
    model = await open_one(model_server.settings("m", "anthropic"))
    reply = await model.complete(request())
    assert (reply.cost.usage.input_tokens, reply.cost.cached) == (served.calls[0].tokens, 3)
    await model.complete(request("hi", message_to_openai(reply.message), "Sure?"))
    block = {"type": "thinking", "thinking": "Let me see.", "signature": "s1g"}
    assert served.calls[1].messages[1]["content"] == [block, {"type": "text", "text": "Yes"}]


async def test_gemini_gets_its_thought_signature_back_and_stores_nothing(model_server, open_one):
    part = {"functionCall": {"name": "find", "args": {}}, "thoughtSignature": "s1g"}
    answer = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]
    }
    served = model_server.model(default=Raw(events(answer)))
    model = await open_one({"model": "gemini/gemini-2.5-pro", "api_base": model_server.url})
    cached = {"type": "text", "text": "word " * 9000, "cache_control": {"type": "ephemeral"}}
    opening = {"role": "user", "content": [cached]}
    message = (await model.complete(request(opening, "Go", tools=[TOOL]))).message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "found"}
    await model.complete(request(opening, message_to_openai(message), result, tools=[TOOL]))
    assert '"thoughtSignature": "s1g"' in json.dumps(served.calls[1].body)
    assert not model_server.gets
    assert [call.path.rpartition(":")[2] for call in served.calls] == ["streamGenerateContent"] * 2


@pytest.mark.parametrize("provider", ["azure", "groq", "mistral", "cerebras", "xai"])
async def test_litellms_other_clients_keep_the_status_and_the_key_rule(
    model_server, open_one, monkeypatch, provider
):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "the-providers-own")
    served = model_server.model()
    served.script(Say("Hi", input_tokens=9), Refuse(429, "maximum tokens", {"Retry-After": "3"}))
    model = await open_one({"model": f"{provider}/m", "api_base": model_server.url})
    assert (await model.complete(request())).message.content == "Hi"
    error = await failure(model)
    assert (error.reason, error.retry_after) == (Reason.RATE_LIMITED, 3)
    assert not {"authorization", "api-key"} & {h.lower() for c in served.calls for h in c.headers}


@pytest.mark.parametrize("option", ["api_base", "base_url", "extra_headers", "mock_response"])
async def test_a_parameter_cannot_set_a_litellm_option(model_server, open_one, option):
    model = await open_one(model_server.settings("m", "anthropic"))
    assert (await failure(model, **{option: model_server.url})).reason is Reason.INVALID_REQUEST


async def test_ollama_is_asked_for_the_configured_window_unless_it_has_a_larger_one(open_one):
    with ModelServer(ollama=True) as ollama:
        served = ollama.model(window=8192)
        model = await open_one(ollama.settings("m", "ollama_chat", window=4096))
        for _ in range(2):
            await model.complete(request())
        assert [call.body["options"]["num_ctx"] for call in served.calls] == [4096, 8192]


@pytest.mark.parametrize(("version", "source"), [("0.12.5", "SERVER"), ("0.12.6", "DEFAULT")])
async def test_an_ollama_too_old_to_reject_is_not_assumed_to_be_large(open_one, version, source):
    with ModelServer(ollama=True) as ollama:
        ollama.pages["/api/version"] = {"version": version}
        tokens, known = await window_of(await open_one(ollama.settings("m", "ollama_chat")))
        assert (known, tokens == 2048) == (source, source == "SERVER")


async def test_a_hint_is_left_out_only_of_the_call_that_it_failed(model_server, open_one):
    def picky(call):
        wrong = call.body.get("reasoning_effort") == "xhigh"
        return Refuse(400, "reasoning_effort does not support 'xhigh'") if wrong else "Fine"

    served = model_server.model(default=picky)
    model = await open_one(model_server.settings())
    for effort in "xhigh", "high":
        await model.complete(request(reasoning_effort=effort, seed=1))
    sent = [(call.body.get("reasoning_effort"), call.body["seed"]) for call in served.calls]
    assert sent == [("xhigh", 1), (None, 1), ("high", 1)]


async def test_room_for_reasoning_never_fails_a_summary(model_server, open_one):
    served = model_server.model("gpt-6-luna", window=1000)
    model = await open_one(model_server.settings("gpt-6-luna"))
    await model.complete(request(purpose="summary"))
    assert [call.max_tokens for call in served.calls] == [20 + REASONING_TOKENS, 20]


@pytest.mark.parametrize("wire", ["openai", "ollama_chat", "anthropic"])
async def test_a_request_of_many_parts_is_encoded_off_the_loop(model_server, open_one, wire):
    model = await open_one(model_server.settings("m", wire))
    await model.complete(request())
    model_server.model(default=Raw("No", 400))
    many = request({"role": "user", "content": [{"type": "text", "text": "a" * 99}] * 5000})
    many = replace(many, size=many.messages[0].ByteSize())
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
    try:
        with pytest.raises(PleatError):
            await model.complete(many)
    finally:
        sys.setprofile(None)
    assert "stream" in called
    assert "message_to_openai" not in called


async def test_too_many_parts_for_litellm_are_a_payload_to_shrink(model_server, open_one):
    model = await open_one(model_server.settings("m", "anthropic"))
    parts = [{"type": "text", "text": "a"}] * (MAX_PIECES + 1)
    error = await failure(model, {"role": "user", "content": parts})
    assert error.rejection.kind is RejectionKind.PAYLOAD_TOO_LARGE
    assert not model_server.model().calls


async def test_a_value_that_the_server_quotes_costs_no_other_call_its_usage(model_server, open_one):
    def quoting(call):
        seed = call.body.get("seed")
        return Refuse(400, f"Unsupported seed: {seed}") if seed else "Fine"

    served = model_server.model(default=quoting)
    model = await open_one(model_server.settings())
    await model.complete(request(tools=[TOOL], seed="stream_options /v1/responses"))
    assert (await model.complete(request(tools=[TOOL]))).cost
    assert {call.path for call in served.calls} == {"/v1/chat/completions"}
