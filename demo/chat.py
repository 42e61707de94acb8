"""The demo's conversation: the chat page's sample, a large tool result, and a question."""

import json
from importlib.resources import files

from pleat.formats.json_fields import JsonObject

QUESTION = "Remind me: how much did you say to allow for a single room with breakfast?"
ANSWERED_IN = 10  # The index of the only message that says. It is folded by then.

_TOWNS = ("Porto", "Esposende", "Viana do Castelo", "Ponte de Lima", "Caminha", "Valença")


def long_chat() -> list[JsonObject]:
    sample = json.loads((files("pleat_gateway") / "pages/chat/sample.json").read_bytes())
    history = sample[:-1]
    search = {"name": "find_rooms", "arguments": '{"month": "May"}'}
    rooms = [
        {"town": _TOWNS[n % 6], "beds": 1 + n % 3, "eur": 38 + n * 7 % 40, "garage": n % 4 > 0}
        for n in range(120)
    ]
    return [
        *history,
        {"role": "user", "content": "Please look for rooms along the route."},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "call_2", "type": "function", "function": search}],
        },
        {"role": "tool", "tool_call_id": "call_2", "content": json.dumps(rooms, indent=2)},
        {"role": "assistant", "content": "Every town has rooms, from 38 euros a night."},
        {"role": "user", "content": QUESTION},
    ]
