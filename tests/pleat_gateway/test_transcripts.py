"""Reusing an earlier turn's conversion never changes what the model is sent."""

import json
import random

import pytest

from pleat_gateway import transcripts
from tests.pleat_gateway.chats import HI

PATHS = {"/v1/chat/completions": "messages", "/v1/messages": "messages", "/v1/responses": "input"}


@pytest.fixture
def transport():
    return "embedded"


@pytest.fixture
def model(model_server):
    return model_server.model("m", window=100_000, listed=True)


@pytest.fixture
def converted(monkeypatch):
    """The messages that the gateway has converted."""
    seen, fill = [], transcripts.fill_message
    monkeypatch.setattr(transcripts, "fill_message", lambda *a: (seen.append(a[1]), fill(*a)))
    return seen


async def post(site, path, items, token="one", indent=None, **fields):
    limit = {"max_tokens": 9} if path == "/v1/messages" else {}
    body = json.dumps({"model": "m", PATHS[path]: items, **limit, **fields}, indent=indent)
    async with site.http.post(path, data=body, headers={"X-Api-Key": token}) as response:
        return await response.json()


def chat_of(count):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"Message {n}. " * 20} for n in range(count)]


@pytest.mark.parametrize("path", PATHS)
async def test_a_chat_that_grows_and_is_edited_is_read_as_if_it_were_new(site, model, path):
    rng, chat = random.Random(3), chat_of(15)
    for turn in range(25):
        said = {"role": rng.choice(["user", "assistant"]), "content": f'é "],{turn}' * 30}
        match rng.choice(["add", "add", "add", "edit", "cut"]):
            case "add":
                chat.append(said)
            case "edit":
                chat[rng.choice([-1, -2, rng.randrange(len(chat))])] = said
            case "cut":
                del chat[-2:]
        indent = 2 if turn > 12 else None
        for token in "one", f"never seen {turn}":
            assert not (await post(site, path, chat, token, indent)).get("error")
        assert model.calls[-1].messages == model.calls[-2].messages


@pytest.mark.parametrize("path", PATHS)
async def test_a_turn_converts_only_what_is_new(site, converted, path):
    await post(site, path, chat_of(101))
    converted.clear()
    await post(site, path, chat_of(103))
    assert len(converted) == 3  # The last message of a turn is not cached.
    bad = await post(site, path, [*chat_of(104), {"role": "robot", "content": "Hi"}, *HI])
    assert f"{PATHS[path]}[104] is not valid" in bad["error"]["message"]


async def test_nothing_is_reused_for_another_user_or_after_forget(site, converted):
    async def work(user):
        converted.clear()
        await post(site, "/v1/chat/completions", chat_of(101), user=user)
        return len(converted)

    assert [await work("ana"), await work("bo"), await work("ana")] == [101, 101, 1]
    await site.services.client.using(user="ana").forget_context(whole_user=True)
    assert [await work("ana"), await work("bo")] == [101, 1]


async def test_the_limit_on_messages_counts_those_that_are_cached(start):
    site = await start(limits={"max_messages": 102})
    assert "error" not in await post(site, "/v1/messages", chat_of(101))
    over = await post(site, "/v1/messages", chat_of(103))
    assert "messages has over 102 entries" in over["error"]["message"]


@pytest.mark.parametrize("path", PATHS)
async def test_a_message_of_countless_parts_is_rejected_unconverted(site, converted, path):
    parts = [{"type": "text", "text": "a"}] * 100_000
    rejected = await post(site, path, [{"role": "user", "content": parts}])
    assert "over 16384 parts" in rejected["error"]["message"]
    assert converted == []
