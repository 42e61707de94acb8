"""Messages and tools for the tests of the client, the gateway and the commands."""

import json
import re

import pytest

from tests.support.chats import calls, labelled, result, turns, user
from tests.support.model_server import Raw, Say

HI = [user("Hi")]
HTML = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </div><script>alert(1)</script>'
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}
SUMMARY = labelled("The user asked about many things.")
SIGNED = {"google": {"thought_signature": "dGhvdWdodA=="}}
DETAILS = [{"type": "reasoning.encrypted", "data": "c2VjcmV0"}]
INTERLEAVED = [  # What `interleaved_calls` adds up to.
    {"id": id_, "type": "function", "function": {"name": "weather", "arguments": arguments}}
    for id_, arguments in [("a", '{"city":"Oslo"}'), ("b", '{"city":"Lima"}')]
]
PNG = "data:image/png;base64,AAAA"

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
embedded_only = pytest.mark.parametrize("transport", ["embedded"])


def long_chat(count):
    """About 100 tokens a turn, and then a question."""
    return [*turns(count, 42), user("What came first?")]


def tool_round(content):
    return [user("How is the weather?"), calls("c1"), result("c1", content)]


def proposing(*pairs):
    """A model's answer that cites the first message for each name and value."""
    return Say(json.dumps([{"name": name, "value": value, "turns": [0]} for name, value in pairs]))


def streaming(*deltas, finish="stop"):
    """A model's stream of exactly these OpenAI-format deltas."""
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    return Raw("".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in choices))


def signed_call(*before):
    """A tool call after these deltas, with each kind of signature that a provider wants back."""
    call = {"index": 0, "id": "a", "function": {"name": "weather", "arguments": "{}"}}
    last = {"tool_calls": [{**call, "extra_content": SIGNED}], "reasoning_details": DETAILS}
    return streaming(*before, last, finish="tool_calls")


def interleaved_calls():
    """Two calls whose pieces take turns."""
    opened = [
        {"index": n, "id": id_, "function": {"name": "weather"}} for n, id_ in enumerate("ab")
    ]
    pieces = [(0, '{"city":'), (1, '{"city":'), (0, '"Oslo"}'), (1, '"Lima"}')]
    grown = [{"index": n, "function": {"arguments": piece}} for n, piece in pieces]
    return streaming(*({"tool_calls": [call]} for call in opened + grown), finish="tool_calls")


async def events_of(response):
    """The data of a response's server-sent events. Each must be named for its type."""
    found = re.findall(r"(?m)^event: (.*)\ndata: (.*)\n\n", await response.text())
    events = [json.loads(data) for _, data in found]
    assert [name for name, _ in found] == [event["type"] for event in events]
    return events
