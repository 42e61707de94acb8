import json

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.formats.openai import (
    message_from_openai,
    message_to_openai,
    tool_from_openai,
    tool_to_openai,
)
from tests.support.shared import shared_file, shared_lines

CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": 1.0}'}}
CACHED = {"cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    "message",
    [
        {"role": "developer", "content": "", "name": "ops"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "assistant", "tool_calls": [{**CALL, "extra_content": {"signature": "s"}}]},
        {"role": "assistant", "content": "hi", "tool_calls": None, "refusal": None, "name": ""},
        {"role": "assistant", "content": [], "tool_calls": [], "n": 2**70},
        {"role": "assistant", "content": "a", "thinking_blocks": [{"signature": "s"}]},
        {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "", **CACHED}]},
        {
            "role": "user",
            "content": [
                {"type": "image_url", "image_url": {"url": "data:,", "detail": "low"}, **CACHED},
                {"type": "image_url", "image_url": "https://example.org/a.png"},
                {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
            ],
        },
    ],
)
def test_a_message_converts_and_returns_without_loss(message):
    wire = message_from_openai(message).SerializeToString()
    assert message_to_openai(chat.Message.FromString(wire)) == message


@pytest.mark.parametrize(
    "function",
    [
        {"name": "f"},
        {"name": "f", "description": "", "parameters": {}},
        {"name": "f", "description": "d", "parameters": {"z": 1, "a": 2}, "strict": True},
    ],
)
def test_a_tool_converts_and_returns_without_loss(function):
    tool = {"type": "function", "function": function, **CACHED}
    assert tool_to_openai(tool_from_openai(tool)) == tool


def test_recorded_conversations_return_without_loss():
    messages = [m for run in shared_lines("data/airline.jsonl") for m in run["messages"]]
    assert [message_to_openai(message_from_openai(m)) for m in messages] == messages
    tools = json.loads(shared_file("data/airline_tools.json").read_text())
    assert [tool_to_openai(tool_from_openai(tool)) for tool in tools] == tools


@pytest.mark.parametrize(
    "message",
    [
        "hello",
        {"content": "no role"},
        {"role": "robot", "content": "hi"},
        {"role": "user", "content": 5},
        {"role": "user", "content": {"text": "hi"}},
        {"role": "user", "content": ["hi"]},
        {"role": "user", "content": "\ud800"},
        {"role": "assistant", "tool_calls": [{**CALL, "type": "custom"}]},
        {"role": "assistant", "tool_calls": [{**CALL, "function": {"name": "f", "arguments": {}}}]},
    ],
)
def test_a_malformed_message_is_named(message):
    with pytest.raises(
        PleatError, match=r"messages\[0\] is not an OpenAI-format message"
    ) as caught:
        message_from_openai(message)
    assert caught.value.reason is Reason.INVALID_REQUEST


@pytest.mark.parametrize(
    ("extra", "problem"),
    [
        ('{"role": "system"}', "cannot override"),
        ('{"tool_calls": [{}]}', "cannot override"),
        ("[]", "must be a JSON object"),
        ("{", "must be a JSON object"),
        ('{"a":' * 65 + "1" + "}" * 65, "is nested over 64 deep"),
        ('{"a":' * 100_000, "is nested over 64 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_extras_are_a_shallow_object_that_overrides_nothing(extra, problem):
    with pytest.raises(PleatError, match=f"message.extra_json {problem}"):
        message_to_openai(chat.Message(role=chat.ROLE_USER, content="hi", extra_json=extra))


@pytest.mark.parametrize("extra", ['{"type": "mcp"}', '{"function": {"name": "other"}}'])
def test_a_tool_stays_the_function_that_it_names(extra):
    with pytest.raises(PleatError, match="cannot override"):
        tool_to_openai(chat.Tool(name="f", extra_json=extra))
