import re

import pytest

from pleat.formats.openai import message_from_openai, message_to_openai, tool_from_openai
from pleat.models.catalogue import load_catalogue
from pleat.models.endpoint import Endpoint, ExternalEndpoint
from pleat.models.limits import Attempt
from pleat.models.providers.adapt import adapt, adapt_tools
from pleat.models.settings import ModelSettings
from tests.providers.chats import FIND, image, text
from tests.support.chats import assistant, calls, result, system, user

CLAUDE, OPENAI = "anthropic/claude-sonnet-5-5", "openai/gpt-6-sol"
MARK = {"cache_control": {"type": "ephemeral"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s1g"}
GEMINI_ID = "call_1__thought__" + "Qk7+" * 200


def endpoint(model):
    if model.startswith("external/"):
        return ExternalEndpoint(model, load_catalogue())
    return Endpoint(ModelSettings(model=model), load_catalogue())


def adapted(model, messages, tools=(), stable=None, rewritten=0, unsigned=False):
    given = list(map(message_from_openai, messages))
    sent = adapt(
        endpoint(model),
        given,
        tools=list(map(tool_from_openai, tools)),
        stable=len(messages) if stable is None else stable,
        rewritten=rewritten,
        attempt=Attempt(unsigned=unsigned),
    )
    assert list(map(message_to_openai, given)) == messages
    return list(map(message_to_openai, sent))


def marked(messages):
    return [index for index, message in enumerate(messages) if "cache_control" in str(message)]


@pytest.mark.parametrize("model", ["hosted_vllm/qwen3", "ollama_chat/mistral"])
def test_an_open_models_prompt_is_not_even_read(model):
    unread = object()
    assert (
        adapt(endpoint(model), unread, tools=(), stable=0, rewritten=9, attempt=Attempt()) is unread
    )


def test_only_thinking_whose_prefix_changed_is_left_out():
    thought = assistant("Yes") | {"thinking_blocks": [THOUGHT], "reasoning_content": "Hm."}
    as_part = assistant([THOUGHT, text("Yes")])
    chat = [user("a"), thought, user("b"), as_part, user("c"), thought, user("d")]
    for options, kept in ({}, [1, 3, 5]), ({"rewritten": 4}, [5]), ({"unsigned": True}, []):
        sent = adapted(CLAUDE, chat, **options)
        assert [index for index, message in enumerate(sent) if "s1g" in str(message)] == kept
        assert all("Yes" in str(message) for message in sent[1::2])


def test_a_message_of_reasoning_alone_is_not_left_empty():
    assert adapted(OPENAI, [user("a"), assistant([THOUGHT])])[1]["content"]


def test_another_providers_fields_are_left_out():
    foreign = {"thinking_blocks": [THOUGHT], "annotations": [{}], "reasoning_content": "Hm."}
    chat = [user([text("a", **MARK)]), assistant("b") | foreign | {"mine": 1}]
    assert adapted(OPENAI, chat) == [user([text("a")]), assistant("b") | {"mine": 1}]
    [tool] = adapt_tools(endpoint(OPENAI), [tool_from_openai(FIND | MARK)])
    assert tool == tool_from_openai(FIND)


def test_claude_is_marked_after_its_instructions_and_its_stable_prefix():
    chat = [system("Rules"), user("a"), calls("c1"), result("c1", "b"), assistant("c"), user("d")]
    assert marked(adapted(CLAUDE, chat)) == [0, 5]
    assert marked(adapted(CLAUDE, chat, stable=5)) == [0, 4]
    assert adapted(CLAUDE, chat, stable=4)[3] == chat[3] | MARK
    assert marked(adapted(CLAUDE, chat, stable=3)) == [0, 1]
    assert marked(adapted(CLAUDE, chat[:2])) == []


def test_a_callers_markers_are_the_only_ones():
    chat = [system("Rules"), user([text("a", **MARK), text("b")]), assistant("c"), user("d")]
    assert adapted(CLAUDE, chat) == chat
    assert marked(adapted(CLAUDE, chat[2:], tools=[FIND | MARK])) == []


def test_a_message_that_speaks_of_markers_is_no_marker():
    thought = assistant("b") | {"thinking_blocks": [THOUGHT | {"thinking": "cache_control"}]}
    assert adapted(CLAUDE, [user("a"), thought, user("c")])[2] == user([text("c", **MARK)])


def test_deepseek_with_tools_gets_reasoning_on_every_assistant_message():
    chat = [user("a"), assistant("Noted."), user("b"), calls("c") | {"reasoning_content": "Hm."}]
    chat += [result("c", "d"), assistant("e") | {"reasoning_content": ""}]
    sent = adapted("deepseek/deepseek-flash", chat, tools=[FIND])
    assert [message["reasoning_content"] for message in sent[1::2]] == [" ", "Hm.", " "]
    assert adapted("deepseek/deepseek-flash", chat) == chat


@pytest.mark.parametrize(
    ("model", "valid"),
    [
        (OPENAI, r".{1,40}"),
        (CLAUDE, r"[\w-]{1,64}"),
        ("mistral/mistral-large-latest", r"[a-zA-Z0-9]{9}"),
        ("hosted_vllm/mistralai/Devstral-Small", r"[a-zA-Z0-9]{9}"),
    ],
)
def test_call_ids_are_made_valid_and_unique_the_same_way_on_every_turn(model, valid):
    chat = [user("a")]
    for ids in [GEMINI_ID, "functions.find:0"], ["call_1"], ["call_1", "call_1"], ["abcDEF123"]:
        chat += [calls(*ids), *(result(id_, "found") for id_ in ids)]
    sent = adapted(model, chat, stable=0)
    called = [call["id"] for message in sent for call in message.get("tool_calls", ())]
    assert called == [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    assert len(set(called)) == 6
    assert all(re.fullmatch(valid, id_) for id_ in called)
    assert (called[-1], adapted(model, chat[:6], stable=0)) == ("abcDEF123", sent[:6])


def test_gemini_keeps_the_signature_in_its_ids():
    chat = [user("a"), calls(GEMINI_ID), result(GEMINI_ID, "b")]
    assert adapted("gemini/gemini-3.8-flash", chat) == chat


def test_openai_gets_a_results_images_after_the_results_and_is_told_whose_they_are():
    chat = [user("a"), calls("c1", "c2"), result("c1", [text("Shot"), image()]), result("c2", "b")]
    *_, first, second, moved = adapted(OPENAI, chat)
    assert (first["content"].splitlines()[0], second) == ("Shot", chat[3])
    label, picture = moved["content"]
    assert (moved["role"], "tool call c1" in label["text"], picture) == ("user", True, image())


def test_behind_a_framework_only_stale_thinking_is_changed():
    chat = [user("a"), calls(GEMINI_ID), result(GEMINI_ID, "b")]
    thought = [chat[0], chat[1] | {"thinking_blocks": [THOUGHT]}, chat[2]]
    assert adapted(f"external/{CLAUDE}", thought) == thought
    assert adapted(f"external/{CLAUDE}", thought, rewritten=2) == chat


@pytest.mark.parametrize("model", ["gemini/gemini-3.8-flash", "litellm_proxy/main", OPENAI, CLAUDE])
def test_after_a_rejected_signature_none_is_sent_wherever_it_was(model):
    called = calls(GEMINI_ID) | {"thinking_blocks": [THOUGHT], "reasoning_items": [{"id": "s1g"}]}
    called["tool_calls"][0]["provider_specific_fields"] = {"thought_signature": "s1g"}
    sent = str(adapted(model, [user("a"), called, result(GEMINI_ID, "b")], unsigned=True))
    assert ("s1g" in sent, "__thought__" in sent, "look_up" in sent) == (False, False, True)
