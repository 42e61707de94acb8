"""What a person can do with facts: add, edit, expire, undo, search and export."""

from datetime import UTC, datetime, timedelta

import pytest

from pleat.client import PleatError, Reason
from pleat.distill.v1 import distill_pb2 as pb
from tests.support.chats import user
from tests.support.lockers import proposing, stating

KEY = "sk-" + "proj-Zq81mVt0Lw4Yh7Nc2Rb9Xe5Ka3Jd6Uf8Gs1Pi0Oo"
PAST, FUTURE = (datetime.now(UTC) + timedelta(days) for days in (-1, 1))


async def add(ledger, *facts, **fields):
    new = [{"name": name, "value": value, **fields} for name, value in facts]
    return await ledger.client.add_facts(new, reviewer="r1")


def lockers(count):
    return [(f"locker {n}", f"shade{n}") for n in range(count)]


async def test_an_import_asks_no_model_and_can_be_repeated(ledger):
    facts = [*lockers(600), ("Locker_0", "SHADE0.")]
    first, again = await add(ledger, *facts), await add(ledger, *facts)
    assert (first.added, again.added, len(first.facts)) == (600, 0, 601)
    assert first.facts == again.facts
    assert await ledger.facts() == lockers(600)
    assert [(v.reviewer, v.proposal_id) for v in first.facts[0].history] == [("r1", "")]
    assert not ledger.model.calls and not (await ledger.client.list_proposals()).proposals


@pytest.mark.parametrize("said_at", [None, PAST], ids=["undated", "dated"])
async def test_a_second_import_undoes_no_change(ledger, said_at):
    facts = ("size", "M"), ("pet", "dog")
    size, pet = (await add(ledger, *facts, said_at=said_at)).facts
    await ledger.client.update_fact(size.id, value="L")
    await ledger.client.update_fact(pet.id, expires_at=PAST)
    again = await add(ledger, *facts, said_at=said_at)
    assert (again.added, [fact.id for fact in again.facts]) == (0, [size.id, pet.id])
    assert await ledger.facts() == [("size", "L")]
    await add(ledger, ("pet", "dog"), said_at=datetime.now(UTC))
    assert await ledger.facts() == [("size", "L"), ("pet", "dog")]


async def test_an_import_withholds_secrets(ledger):
    response = await add(ledger, ("key", KEY), ("city", "Oslo"), ("password", "hunter2"))
    assert (response.withheld, await ledger.facts()) == ([0, 2], [("city", "Oslo")])


@pytest.mark.parametrize("bad", [(" ", "x"), ("a", ""), ("a" * 121, "x"), ("a", "x\0")])
async def test_one_invalid_fact_stores_none(ledger, bad):
    with pytest.raises(PleatError, match=r"facts\[300\]"):
        await add(ledger, *lockers(300), bad)
    assert await ledger.facts() == []


async def test_an_imported_fact_is_known_and_can_be_corrected(ledger):
    await add(ledger, ("size", "M"))
    assert (await ledger.hear("size", "M")).withheld.known == 1
    assert (await ledger.approved("size", "L")).replaces == "M"
    assert await ledger.facts() == [("size", "L")]


async def test_a_fact_that_has_ended_comes_back_only_as_a_live_one(ledger):
    added = [(await add(ledger, ("pet", "dog"), expires_at=PAST)).added for _ in range(2)]
    assert (added, await ledger.facts()) == ([1, 0], [])
    (fact,) = (await add(ledger, ("pet", "dog"))).facts
    assert (len(fact.history), await ledger.facts()) == (2, [("pet", "dog")])


async def test_an_edit_keeps_the_history_and_the_expiry(ledger):
    (fact,) = (await add(ledger, ("size", "M"), expires_at=FUTURE)).facts
    for _ in range(2):
        fact = await ledger.client.update_fact(fact.id, value="L", reviewer="r2")
    assert [(v.value, v.reviewer) for v in fact.history] == [("M", "r1"), ("L", "r2")]
    assert fact.expires_at.ToDatetime(UTC) == FUTURE


async def test_an_expiry_ends_a_fact_until_it_is_removed(ledger):
    (fact,) = (await add(ledger, ("size", "M"))).facts
    await ledger.client.update_fact(fact.id, expires_at=PAST)
    assert await ledger.facts() == await ledger.facts(query="size") == []
    assert await ledger.facts(include_expired=True) == [("size", "M")]
    await ledger.client.update_fact(fact.id, never_expires=True)
    assert await ledger.facts(query="size") == [("size", "M")]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"value": KEY}, Reason.INVALID_REQUEST),
        ({"value": " "}, Reason.INVALID_REQUEST),
        ({"value": "Latex"}, Reason.INVALID_REQUEST),
        ({}, Reason.INVALID_REQUEST),
        ({"expires_at": PAST, "never_expires": True}, Reason.INVALID_REQUEST),
        ({"value": "eggs", "replaces": "soy"}, Reason.ALREADY_DECIDED),
    ],
)
async def test_a_bad_edit_changes_nothing(ledger, change, reason):
    facts = (await add(ledger, ("allergy", "nuts"), ("allergy", "latex"))).facts
    with pytest.raises(PleatError) as failure:
        await ledger.client.update_fact(facts[0].id, **change)
    assert (failure.value.reason, await ledger.client.list_facts()) == (reason, list(facts))


async def test_another_scope_reaches_no_fact(ledger):
    (fact,) = (await add(ledger, ("city", "Oslo"))).facts
    assert await ledger.facts(query="Oslo")
    for stranger in ledger.client.using(user="u2"), ledger.client.using(tenant="other"):
        with pytest.raises(PleatError, match="no fact"):
            await stranger.update_fact(fact.id, value="Rome")
        assert not await stranger.list_facts(query="Oslo")
        assert await stranger.export_facts() == pb.ExportResponse()


async def test_undoing_approvals_steps_back_through_the_history(ledger):
    medium = await ledger.approved("size", "M")
    large = await ledger.decide(await ledger.pending("size", "L"), edited_value="XL")
    (fact,) = await ledger.client.list_facts()
    assert (fact.history[1].value, fact.history[1].proposed_value) == ("XL", "L")
    with pytest.raises(PleatError, match="has changed"):
        await ledger.decide(medium, "reopen")

    undone = await ledger.decide(large, "reopen")
    assert (undone.status, undone.replaces) == (pb.PROPOSAL_STATUS_PENDING, "M")
    assert await ledger.facts() == [("size", "M")]
    assert (await ledger.hear("size", "L")).withheld.known == 1
    await ledger.decide(medium, "reopen")
    assert await ledger.facts() == []
    for proposal in medium, large:
        await ledger.decide(proposal)
    assert await ledger.facts() == [("size", "L")]


async def test_a_search_puts_the_best_first_and_follows_other_replicas(start):
    here, there = await start(), await start()
    await add(here, *lockers(3), ("city", "Oslo"), ("pet", "two cats"), ("shade2", "locker 2"))
    assert await here.facts(query="Where do I live?") == [("city", "Oslo")]
    assert (await here.facts(query="locker 1"))[0] == ("locker 1", "shade1")
    (cats,) = await here.client.list_facts(query="cat")

    await there.client.update_fact(cats.id, value="一只乌龟")
    assert await here.facts(query="two") == []
    assert await here.facts(query="乌龟") == [("pet", "一只乌龟")]
    await there.client.forget_facts(fact_id=cats.id)
    assert await here.facts(query="乌龟") == []


async def test_a_search_follows_an_approval_that_was_undone_and_edited(ledger):
    await ledger.approved("city", "Oslo")
    proposal = await ledger.approved("city", "Leeds")
    assert await ledger.facts(query="Leeds")
    await ledger.decide(proposal, "reopen")
    await ledger.decide(proposal, edited_value="York")
    assert await ledger.facts(query="Leeds") == []
    assert await ledger.facts(query="York") == [("city", "York")]


async def test_searches_and_exports_give_everything_once_across_pages(ledger):
    await add(ledger, *lockers(510))
    assert sorted(await ledger.facts(query="locker")) == sorted(lockers(510))
    ledger.model.default = proposing
    made = (await ledger.client.propose(stating(*range(600, 1110)), max_proposals=600)).proposals
    await ledger.decide(made[0], "reject", reviewer="r2")

    exported = await ledger.client.export_facts()
    assert [(fact.name, fact.value) for fact in exported.facts] == lockers(510)
    assert [p.id for p in exported.proposals] == [p.id for p in made] and len(made) == 510
    assert exported.proposals[0].reviewer == "r2"


async def test_the_model_is_shown_an_old_fact_that_bears_on_the_chat(ledger):
    await add(ledger, ("city", "York"), *lockers(500))
    await ledger.propose([user("I moved.")])
    assert '{"name":"city","value":"York"}' in ledger.model.calls[0].text


async def test_forgetting_a_conversation_takes_a_value_whose_expiry_was_set_by_hand(ledger):
    await ledger.approved("size", "M")
    await ledger.client.update_fact((await ledger.client.list_facts())[0].id, expires_at=FUTURE)
    gone = await ledger.client.forget_facts(conversation_id="chat-1")
    assert (gone.facts, gone.proposals, await ledger.facts()) == (1, 1, [])
