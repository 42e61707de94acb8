"""Messages and tools for the tests of the client, the gateway and the commands."""

import json

from tests.support.model_server import Say

HI = [{"role": "user", "content": "Hi"}]
HTML = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </div><script>alert(1)</script>'
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def long_chat(turns):
    """About 100 tokens a turn, and then a question."""
    messages = []
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Tell me about topic {turn}."})
        messages.append({"role": "assistant", "content": "There is much to say. " * 14})
    return [*messages, {"role": "user", "content": "What came first?"}]


def tool_round(result):
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    return [
        {"role": "user", "content": "How is the weather?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]


def proposing(*pairs):
    """A model's answer that cites the first message for each name and value."""
    return Say(json.dumps([{"name": name, "value": value, "turns": [0]} for name, value in pairs]))
