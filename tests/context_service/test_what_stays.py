"""The messages that the reply needs are sent, whatever is folded around them."""

import pytest

from tests.support.chats import (
    all_text,
    as_dicts,
    assistant,
    calls,
    result,
    tool_rounds,
    turns,
    user,
    words,
)

SCREEN = {"type": "image_url", "image_url": {"url": "https://example.org/screen.png"}}
pytestmark = pytest.mark.parametrize("compact", [True, False])


@pytest.mark.parametrize("id_", ["c", ""])
@pytest.mark.parametrize("back_to", [2, 7, 11])
async def test_a_step_that_is_sent_again_has_its_newest_round(start, compact, id_, back_to):
    rig = await start(window=8000)
    rounds = [m for n in range(14) for m in (calls("c", text=words(900, n)), result("c", f"{n}"))]
    await rig.fit([user("go"), *rounds], id=id_, compact=compact)
    again = [user("go"), *rounds[: 2 * back_to]]
    sent = as_dicts((await rig.fit(again, id=id_, compact=compact, recall=False)).messages)
    assert sent[-2:] == again[-2:]


async def test_all_that_the_user_said_since_the_last_reply_is_the_request(start, compact):
    rig = await start(window=4000)
    unanswered = [user(words(2500, 99)), user("That was the log."), user("What failed?")]
    fitted = await rig.fit([*turns(10), *unanswered], compact=compact)
    assert all(message["content"] in fitted.messages[-1].content for message in unanswered)


@pytest.mark.parametrize("with_tools", [True, False])
@pytest.mark.parametrize(
    "caption", [[], [{"type": "text", "text": f"The screen now: {words(60)}"}]]
)
async def test_a_task_outlives_screenshots_that_come_as_user_messages(
    start, compact, with_tools, caption
):
    rig = await start(window=8000)
    task = user("Book the 9:40 to Leeds, in the quiet coach.")
    messages = [*turns(2), task]
    for n in range(20):
        step = tool_rounds(1, 200, n) if with_tools else [assistant(f"click {words(200, n)}")]
        messages += [*step, user([*caption, SCREEN])]
        fitted = await rig.fit(messages, id="c", compact=compact, recall=False)
        assert task["content"] in all_text(fitted.messages)
    assert 4 in fitted.report.pinned if compact else 5 in fitted.report.dropped


async def test_a_task_outlives_a_remark_in_the_middle_of_its_loop(rig, compact):
    task, remark = user("Rename the module."), user("Keep the tests green.")
    messages = [task, *tool_rounds(10), remark, *tool_rounds(30, start=10)]
    sent = all_text((await rig.fit(messages, compact=compact, recall=False)).messages)
    assert task["content"] in sent and remark["content"] in sent


async def test_facts_over_a_quarter_of_the_room_are_chosen_by_the_request(start, compact):
    rig = await start(window=8000)
    facts = [f"note {n}: {words(12, n)}" for n in range(500)]
    facts[431] = "allergy: shellfish"
    fitted = await rig.fit([user("Any allergies I should mention?")], facts=facts, compact=compact)
    left_out, text = set(fitted.report.facts_left_out), all_text(fitted.messages)
    assert 431 not in left_out and 300 < len(left_out) < 450
    assert [f"- {fact}\n" in text for fact in facts] == [n not in left_out for n in range(500)]
    assert fitted.report.tokens_after <= 7000 // 4 + 30
