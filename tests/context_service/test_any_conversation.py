"""Invariants that hold for generated conversations, through the service's own fitting loop."""

import random
import threading
from unittest import mock

import grpc
import pytest

from context_service.core.fit import Workspace
from context_service.core.plan import plan
from pleat.context.v1 import context_pb2 as context
from tests.support import chats
from tests.support.chats import all_text, as_dicts, words
from tests.support.model_server import broken_rules, count
from tests.support.services import error_reason

SIZES = [0, 1, 20, 20, 150, 150, 600, 2500]
SEEDS = range(60)
TOO_LONG = '{"error": "The input is longer than the context length."}'


def any_conversation(chance):
    """Roles in any order, empty texts, reused ids, missing and stray results."""
    messages = []
    for n in range(chance.randint(1, 25)):
        size = chance.choice(SIZES)
        text = f"[{n}] ID-{n:05} {words(size, n)}" if size else ""
        match chance.choice(["user", "assistant", "round", "round", "result", "system"]):
            case "round":
                called = chance.choices("abc", k=chance.randint(1, 3))
                answered = called[: chance.randint(0, 5)]
                messages += [chats.calls(*called, n=n), *(chats.result(c, text) for c in answered)]
            case "result":
                messages.append(chats.result(chance.choice("abc"), text))
            case role:
                messages.append(
                    {"role": role, "content": text[: 200 if role == "system" else None]}
                )
    return messages


def valid_conversation(chance):
    messages = [chats.system("Be brief.")]
    for n in range(chance.randint(1, 6)):
        rounds = chats.tool_rounds(chance.randint(0, 3), chance.choice(SIZES), n)
        question, answer = chats.turns(1, chance.choice(SIZES), n)
        messages += [question, *rounds, answer]
    return messages[:-1]


def check(messages, window, fitted):
    report, sent = fitted.report, as_dicts(fitted.messages)
    text = all_text(sent)
    assert count(sent) <= report.tokens_after <= window - report.max_output_tokens
    assert broken_rules(sent) == []

    body = [index for index, message in enumerate(messages) if message["role"] != "system"]
    folded = set(body[: report.summary.covers]) - set(report.pinned)
    fates = [*folded, *report.dropped, *report.shortened]
    assert len(fates) == len(set(fates))
    assert {*report.recalled, *report.quoted} <= set(fates)
    assert max((i for i in body if messages[i]["role"] == "user"), default=None) not in fates
    for index, message in enumerate(messages):
        content = message["content"] or ""
        if message["role"] == "system":
            assert content in (sent[0]["content"] if sent[0]["role"] == "system" else "")
        elif index not in fates:
            assert content in text
            assert all_text(message.get("tool_calls")) in text
        elif index in report.shortened:
            assert content[:200] in text
            assert content[-200:] in text


@pytest.fixture
async def rig(start):
    rig = await start(window=1_000_000)
    rig.summariser.default = lambda call: chats.gist(call) or "look_up"
    return rig


@pytest.mark.parametrize("compact", [True, False])
async def test_any_conversation_fits_validly_as_it_grows(rig, compact):
    for seed in SEEDS:
        chance = random.Random(seed)
        messages = any_conversation(chance)
        window = chance.choice([chance.randint(60, 600), chance.randint(600, 6000)])
        fields = {
            "window": window,
            "max_output_tokens": chance.choice([None, chance.randint(1, 6000)]),
            "facts": [words(6, n) for n in range(chance.choice([0, 0, 3, 200]))],
            "id": chance.choice(["", str(seed)]),
        }
        for length in sorted({len(messages) // 3, len(messages) * 2 // 3, len(messages)} - {0}):
            start = messages[:length]
            try:
                check(start, window, await rig.fit(start, compact=compact, **fields))
            except grpc.aio.AioRpcError as error:
                assert error_reason(error) == "CONTEXT_FULL", seed
                fixed = [m for m in start if m["role"] == "system"]
                fixed += [m for m in start if m["role"] == "user"][-1:]
                assert count(fixed) > window - 70, seed


@pytest.mark.parametrize("compact", [True, False])
async def test_the_same_request_gets_the_same_prompt_again(rig, compact):
    for seed in SEEDS:
        chance = random.Random(seed)
        asked, window = [*any_conversation(chance), chats.user("now")], chance.randint(3000, 6000)
        hits = [context.Excerpt(text=words(500, n)) for n in range(chance.randint(0, 4))]
        fields = {"window": window, "compact": compact, "excerpts": hits, "id": str(seed)}
        first, second = [await rig.fit(asked, **fields) for _ in range(2)]
        check(asked, window, first)
        assert second.messages == first.messages, seed


@pytest.mark.parametrize("compact", [True, False])
async def test_each_prompt_after_a_rejection_is_smaller(rig, compact):
    for seed in SEEDS[:25]:
        chance = random.Random(seed)
        asked = [*chats.turns(6, 600), *any_conversation(chance), chats.user("now")]
        fields = {"window": 20_000, "compact": compact, "tenant": str(seed)}
        last = await rig.fit(asked, **fields)
        for _ in range(2):
            rejection = context.Rejection(fit_token=last.fit_token, status=400, body=TOO_LONG)
            fitted = await rig.fit(asked, rejection, **fields)
            check(asked, 20_000, fitted)
            assert fitted.report.tokens_after < last.report.tokens_after, seed
            last = fitted


async def test_a_valid_conversation_that_just_fits_is_unchanged(rig):
    for seed in SEEDS:
        messages = valid_conversation(random.Random(seed))
        size = (await rig.fit(messages)).report.tokens_after
        fitted = await rig.fit(messages, window=size + 100, max_output_tokens=50)
        assert as_dicts(fitted.messages) == messages, seed
        assert fitted.report.tokens_before == size


async def test_a_chat_that_grew_much_is_planned_off_the_loop_even_once_it_has_been_read(rig):
    small = [*chats.turns(40, 400), chats.user("read")]
    await rig.fit(small)
    grown = [*small, chats.calls("c"), chats.result("c", words(50_000))]
    await rig.summary(grown)
    threads = []

    def recorded(*arguments, **options):
        threads.append(threading.current_thread())
        return plan(*arguments, **options)

    with mock.patch("context_service.turn.plan", recorded):
        await rig.fit(grown)
        await rig.fit([*grown, chats.assistant("Done"), chats.user("so")])
    assert [thread is threading.current_thread() for thread in threads] == [False, True]


async def test_a_replica_that_saw_the_last_turn_sends_what_a_fresh_one_would(rig):
    for seed in SEEDS[:30]:
        chance = random.Random(seed)
        messages, fields = any_conversation(chance), {"id": str(seed), "window": 5000}
        for length in range(1, len(messages) + 1, 3):
            warm = await rig.fit(messages[:length], compact=False, **fields)
        edited = [
            *messages[: length // 2],
            chats.assistant("edit"),
            *messages[length // 2 : length],
        ]
        for chat, fitted in ((messages[:length], warm), (edited, None)):
            fitted = fitted or await rig.fit(chat, compact=False, **fields)
            with mock.patch("context_service.conversation.Conversations.workspace", fresh):
                assert (await rig.fit(chat, compact=False, **fields)).messages == fitted.messages


def fresh(*_):
    return Workspace()
