"""Whatever people do, in whatever order, the ledger stays whole."""

import random
from datetime import UTC, datetime

import pytest

from pleat.client import PleatError, Reason
from pleat.distill.v1 import distill_pb2 as pb

VALUES = ["red", "green", "blue"]
EXPECTED = {Reason.ALREADY_DECIDED, Reason.INVALID_REQUEST}


async def act(ledger, rng, stored):
    client, name, value = ledger.client, rng.choice(["car", "vehicle"]), rng.choice(VALUES)
    fact = rng.choice(stored.facts or [None])
    proposal = rng.choice(stored.proposals or [None])
    ending = rng.choice([{"never_expires": True}, {"expires_at": datetime.now(UTC)}])
    how = rng.choice([{}, {}, {"keep_both": True}, {"edited_value": value}])
    kind = rng.choices(range(8), [8, 1, 8, 1, 4, 2, 1, 1])[0]
    if kind == 0 or not proposal:
        relations = ["adds", "replaces", "ends"]
        ledger.judge.relations = {(old, value): rng.choice(relations) for old in VALUES}
        await ledger.hear(name, value)
        assert (await client.export_facts()).facts == stored.facts  # Only a person changes them.
    elif kind == 1:
        await client.add_facts([{"name": name, "value": value}])
    elif kind in (2, 3, 4):
        await ledger.decide(proposal, *{2: [], 3: ["reject"], 4: ["reopen"]}[kind], **how)
    elif kind == 5 and fact:
        await client.update_fact(fact.id, **rng.choice([{"value": value}, ending]))
    elif kind == 6 and fact:
        await client.forget_facts(fact_id=fact.id)
    else:
        await client.forget_facts(conversation_id=proposal.conversation_id)


@pytest.mark.parametrize("seed", range(2))
async def test_facts_stay_distinct_and_agree_with_their_histories(start, seed):
    ledger, rng = await start(check=bool(seed % 2)), random.Random(seed)
    stored = pb.ExportResponse()
    for _ in range(80):
        try:
            await act(ledger, rng, stored)
        except PleatError as error:
            if error.reason not in EXPECTED:
                raise
            assert await ledger.client.export_facts() == stored
        stored, live = await ledger.client.export_facts(), await ledger.facts()

        assert len(set(live)) == len(live)
        assert sorted(await ledger.facts(query="car")) == sorted(live)
        approved = {p.id for p in stored.proposals if p.status == pb.PROPOSAL_STATUS_APPROVED}
        for fact in stored.facts:
            assert {version.proposal_id for version in fact.history} <= {"", *approved}
            assert fact.HasField("expires_at") or not fact.history[-1].retracts
