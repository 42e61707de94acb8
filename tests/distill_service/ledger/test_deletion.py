import asyncio

import pytest

from pleat.client import PleatError, Reason
from tests.distill_service.answers import answer
from tests.support.chats import user
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Say

TARGETS = [{"conversation_id": "chat-1"}, {"whole_user": True}, {"whole_tenant": True}]


def files(folder):
    """SQLite's. With PostgreSQL there are none."""
    return b"".join(path.read_bytes() for path in folder.glob("pleat.db*"))


@pytest.mark.parametrize("target", TARGETS, ids=str)
async def test_forget_overtakes_a_propose_on_another_replica(start, target, tmp_path):
    here, there = await start(), await start()
    await here.decide(await here.pending("city", "Tromsoe"))
    gate = Gate()
    here.model.script(Say(answer(("pet", "axolotl", 0)), gate=gate))
    running = asyncio.create_task(
        there.client.propose([user("I keep an axolotl.")], conversation_id="chat-1")
    )
    await gate.reached()
    gone = await here.client.forget_facts(**target)
    gate.open()

    with pytest.raises(PleatError) as failure:
        await running
    assert failure.value.reason is Reason.SUPERSEDED
    assert (gone.facts, gone.proposals) == (1, 1)
    assert not (await there.client.list_proposals()).proposals and not await there.facts()
    assert b"Tromsoe" not in files(tmp_path) and b"axolotl" not in files(tmp_path)


async def test_a_forgotten_fact_leaves_its_neighbours_evidence_too(ledger, tmp_path):
    chat = [user("I keep an axolotl in Oslo.")]
    pet, city = (await ledger.propose(chat, ("pet", "axolotl"), ("city", "Oslo"))).proposals
    await ledger.decide(pet)
    await ledger.client.forget_facts(fact_id=(await ledger.client.list_facts())[0].id)

    (left,) = (await ledger.client.list_proposals()).proposals
    assert (left.id, left.evidence[0].quote) == (city.id, "I keep an [forgotten] in Oslo.")
    assert b"axolotl" not in files(tmp_path)


@pytest.mark.parametrize(
    ("value", "said", "left"),
    [
        ("Axolotl", "I keep an axolotl.", "I keep an [forgotten]. I live in Oslo."),
        ("amphibian", "I keep an axolotl.", "[forgotten]. I live in Oslo."),
    ],
)
async def test_a_forgotten_fact_leaves_the_evidence_of_other_chats(ledger, value, said, left):
    await ledger.approved("pet", value, said)
    city = await ledger.pending("city", "Oslo", "I keep an axolotl. I live in Oslo.")
    await ledger.client.forget_facts(fact_id=(await ledger.client.list_facts())[0].id)
    assert (await ledger.client.get_proposal(city.id)).evidence[0].quote == left


async def test_only_an_undecided_proposal_is_forgotten_by_its_id(ledger, tmp_path):
    decided, waiting = await ledger.approved("size", "M"), await ledger.pending("pet", "axolotl")
    gone = [await ledger.client.forget_facts(proposal_id=p.id) for p in (decided, waiting, waiting)]
    assert [each.proposals for each in gone] == [0, 1, 0]
    assert await ledger.facts() == [("size", "M")] and b"axolotl" not in files(tmp_path)


async def test_forgetting_a_conversation_brings_back_the_value_before_it(ledger):
    for value in "M", "L":
        await ledger.decide(await ledger.pending("size", value))
    await ledger.client.forget_facts(conversation_id="chat-2")
    assert await ledger.facts() == [("size", "M")]


async def test_forgetting_a_tenant_leaves_the_others(ledger):
    await ledger.decide(await ledger.pending("size", "M"))
    await ledger.client.using(tenant="").forget_facts(whole_tenant=True)
    assert await ledger.facts() == [("size", "M")]


async def test_retention_expires_only_what_nobody_decided(start):
    ledger = await start()
    await ledger.decide(await ledger.pending("size", "M"))
    await ledger.decide(await ledger.pending("pet", "cat"), "reject")
    await ledger.pending("city", "Oslo")
    sweeper = await start(retention_days=1e-6)
    await eventually(lambda: sweeper.pleat.metric("pleat_distill_expired_total"))

    assert [p.value for p in (await ledger.client.list_proposals()).proposals] == ["M", "cat"]
    assert (await ledger.hear("pet", "cat")).withheld.refused_before == 1
