from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import pytest

from pleat.context.v1 import context_pb2 as context
from tests.support.chats import as_dicts, conversation, gist, prompt
from tests.support.model_server import ModelServer, ScriptedModel, broken_rules
from tests.support.services import in_process


@dataclass
class Rig:
    """The context service, a chat model `m` that is as strict as any server, and a summariser."""

    pleat: Any
    model: ScriptedModel
    summariser: ScriptedModel
    stop: Any

    async def fit(self, messages, rejection=None, **fields):
        request = context.FitRequest(prompt=prompt(messages, **fields), rejection=rejection)
        fitted = await self.pleat.context.Fit(request)
        assert not broken_rules(as_dicts(fitted.messages))
        return fitted

    def stream(self, messages, params_json="", **fields):
        request = context.ChatRequest(prompt=prompt(messages, **fields), params_json=params_json)
        return self.pleat.context.Chat(request)

    async def chat(self, messages, **fields):
        return [event async for event in self.stream(messages, **fields)][-1].done

    async def compact(self, messages, instructions="", **fields):
        request = context.CompactRequest(
            prompt=prompt(messages, **fields), instructions=instructions
        )
        return await self.pleat.context.Compact(request)

    async def clear(self, messages, **fields):
        request = context.ClearRequest(conversation=conversation(messages, **fields))
        return (await self.pleat.context.Clear(request)).summary

    async def summary(self, messages=(), **fields):
        request = context.GetSummaryRequest(conversation=conversation(messages, **fields))
        response = await self.pleat.context.GetSummary(request)
        return response.summary if response.HasField("summary") else None

    async def folds(self, **labels):
        return await self.pleat.metric("pleat_context_folds_total", **labels)


@pytest.fixture
def start(cleanup, sqlite_url):
    """`window` is what the settings believe, and `served` what the server allows."""
    server = cleanup.enter_context(ModelServer())
    summariser = server.model("s", strict=True)
    summariser.default = lambda call: f"SUMMARY-{len(summariser.calls)} {gist(call)}"

    async def start(window=2000, served=None, database_url=sqlite_url, **settings):
        model = server.model("m", window=served or window, strict=True)
        service = in_process(
            "context",
            database_url=database_url,
            context={"compact_model": "s", "background_folds": False, **settings},
            models={
                "m": server.settings("m", window=window, retries=0),
                "s": server.settings("s", retries=0),
            },
        )
        running = await cleanup.enter_async_context(AsyncExitStack())
        return Rig(await running.enter_async_context(service), model, summariser, running.aclose)

    return start


@pytest.fixture
async def rig(start):
    return await start()
