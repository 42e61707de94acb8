"""Short ways to ask a model in a test."""

import json

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError
from pleat.formats.openai import message_from_openai, tool_from_openai
from pleat.models.interface import Request
from pleat.models.limits import Attempt

TOOL = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}
SCOPE = chat.Scope(tenant="shop", user="u1")


def request(*messages, purpose="chat", tools=(), limit=20, **params):
    """A string stands for a user's message."""
    dicts = [
        {"role": "user", "content": m} if isinstance(m, str) else m for m in messages or ["hi"]
    ]
    protos = [message_from_openai(m) if isinstance(m, dict) else m for m in dicts]
    return Request(protos, SCOPE, purpose, [tool_from_openai(t) for t in tools], params, limit)


async def limits_of(model, tenant="", requested=None, key=""):
    return await model.limits(chat.Scope(tenant=tenant), key, Attempt(), requested)


async def window_of(model, tenant="", requested=None):
    limits = await limits_of(model, tenant, requested)
    return limits.window, limits.source.name


async def failure(model, *messages, **options):
    with pytest.raises(PleatError) as caught:
        await model.complete(request(*messages, **options))
    return caught.value


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}
