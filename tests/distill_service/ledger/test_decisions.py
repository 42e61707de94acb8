import asyncio

import pytest

from pleat.client import PleatError, Reason
from pleat.distill.v1 import distill_pb2 as pb
from tests.support.chats import user
from tests.support.event_loop import eventually
from tests.support.lockers import proposing, stating


async def reason(call):
    with pytest.raises(PleatError) as failure:
        await call
    return failure.value.reason


async def test_nothing_is_a_fact_until_it_is_approved(ledger):
    proposal = await ledger.pending("size", "M")
    assert proposal.status == pb.PROPOSAL_STATUS_PENDING
    assert await ledger.facts() == []
    await ledger.decide(proposal, edited_value="Medium")
    assert await ledger.facts() == [("size", "Medium")]


@pytest.mark.parametrize(
    ("mine", "other"),
    [(("a:b", "c"), ("a", "b:c")), (("a", "b"), ("a", "")), (("a", "b"), ("", "b"))],
)
async def test_nothing_crosses_scopes(ledger, mine, other):
    ledger.client, stranger = (ledger.client.using(tenant=t, user=u) for t, u in (mine, other))
    proposal = await ledger.pending("size", "M")
    assert await reason(stranger.get_proposal(proposal.id)) is Reason.NOT_FOUND
    assert await reason(stranger.resolve_proposal(proposal.id, "approve")) is Reason.NOT_FOUND
    await ledger.decide(proposal)
    (fact,) = await ledger.client.list_facts()

    assert not (await stranger.list_proposals()).proposals and not await stranger.list_facts()
    assert await reason(stranger.forget_facts(fact_id=fact.id)) is Reason.NOT_FOUND
    await stranger.forget_facts(whole_user=True)
    assert await ledger.client.list_facts() == [fact]


async def test_a_correction_replaces_the_value_and_keeps_its_history(ledger):
    await ledger.decide(await ledger.pending("size", "M"), reviewer="r1")
    correction = await ledger.pending("Size", "L")
    assert correction.replaces == "M"
    assert await ledger.facts() == [("size", "M")]

    await ledger.decide(correction, reviewer="r2")
    (fact,) = await ledger.client.list_facts()
    history = [(v.value, v.reviewer, v.conversation_id) for v in fact.history]
    assert (fact.value, history) == ("L", [("M", "r1", "chat-1"), ("L", "r2", "chat-2")])
    assert (await ledger.pending("size", "M")).replaces == "L"


async def test_a_new_value_leaves_a_pending_one_pending(ledger):
    await ledger.pending("size", "M")
    assert (await ledger.pending("size", "L")).replaces == "M"
    assert len((await ledger.client.list_proposals("pending")).proposals) == 2


async def test_keep_both_adds_a_value(ledger):
    await ledger.decide(await ledger.pending("allergy", "peanuts"))
    await ledger.decide(await ledger.pending("allergy", "shellfish"), keep_both=True)
    assert await ledger.facts() == [("allergy", "peanuts"), ("allergy", "shellfish")]


async def test_values_that_were_said_together_do_not_replace_each_other(ledger):
    both = [("allergy", "nuts"), ("allergy", "eggs")]
    for proposal in (await ledger.propose([user("No nuts or eggs.")], *both)).proposals:
        await ledger.decide(proposal)
    assert await ledger.facts() == both


@pytest.mark.parametrize("decision", ["reject", "dismiss"])
async def test_a_refusal_holds_until_it_is_undone(ledger, decision):
    proposal = await ledger.pending("size", "M")
    await ledger.decide(proposal, decision)
    assert (await ledger.hear("Size", "m")).withheld.refused_before == 1
    assert '{"name":"size","value":"M"}' in ledger.model.calls[-1].text
    assert await reason(ledger.decide(proposal)) is Reason.ALREADY_DECIDED
    assert await ledger.facts() == []

    await ledger.decide(proposal, "reopen")
    await ledger.decide(proposal)
    assert await ledger.facts() == [("size", "M")]


async def test_what_is_known_is_shown_to_the_model_and_not_proposed_again(ledger):
    await ledger.decide(await ledger.pending("shirt size", "M"))
    await ledger.pending("home town", "Oslo")
    response = await ledger.propose(
        [user("M, to Oslo.")], ("Shirt_size", "m", 0), ("home town", "Oslo.", 0)
    )
    assert (len(response.proposals), response.withheld.known) == (0, 2)
    assert all(name in ledger.model.calls[-1].text for name in ("shirt size", "home town"))


async def test_of_reviewers_who_decide_at_once_one_wins(start):
    replicas = [await start(), await start()]
    proposal = await replicas[0].pending("size", "M")
    deciding = [each.decide(proposal, how) for each in replicas for how in ("approve", "reject")]
    outcomes = await asyncio.gather(*deciding, return_exceptions=True)

    (winner,) = [each for each in outcomes if not isinstance(each, PleatError)]
    assert await replicas[1].client.get_proposal(proposal.id) == winner
    assert len(await replicas[1].facts()) == (winner.status == pb.PROPOSAL_STATUS_APPROVED)


async def test_a_proposal_whose_fact_changed_goes_stale_and_can_be_decided_again(ledger):
    await ledger.decide(await ledger.pending("size", "M"))
    large, small = await ledger.pending("size", "L"), await ledger.pending("size", "S")
    await ledger.decide(small)

    stale = await ledger.decide(large)
    assert (stale.status, stale.replaces) == (pb.PROPOSAL_STATUS_STALE, "S")
    assert await ledger.facts() == [("size", "S")]
    await ledger.decide(large)
    assert await ledger.facts() == [("size", "L")]


async def test_an_approval_from_an_old_screen_overwrites_nothing(ledger):
    await ledger.approved("size", "M")
    large = await ledger.pending("size", "L")
    await ledger.approved("size", "S")
    for _reviewer in range(2):
        assert (await ledger.decide(large, replaces="M")).status == pb.PROPOSAL_STATUS_STALE
    assert await ledger.facts() == [("size", "S")]


async def test_a_value_that_was_edited_since_is_not_replaced_unseen(ledger):
    medium, large = await ledger.pending("size", "M"), await ledger.pending("size", "L")
    await ledger.decide(medium, edited_value="XS")
    assert (await ledger.decide(large)).status == pb.PROPOSAL_STATUS_STALE
    assert (await ledger.decide(large)).replaces == "XS"


async def test_a_value_that_a_reviewer_edited_away_can_be_proposed_again(ledger):
    await ledger.decide(await ledger.pending("city", "Leeds"), edited_value="York")
    assert (await ledger.pending("city", "Leeds")).replaces == "York"


async def test_refusals_can_be_listed_newest_first(ledger):
    proposals = [await ledger.pending(name, "x1") for name in "abc"]
    for index in 1, 2, 0:
        await ledger.decide(proposals[index], "reject")
    first = await ledger.client.list_proposals("rejected", newest_first=True, page_size=2)
    last = await ledger.client.list_proposals(
        "rejected", newest_first=True, page_token=first.next_page_token
    )
    assert [p.name for p in [*first.proposals, *last.proposals]] == list("acb")


async def test_pages_hold_each_proposal_of_the_tenant_once(ledger):
    ledger.model.default = proposing
    for tenant, name in ("shop", "u1"), ("other", "u1"), ("shop", "u2"):
        await ledger.client.using(tenant=tenant, user=name).propose(stating(1, 2))
    first = await ledger.client.list_proposals(all_users=True, page_size=3)
    last = await ledger.client.list_proposals(all_users=True, page_token=first.next_page_token)
    assert [p.scope.user for p in [*first.proposals, *last.proposals]] == ["u1", "u1", "u2", "u2"]
    assert not last.next_page_token


async def test_the_metrics_follow_the_queue_and_the_decisions(ledger):
    metric = ledger.pleat.metric
    await ledger.decide(await ledger.pending("size", "M"))
    await ledger.decide(await ledger.pending("pet", "cat"), "reject")
    await ledger.hear("pet", "cat")
    await ledger.pending("city", "Oslo")
    await ledger.pending("job", "pilot")

    async def two_wait():
        return await metric("pleat_distill_queue_size") == 2

    await eventually(two_wait)
    assert await metric("pleat_distill_queue_age_seconds") > 0
    assert await metric("pleat_distill_proposals_total") == 4
    assert await metric("pleat_distill_withheld_total", reason="refused_before") == 1
    assert await metric("pleat_distill_decisions_total", decision="reject") == 1
    labels = {"model": "utility_model", "decision": "approve"}
    assert await metric("pleat_distill_model_decisions_total", **labels) == 1


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("max_proposals", lambda c: c.propose(stating(1), max_proposals=-1)),
        ("instructions", lambda c: c.propose(stating(1), instructions="x" * 10_001)),
        ("time_zone", lambda c: c.propose(stating(1), time_zone="Mars/Olympus")),
        ("time_zone", lambda c: c.propose(stating(1), time_zone="../etc")),
        ("time_zone", lambda c: c.propose(stating(1), time_zone="America")),
        ("query", lambda c: c.list_facts(query="x" * 10_001)),
        ("prompt", lambda c: c.distill(" ", 1)),
        ("page_token", lambda c: c.list_proposals(page_token="1 OR 1")),
        ("edited_value", lambda c: c.resolve_proposal("id", "approve", edited_value=" ")),
        ("keep_both", lambda c: c.resolve_proposal("id", "reject", keep_both=True)),
        ("target", lambda c: c.forget_facts(whole_user=False)),
    ],
)
async def test_a_bad_request_names_its_field(ledger, field, call):
    with pytest.raises(PleatError, match=field) as failure:
        await call(ledger.client)
    assert failure.value.reason is Reason.INVALID_REQUEST


@pytest.mark.parametrize(
    ("value", "withheld"), [("Leeds", 0), ("that my flight lands in Lisbon on the 13th of May", 1)]
)
async def test_only_a_refused_sentence_stays_refused_under_another_name(ledger, value, withheld):
    await ledger.decide(await ledger.pending("plan", value), "reject")
    again = await ledger.hear("news", value)
    assert (again.withheld.refused_before, len(again.proposals)) == (withheld, 1 - withheld)
