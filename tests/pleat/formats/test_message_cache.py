"""Reusing an earlier turn's JSON never changes the result."""

import random

import msgspec

from pleat.chat.v1.chat_pb2 import Scope
from pleat.formats import prefixes
from pleat.formats.message_cache import MessageCache
from pleat.formats.openai import message_from_openai, message_to_openai


def test_a_chat_that_grows_and_is_edited_encodes_as_if_it_were_new():
    rng, cache, chat = random.Random(5), MessageCache(message_to_openai, 1 << 20), []
    for _ in range(1000):
        said = {"role": "user", "content": rng.choice(["", "a" * 300, "a\0", 'é"],'])}
        said |= rng.choice([{}, {"name": "a"}])
        match rng.choice(["add", "add", "add", "edit", "cut"]) if chat else "add":
            case "add":
                chat.append(said)
            case "edit":
                chat[rng.choice([-1, len(chat) - 2, rng.randrange(len(chat))])] = said
            case "cut":
                del chat[-2:]
        encoded = cache.encode(Scope(), list(map(message_from_openai, chat)))
        assert msgspec.json.decode(encoded) == chat


def test_only_new_messages_are_converted_for_the_same_user_until_forget():
    converted = []
    cache = MessageCache(lambda message: converted.append(message) or {}, 1 << 20)

    def work(count, user):
        converted.clear()
        chat = [
            message_from_openai({"role": "user", "content": f"{n} " * 20}) for n in range(count)
        ]
        cache.encode(Scope(tenant="shop", user=user), chat)
        return len(converted)

    assert [work(100, "ana"), work(102, "ana"), work(102, "bo")] == [100, 3, 102]
    prefixes.forget("shop", "ana")
    assert [work(102, "ana"), work(102, "bo")] == [102, 1]
