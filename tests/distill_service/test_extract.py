"""From what a provider sends to what the filter reads."""

import json

import pytest

from pleat.client import PleatError, Reason
from tests.distill_service.answers import answer
from tests.support.chats import user, words
from tests.support.model_server import Refuse, Say

CHAT = [user("I live in Oslo.")]
OSLO = answer(("city", "Oslo", 0))


async def test_distill_filters_and_counts_and_stores_nothing(ledger):
    ledger.model.script(answer(("city", "Oslo", 0), ("city", "Oslo", 0), ("pet", "cat", 7)))
    response = await ledger.client.distill("List the facts.", 1)

    assert [(p.name, p.value, p.turns, p.id) for p in response.proposals] == [
        ("city", "Oslo", [0], "")
    ]
    assert (response.dropped.duplicate, response.dropped.bad_turns) == (1, 1)
    (call,) = ledger.model.calls
    assert (call.text, call.body["temperature"]) == ("List the facts.", 0)
    assert response.cost.usage.input_tokens == call.tokens
    assert await ledger.pleat.metric("pleat_distill_dropped_total", reason="bad_turns") == 1
    assert not (await ledger.client.list_proposals()).proposals


async def test_distill_cannot_cut_its_callers_prompt(start):
    ledger = await start(window=1000)
    with pytest.raises(PleatError, match="use Propose") as failure:
        await ledger.client.distill(words(2000), 1)
    assert failure.value.reason is Reason.CONTEXT_FULL


async def test_a_draft_in_a_think_block_is_not_read(ledger):
    ledger.model.script(f"<think>{answer(('city', 'Rome', 0))}</think>\n{OSLO}")
    assert [p.value for p in (await ledger.client.propose(CHAT)).proposals] == ["Oslo"]


@pytest.mark.parametrize(
    ("said", "cause", "calls"),
    [
        (Say(reasoning=OSLO), "reasoning", 1),
        (Say(OSLO, finish="length"), "cut off", 2),
        (Say("There are no facts."), "not a JSON array", 1),
        (Say(f'{{"memories": {OSLO}}}'), "not a JSON array", 1),
    ],
)
async def test_an_unusable_answer_is_named_and_marks_nothing_done(ledger, said, cause, calls):
    ledger.model.default = said
    with pytest.raises(PleatError, match=cause) as failure:
        await ledger.client.propose(CHAT)
    assert failure.value.reason is Reason.UNUSABLE_ANSWER
    assert len(ledger.model.calls) == calls
    assert await ledger.pleat.metric("pleat_distill_unusable_answers_total") == calls

    assert len((await ledger.propose(CHAT, ("city", "Oslo", 0))).proposals) == 1


async def test_the_output_allowance_follows_the_cap(ledger):
    for cap in 1, 10:
        await ledger.propose(CHAT, max_proposals=cap, conversation_id=str(cap))
    few, many = (call.max_tokens for call in ledger.model.calls)
    assert many > few


async def test_the_wrapper_and_the_nulls_that_we_asked_for_are_taken_off(ledger):
    wrapped = json.dumps({"facts": [{"name": "city", "value": "Oslo", "confidence": None}]})
    ledger.model.default = wrapped
    (proposal,) = (await ledger.client.propose(CHAT)).proposals
    assert not proposal.HasField("confidence")
    assert ledger.model.calls[0].body["response_format"]["type"] == "json_schema"

    with pytest.raises(PleatError, match="not a JSON array"):
        await ledger.client.distill("We did not ask for one here.", 1)


async def test_a_server_without_structured_output_is_asked_for_it_once(ledger):
    refusal = Refuse(400, "response_format is not supported")
    ledger.model.default = lambda call: refusal if "response_format" in call.body else OSLO
    for name in "ab":
        assert (await ledger.client.using(user=name).propose(CHAT)).proposals
    assert ["response_format" in call.body for call in ledger.model.calls] == [True, False, False]


async def test_a_small_window_asks_again_for_no_more_than_it_can_hold(serve, model_server):
    model_server.model("u").script(Say("[", finish="length"), OSLO)
    pleat = await serve(
        "distill", models={"utility_model": model_server.settings("u", window=1200)}
    )
    assert (await pleat.client.propose(CHAT)).proposals
    first, second = model_server.model("u").calls[:2]
    assert "at most 15." in first.text and "at most 5." in second.text
