"""A fold is checked, bounded and resumable, and one tenant's folds do not hold up another's."""

import asyncio
import json

import pytest

from context_service.core.checkpoint import Folding
from context_service.summaries.likeness import is_summary
from tests.support.chats import (
    all_text,
    assistant,
    calls,
    gist,
    labelled,
    result,
    turns,
    user,
    words,
)
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Raw, Refuse, Say

LONG = [*turns(12), user("now")]
SUPPORT = [
    "user: Hello, can you help me? My parcel 88213 never arrived in Tromsø.",
    "assistant: I'm sorry, but I can't help with that until I have your postcode.",
    "user: Sorry, it is 9008. The parcel holds my daughter's insulin pens, so please hurry.",
    "assistant: Thank you. The parcel is at the depot in Bodø. An error delayed it.",
    "user: Can the depot send the parcel by air?",
    "assistant: Yes, it will fly tomorrow. Is there anything else I can help with?",
] * 10


def streamed(delta, finish):
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    return Raw(body, headers={"Content-Type": "text/event-stream"})


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The user's parcel of insulin is late, and will be flown from Bodø.", True),
        ("Parcel 88213 is at the depot.", True),
        ("I'm sorry, but I can't help with that.", False),
        ("I apologise, but I am unable to summarise this chat. Can I help with anything?", False),
        ("Beklager, det kan jeg ikke hjelpe med.", False),
        ("[Error: the upstream request timed out]", False),
        (".", False),
    ],
)
def test_a_summary_is_known_by_what_it_shares_with_its_text(answer, expected):
    assert is_summary(answer, "", SUPPORT) is expected


def test_a_chinese_summary_is_told_from_a_chinese_apology():
    chat = [
        "user: 我想订明天去北京的火车票，可以帮助我吗？",
        "assistant: 抱歉，明天的火车票只剩硬座。",
    ] * 9
    assert is_summary("用户想订明天去北京的火车票，只剩硬座。", "", chat)
    assert not is_summary("很抱歉，我无法处理您的这个请求。", "", chat)


@pytest.mark.parametrize(
    "junk",
    [
        "I'm sorry, but I can't help with that.",
        "Lo siento, no puedo ayudar con eso.",
        ".",
        "[Error: model overloaded]",
        streamed({"refusal": labelled("No:")}, "stop"),
        streamed({"content": labelled("No:")}, "refusal"),
    ],
    ids=range(6),
)
async def test_an_answer_that_is_no_summary_leaves_the_last_one_in_place(rig, junk):
    good = (await rig.fit(LONG, id="c")).report.summary
    rig.summariser.default = junk
    report = (await rig.fit([*turns(24), user("now")], id="c")).report
    assert (report.summary, bool(report.dropped), bool(report.fold_error)) == (good, True, True)
    assert await rig.summary(id="c") == good
    assert await rig.folds(result="no_summary") == 1


async def test_reasoning_with_no_opening_tag_is_not_stored(rig):
    rig.summariser.script(f"Let me ponder.</think>\n{labelled('Done:')}")
    assert (await rig.fit(LONG)).report.summary.text == labelled("Done:")


@pytest.mark.parametrize("how", ["user", "assistant", "argument"])
async def test_one_huge_message_takes_only_a_share_of_one_run(start, how):
    rig = await start(window=16_000)
    rig.summariser.window, rig.summariser.listed = 16_000, True
    paste = words(700_000)
    huge = {
        "user": [user(paste)],
        "assistant": [user("write"), assistant(paste)],
        "argument": [user("write"), calls("c", text=paste), result("c", "ok"), assistant("Done")],
    }[how]
    report = (await rig.chat([*turns(1), *huge, user("Never mind")], id="c")).report
    assert len(rig.summariser.calls) <= 2
    assert list(report.shortened) == [2 + (how != "user")]
    assert (report.fold_error, report.folded, list(report.dropped)) == ("", True, [])


async def test_finished_runs_outlive_a_failed_one(rig):
    rig.summariser.window, rig.summariser.listed = 1200, True
    rig.summariser.script(*[gist] * 5, Refuse(429, "Slow down"))
    messages = [*turns(40), user("now")]
    first = (await rig.fit(messages, id="c")).report
    assert first.summary.covers > 10 and first.dropped and "rate limit" in first.fold_error
    second = (await rig.fit(messages, id="c")).report
    assert second.folded and not second.dropped
    assert sum("question 0:" in call.text for call in rig.summariser.calls) == 1


async def test_a_turn_spends_only_its_limit_and_no_later_turn_waits(start):
    rig = await start(max_fold_calls=4)
    rig.summariser.window, rig.summariser.listed = 1200, True
    messages = [*turns(25), user("now")]
    first = (await rig.fit(messages, id="c")).report
    assert len(rig.summariser.calls) == 4
    assert first.summary.covers and "not finished" in first.fold_error

    rig.summariser.script(Say(labelled("Slow"), gate=(gate := Gate())))
    assert (await rig.fit(messages, id="c")).report.dropped  # While the summariser hangs.
    await gate.reached()
    gate.open()

    async def caught_up():
        return not (await rig.fit(messages, id="c")).report.dropped

    await eventually(caught_up, 30)
    assert sum("question 0:" in call.text for call in rig.summariser.calls) == 1


async def test_no_turn_waits_again_for_a_fold_that_outlasted_a_wait(start):
    hasty = await start(fold_wait_seconds=0.3)
    patient = await start(fold_wait_seconds=600)
    hasty.summariser.script(Say(labelled("Slow"), gate=Gate()))
    assert (await hasty.fit(LONG, id="c")).report.dropped
    assert (await patient.fit([*LONG, assistant("OK"), user("so")], id="c")).report.dropped
    assert len(hasty.summariser.calls) == 1


async def test_a_cancelled_compact_stores_nothing(rig):
    rig.summariser.script(Say(labelled("Stopped"), gate=(gate := Gate())))
    compacting = asyncio.create_task(rig.compact(LONG, id="c"))
    await gate.reached()
    compacting.cancel()
    await eventually(lambda: rig.folds(result="discarded"))
    gate.open()
    assert await rig.summary(id="c") is None


async def test_a_tenant_that_fills_every_place_leaves_another_its_background_folds(start):
    rig = await start(background_folds=True, max_background_folds=4)
    stuck = Say(labelled("Slow"), gate=Gate())
    rig.summariser.default = lambda call: stuck if "greedy" in call.text else gist(call)
    for n in range(6):
        await rig.fit([user("greedy"), *turns(6)[1:], user("now")], tenant="a", id=str(n))
    await rig.fit([*turns(6), user("now")], tenant="b")
    await eventually(lambda: rig.folds(trigger="background", result="success"))
    assert sum("greedy" in call.text for call in rig.summariser.calls) <= 4


async def test_the_summariser_is_told_who_spoke_and_reads_every_kind_of_text_part(rig):
    said = {"role": "user", "name": "Ana", "content": [{"type": "input_text", "text": "Olives"}]}
    replied = assistant([{"type": "output_text", "text": "Noted down"}])
    await rig.fit([said, replied, {**user("Figs"), "name": "रमा"}, *LONG[1:]])
    expected = "user (Ana): Olives\nassistant: Noted down\nuser (रमा): Figs"
    assert expected in all_text(rig.summariser.calls[0].text)


def test_a_back_off_does_not_grow_when_the_clock_steps_back():
    failed = Folding(id="f", since=10_000, seconds=5)
    assert [failed.left(now) for now in (10_002, 10_006, 10_000 - 3600)] == [3, 0, 0]


@pytest.mark.parametrize("width", [120, 1000])
async def test_a_round_of_very_many_results_takes_one_run(start, width):
    rig = await start(window=8000)
    rig.summariser.window, rig.summariser.listed = 8000, True
    wide = [calls(*map(str, range(width))), *(result(str(n), words(400, n)) for n in range(width))]
    report = (await rig.fit([user("go"), *wide, assistant("Done"), user("so")])).report
    assert (report.fold_error, report.folded, list(report.dropped)) == ("", True, [])
    assert len(rig.summariser.calls) <= 3
