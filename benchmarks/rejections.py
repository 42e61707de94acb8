"""Real servers' errors, replayed over a socket: `python -m benchmarks rejections`."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Awaitable
from typing import Any

from benchmarks import peers
from benchmarks.chats import dataset
from benchmarks.results import table
from pleat.client import Client, Fitted, PleatError, Reason, Reply
from pleat.context.v1 import context_pb2 as context
from tests.support.chats import turns
from tests.support.model_server import ModelServer, Raw
from tests.support.services import in_process

Case = dict[str, Any]
Reading = tuple[str, int | None]
_REASONS = {Reason.RATE_LIMITED: "rate_limit", Reason.TOOLS_UNSUPPORTED: "tools_unsupported"}
# The provider that LiteLLM reads each wire's errors with.
_PROVIDERS = {"anthropic": "anthropic", "gemini": "gemini", "ollama": "ollama_chat"}
_CHAT = turns(20)


def response(case: Case) -> Raw:
    kind = "text/event-stream" if case["in_stream"] else "application/json"
    return Raw(case["body"], case["status"], {"Content-Type": kind})


async def reading(call: Awaitable[Fitted | Reply]) -> Reading:
    """Return the kind and the window, as a caller sees them."""
    try:
        report = (await call).report
    except PleatError as error:
        return _REASONS.get(error.reason, "other"), None
    kind = context.RejectionKind.Name(report.rejection).removeprefix("REJECTION_KIND_").lower()
    return kind, report.window if report.window_source == context.WINDOW_SOURCE_LEARNED else None


async def by_chat(client: Client, server: ModelServer, case: Case, wire: str) -> Reading:
    name = f"{wire}-{case['id']}"
    server.model(name).script(response(case))
    return await reading(client.reply(_CHAT, model=name, compact=False))


async def by_fit(client: Client, case: Case) -> Reading:
    options = {"model": f"fit-{case['id']}", "compact": False}
    rejection = await client.fit(_CHAT, **options), case["status"], case["body"]
    return await reading(client.fit(_CHAT, rejection=rejection, **options))


def litellm_sees_an_overflow(server: ModelServer, case: Case) -> bool:
    import litellm

    litellm.suppress_debug_info = True
    name, provider = f"peer-{case['id']}", _PROVIDERS.get(case["wire"], "openai")
    server.model(name).default = response(case)
    options = {"api_key": "none", "max_retries": 0, "stream": True}
    try:
        list(litellm.completion(messages=_CHAT[-1:], **server.settings(name, provider, **options)))
    except Exception as error:
        return isinstance(error, litellm.ContextWindowExceededError)
    return False


async def replay(server: ModelServer, folder: str) -> None:
    cases = [case for case in dataset("cases/model_errors.jsonl") if not case.get("ambiguous")]
    wires = {"fit": "openai", "openai": "openai", "ollama": "ollama_chat", "litellm": "anthropic"}
    models = {
        (name := f"{side}-{case['id']}"): server.settings(name, wire, window=10**7, retries=0)
        for side, wire in wires.items()
        for case in cases
    }
    tried, right = Counter[str](), Counter[str]()
    database_url = f"sqlite:///{folder}/pleat.db"
    async with in_process("context", database_url=database_url, models=models) as pleat:
        for case in cases:
            client = pleat.client
            readings = {"`Fit`'s `rejection`": await by_fit(client, case)}
            # A stream's framing belongs to its wire. Any wire can carry any other error.
            for side in ("openai", "ollama", "litellm"):
                if not case["in_stream"] or wires[side] == case["wire"]:
                    readings[f"`Chat`, {side} adapter"] = await by_chat(client, server, case, side)
            for side, found in readings.items():
                tried[side] += 1
                right[side] += (expected := (case["kind"], case.get("window"))) == found
                if found != expected:
                    print(f"{side} read {case['id']} as {found}, not {expected}")
    lines = [[side, f"{right[side]} of {tried[side]}"] for side in tried]
    print(table(["Through", "Right kind and window"], lines))
    overflows = [case for case in cases if case["kind"] == "context_full"]
    seen = sum(litellm_sees_an_overflow(server, case) for case in overflows)
    print(
        f"LiteLLM raises ContextWindowExceededError for {seen} of the {len(overflows)} overflows."
    )


async def main() -> None:
    os.environ.update(peers.variables())
    logging.disable()
    with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
        await replay(server, folder)
