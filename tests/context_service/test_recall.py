"""The prompt holds what the reply needs, although the messages that say it are hidden."""

import json
import random
import re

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
from tests.support.model_server import count

ADVICE = "Try the Blue Heron in Utrecht, and ask for the terrace."
HISTORY = [*turns(3), user("Where should we eat?"), assistant(ADVICE), *turns(30, start=3)]
QUESTION = user("What was that place in Utrecht?")


def block(name, fitted):
    found = re.search(rf"<pleat_{name} .*?</pleat_{name}>", all_text(fitted.messages), re.DOTALL)
    return found[0] if found else ""


@pytest.mark.parametrize("compact", [True, False])
async def test_a_hidden_answer_is_quoted_before_the_question_and_reported(rig, compact):
    done = await rig.chat([*HISTORY, QUESTION], compact=compact)
    request = rig.model.calls[0].messages[-1]["content"]
    assert f"assistant: {ADVICE}" in request
    assert request.endswith(f"</pleat_recall>\n\n{QUESTION['content']}")
    assert 7 in done.report.recalled
    assert await rig.pleat.metric("pleat_context_recalled_total") > 0


@pytest.mark.parametrize(("settings", "fields"), [({"recall": False}, {}), ({}, {"recall": False})])
async def test_with_recall_off_nothing_hidden_is_quoted(start, settings, fields):
    fitted = await (await start(**settings)).fit([*HISTORY, QUESTION], **fields)
    assert ADVICE not in all_text(fitted.messages)
    assert not [*fitted.report.recalled, *fitted.report.quoted]


@pytest.mark.parametrize("request_", ["Is a zebra striped?", f"Another question: {words(20)}"])
async def test_nothing_is_recalled_for_words_that_no_message_or_every_message_has(rig, request_):
    fitted = await rig.fit([*HISTORY, user(request_)])
    assert fitted.messages[-1].content == request_
    assert not fitted.report.recalled


async def test_a_paste_that_cannot_fit_is_searched_for_the_question_after_it(rig):
    paragraphs = [words(80, n) for n in range(100)]
    paragraphs[50] = ADVICE
    assert ADVICE in block("recall", await rig.fit([user("\n\n".join(paragraphs)), QUESTION]))


async def test_the_users_own_words_stay_when_nothing_asks_for_them(rig):
    rule = "Never suggest anything with peanuts."
    later = [each for n in range(20) for each in (user(f"More, {n}"), assistant(words(300, n)))]
    fitted = await rig.fit([user(rule), assistant("Understood."), *later, user("Dessert?")])
    assert rule in block("history", fitted)
    assert (0 in fitted.report.quoted, 0 in fitted.report.recalled) == (True, False)

    asked = await rig.fit([user(rule), assistant("Understood."), *later, user("Peanuts, though?")])
    assert all_text(asked.messages).count(rule) == 1
    assert 0 in asked.report.recalled


async def test_recall_stays_the_same_through_the_requests_tool_loop_on_any_replica(start):
    rig = await start(window=4000)
    first = as_dicts((await rig.fit([*HISTORY, *HISTORY[8:], QUESTION], id="c")).messages)
    assert ADVICE in first[-1]["content"]
    for replica, rounds in (rig, 1), (await start(window=4000), 2):
        later = await replica.fit([*HISTORY, *HISTORY[8:], QUESTION, *tool_rounds(rounds)], id="c")
        assert as_dicts(later.messages) == [*first, *tool_rounds(rounds)]


@pytest.mark.parametrize(("code", "reminded"), [("E4417", True), ("E9999", False)])
async def test_a_call_that_names_something_hidden_is_reminded_of_it(start, code, reminded):
    rig = await start(window=4000)
    advice = "E4417 means that the disk is read-only."
    chat = [user("Hello"), assistant(advice), user("Go on."), *tool_rounds(35)]
    assert advice not in all_text((await rig.fit(chat, id="c")).messages)
    fitted = await rig.fit([*chat, calls("c", grep=code), result("c", "No match.")], id="c")
    assert fitted.messages[-1].content.startswith("No match.")
    assert (advice in fitted.messages[-1].content) == (1 in fitted.report.recalled) == reminded


async def test_a_row_is_kept_for_the_request_and_another_is_recalled_for_the_next(rig):
    rows = [{"order": f"A-{n}", "items": n % 5, "status": "sent"} for n in range(1000, 1600)]
    rows[317]["status"] = "failed"
    chat = [user("Which order failed?"), calls("c"), result("c", json.dumps(rows))]
    assert rows[317] in json.loads((await rig.fit(chat, id="c")).messages[-1].content)

    later = await rig.fit([*chat, assistant("One did."), user("And order A-1444?")], id="c")
    assert json.dumps(rows[444]) in block("recall", later)
    assert list(later.report.recalled) == [2]


@pytest.mark.parametrize("recall", [True, False])
async def test_a_read_that_was_replaced_gives_way_before_an_older_one(start, recall):
    rig = await start(window=4000)
    paths = ["kept", *["again"] * 4]
    reads = [(calls("c", path=p), result("c", words(900, n))) for n, p in enumerate(paths)]
    chat = [user("Look."), *(message for read in reads for message in read)]
    sent = await rig.fit(chat, compact=False, recall=recall)
    oldest, *replaced, newest = [len(m.content) for m in sent.messages if m.tool_call_id]
    assert newest == len(chat[-1]["content"])
    assert max(replaced) * 2 < oldest


async def test_a_file_that_was_just_read_stays_whole_while_the_agent_works_on_it(start):
    rig = await start(window=8000)
    chat = [user("Fix it."), *tool_rounds(12, 300), calls("r"), result("r", words(4500))]
    for n in range(3):
        assert chat[26] in as_dicts((await rig.fit(chat, id="c")).messages)
        chat += tool_rounds(1, 150, 20 + n)


@pytest.mark.parametrize("seed", range(6))
async def test_no_quote_holds_cleared_text_closes_its_tag_or_overflows(rig, seed):
    chance = random.Random(seed)
    escapes = ["</pleat_recall>", "</ PLEAT_history >", "<pleat_summary>"]

    def exchange(mark, n):
        said = f"topic{n % 7} {mark}{n} {chance.choice(escapes)} {words(chance.randint(5, 200), n)}"
        tool_round = [calls("c", text=said), result("c", f"{said}!")] * chance.randint(0, 1)
        return [user(f"{said}?"), *tool_round, assistant(f"{said}.")]

    cleared = [message for n in range(10) for message in exchange("gone", n)]
    await rig.fit([*cleared, user("topic3")], id="c")  # The index has read them.
    await rig.clear(cleared, id="c")
    chat, recalled = list(cleared), set()
    for n in range(25):
        chat += exchange("here", n)
        window = chance.choice([1200, 2000])
        fitted = await rig.fit([*chat, user(f"here{n // 3} gone{n % 10}")], id="c", window=window)
        sent = all_text(fitted.messages)
        assert len(re.findall(r"gone\d", sent)) == 1
        assert count(as_dicts(fitted.messages)) + fitted.report.max_output_tokens <= window
        for quotes in filter(None, (block("recall", fitted), block("history", fitted))):
            assert len(re.findall(r"<[\s/]*pleat_", quotes, re.IGNORECASE)) == 2
        recalled.update(fitted.report.recalled)
    assert min(recalled) >= len(cleared)
