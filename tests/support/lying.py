"""A model server that lies, and tenants that provoke it, for property tests and the soak.

Anyone may get a junk summary or a wild usage report. A request that holds `NOISY` also draws wrong
windows, limits in other units, echoes of its own text and usage that is steadily wrong.
"""

import json

from tests.support.chats import user, words
from tests.support.model_server import Refuse, Say

NOISY = "noisy-tenant"
ECHO = "This model's maximum context length is 200 tokens. However, you requested 950 tokens."
JUNK = (
    "I'm sorry, but I can't help with that.",
    "Désolé, je ne peux pas faire cela.",
    "[upstream error: timed out]",
    "?!",
)


def holds_junk(text):
    return any(junk in text or json.dumps(junk)[1:-1] in text for junk in JUNK)


def lying(chance, honest, *, summarises=False):
    """Wrap a scripted model's step. `chance` is a seeded `random.Random`."""

    def reply(call):
        if NOISY in call.text and chance.random() < 0.45:
            return _lie(chance, call, honest)
        if summarises and chance.random() < 0.25:
            return chance.choice(JUNK)
        if chance.random() < 0.05:
            return Say(honest(call), input_tokens=call.tokens * 10)
        return honest(call)

    return reply


def noisy_turn(chance, number):
    """Return a noisy tenant's next message, and its call's parameters."""
    text = f"question {number}: {words(chance.choice([30, 300, 900]), number)} {NOISY}"
    if chance.random() < 0.2:
        return user(f"{ECHO} {text}"), {}
    return user(text), {"stop": [ECHO]} if chance.random() < 0.2 else {}


def _lie(chance, call, honest):
    window = chance.choice([130, 200, 700, 1500, 10**7])
    return chance.choice(
        [
            Refuse(400, f"prompt is too long: {call.tokens * 3} tokens > {window} maximum"),
            Refuse(400, f"This model's maximum context length is {window} tokens."),
            Refuse(400, f"Invalid value: {call.body.get('stop') or call.messages[-1]['content']}"),
            Refuse(400, "The input is longer than the context length."),
            Refuse(400, "messages may contain at most 3 entries"),
            Refuse(400, "Request payload size exceeds the limit: 2048 bytes."),
            Refuse(400, "Range of max_tokens should be [1, 128]"),
            Say(finish="model_context_window_exceeded"),
            Say(honest(call), input_tokens=call.tokens * 3),
            Say(honest(call), input_tokens=call.tokens // 5 + 1),
        ]
    )
