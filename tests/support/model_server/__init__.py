"""A scripted model server on a real socket. It runs in a thread, so any test can use it.

    with ModelServer() as server:                 # or the `model_server` fixture
        model = server.model("m", window=2000, ratio=1.6, strict=True)
        model.script(Refuse(429, "Slow down"), Say("Hello", reasoning="Hm"), Say(calls=[...]))
        model.default = lambda call: Say(f"You sent {len(call.messages)} messages")
        settings = server.settings("m")           # a `[models.NAME]` section, as a dict
        ...
        assert model.calls[-1].messages == [...]

Each call takes the next step of the script, and `default` after the last. A step is a `Say`, a
`Refuse`, a `Raw`, a plain string to say, or a function (async too) from the `Call` to one of them.
Pleat retries a 5xx or a broken connection, so script those with `settings(..., retries=0)` or set
them as the `default`. `ModelServer(ollama=True)` poses as Ollama, whose `/v1` cuts prompts
silently. `settings("m", wire="anthropic")` goes through LiteLLM, which takes 5 s to import.
"""

from tests.support.model_server.rules import broken_rules
from tests.support.model_server.script import Call, Gate, Raw, Refuse, Say, ScriptedModel, count
from tests.support.model_server.server import ModelServer

__all__ = [
    "Call",
    "Gate",
    "ModelServer",
    "Raw",
    "Refuse",
    "Say",
    "ScriptedModel",
    "broken_rules",
    "count",
]
