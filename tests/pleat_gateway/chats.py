"""Messages and tools for the tests of the client, the gateway and the commands."""

import json

from tests.support.chats import calls, result, turns, user
from tests.support.model_server import Say

HI = [user("Hi")]
HTML = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </div><script>alert(1)</script>'
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def long_chat(count):
    """About 100 tokens a turn, and then a question."""
    return [*turns(count, 42), user("What came first?")]


def tool_round(content):
    return [user("How is the weather?"), calls("c1"), result("c1", content)]


def proposing(*pairs):
    """A model's answer that cites the first message for each name and value."""
    return Say(json.dumps([{"name": name, "value": value, "turns": [0]} for name, value in pairs]))
