"""Which messages cost a model call."""

import asyncio
import re
from itertools import pairwise

import pytest

from pleat.client import PleatError
from tests.distill_service.answers import answer
from tests.support.chats import assistant, system, turns, user, words
from tests.support.lockers import proposing, stating
from tests.support.model_server import Refuse, Say


def shown(call):
    return [int(index) for index in re.findall(r"^\[(\d+)\] ", call.text, re.M)]


@pytest.mark.parametrize("conversation_id", ["", "c"])
async def test_twin_calls_on_two_replicas_share_one_answer(start, conversation_id):
    replicas = [await start(), await start()]
    model = replicas[0].model
    model.default = Say(answer(("locker 1", "shade1", 0)), delay=0.1)

    def propose(ledger):
        return ledger.client.propose(stating(1), conversation_id=conversation_id)

    responses = [*await asyncio.gather(*map(propose, replicas * 2)), await propose(replicas[1])]
    (only,) = (await replicas[0].client.list_proposals()).proposals
    assert [list(response.proposals) for response in responses] == [[only]] * 5
    assert len(model.calls) == 1


@pytest.mark.parametrize("conversation_id", ["", "c"])
async def test_only_the_new_part_is_read_with_its_question(ledger, conversation_id):
    chat = [*turns(5), user("Lunch?"), assistant("Are you vegan?")]
    await ledger.propose(chat, conversation_id=conversation_id)
    await ledger.propose([*chat, assistant("Hello?")], conversation_id=conversation_id)
    assert len(ledger.model.calls) == 1

    response = await ledger.propose(
        [*chat, user("Yes")], ("diet", "vegan", 12), conversation_id=conversation_id
    )
    assert shown(ledger.model.calls[1]) == [10, 11, 12]
    assert [each.index for each in response.proposals[0].evidence] == [11, 12]


async def test_a_chat_without_a_word_from_the_user_costs_no_call(ledger):
    response = await ledger.propose([system("Be brief."), assistant("Hello!"), user(" ")])
    assert not ledger.model.calls and not response.HasField("cost")


async def test_an_edited_message_is_read_again(ledger):
    await ledger.propose([user("I live in Oslo.")], conversation_id="c")
    edited = await ledger.propose([user("I live in Rome.")], ("city", "Rome"), conversation_id="c")
    assert [proposal.value for proposal in edited.proposals] == ["Rome"]


async def test_a_forgotten_fact_does_not_come_back_from_the_overlap(ledger):
    chat, fact = [user("I live in Oslo."), assistant("Nice.")], ("city", "Oslo", 0)
    await ledger.decide((await ledger.propose(chat, fact, conversation_id="c")).proposals[0])
    await ledger.client.forget_facts(fact_id=(await ledger.client.list_facts())[0].id)

    assert not (await ledger.propose([*chat, user("Bye.")], fact, conversation_id="c")).proposals
    assert 0 in shown(ledger.model.calls[1])


async def test_a_higher_cap_gets_what_was_capped(ledger):
    ledger.model.default = proposing
    counts = []
    for cap in 2, 2, 10, 20:
        response = await ledger.client.propose(stating(*range(5)), max_proposals=cap)
        counts.append((len(response.proposals), response.dropped.capped, len(ledger.model.calls)))
    assert counts == [(2, 3, 1), (2, 0, 1), (5, 0, 2), (5, 0, 2)]


async def test_what_is_withheld_takes_no_place_under_the_cap(ledger):
    await ledger.decide(await ledger.pending("city", "Leeds"), "reject")
    said = [user("My city is Leeds. My pet is a cat.")]
    facts = ("city", "Leeds", 0), ("pet", "a cat", 0)
    response = await ledger.propose(said, *facts, max_proposals=1)
    assert [proposal.value for proposal in response.proposals] == ["a cat"]
    assert (response.withheld.refused_before, response.dropped.capped) == (1, 0)


async def test_five_windows_are_read_in_overlapping_parts(start):
    ledger = await start(window=2000)  # Which only a refusal tells.
    chat = [system("Be brief."), *turns(50), *stating(7)]
    ledger.model.default = proposing
    response = await ledger.client.propose(chat)

    answered = [call for call in ledger.model.calls if not call.refused]
    parts = [set(shown(call)) for call in answered]
    assert set().union(*parts) == set(range(1, len(chat)))
    assert all(part & following for part, following in pairwise(parts))
    assert response.proposals[0].evidence[0].index == len(chat) - 1
    assert response.cost.usage.input_tokens == sum(call.tokens for call in answered)


async def test_one_message_of_several_windows_is_read_whole(start):
    ledger = await start(window=2000)
    text = " ".join(f"{words(200, n)}. {stating(n)[0]['content']}" for n in range(30))
    ledger.model.default = proposing
    response = await ledger.client.propose([user(text)], max_proposals=50)
    assert [p.value for p in response.proposals] == [f"shade{n}" for n in range(30)]


async def test_a_call_that_failed_half_way_is_taken_up_where_it_stopped(start):
    ledger = await start(window=2000)
    ledger.model.default = "[]"
    ledger.model.script("[]", "[]", Refuse(503, "Busy"))
    with pytest.raises(PleatError):
        await ledger.client.propose(turns(30))
    failed = len(ledger.model.calls) - 1
    await ledger.client.propose(turns(30))

    read = [shown(call) for call in ledger.model.calls[failed + 1 :]]
    assert 0 < read[0][0] <= shown(ledger.model.calls[failed - 1])[-1] + 1
    assert read[-1][-1] >= 58
