"""The chat page in Chromium."""

import json
import re

import pytest
from playwright.async_api import expect

from demo.processes import free_port
from tests.pleat_gateway.chats import HTML, long_chat, proposing, tool_round
from tests.pleat_gateway.pages.browsing import (
    add_latency,
    box,
    button,
    edit,
    finished,
    holding,
    lines,
    notice,
    on_both_screens,
    open_chat,
    send,
    sign_in,
    texts,
)
from tests.support.chats import assistant, gist, labelled, user
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Refuse, Say

pytestmark = pytest.mark.browser


@on_both_screens
async def test_a_reply_streams_in_as_text_and_survives_a_reload(page, site, model):
    gate = Gate()
    model.script(Say([HTML, gate, "x" * 300], reasoning=HTML))
    await open_chat(page, site.url)
    await send(page, HTML, wait=False)
    await texts(page).to_have_text([HTML, HTML])
    gate.open()
    await expect(page.locator("#fullness")).not_to_have_text("0 of 4,000 tokens")
    await finished(page)
    await page.reload()
    await texts(page).to_have_text([HTML, HTML + "x" * 300])
    await expect(page.locator("#transcript :is(img, b, script)")).to_have_count(0)
    assert 0 < await page.locator("#meter").evaluate("(meter) => meter.value") < 0.1


@on_both_screens
@pytest.mark.parametrize("window", [2048, 1_000_000])
async def test_the_sample_shows_a_fold_and_a_recall_in_any_window(
    page, site, model, utility, window
):
    model.window, utility.default = window, lambda call: f"{gist(call)} {HTML}"
    await open_chat(page, site.url)
    await button(page, "Load a long sample chat").click()
    await expect(page.locator("p.note")).to_contain_text("messages summarised")
    await button(page, "Show summary").click()
    await expect(page.locator(".summary .text")).to_contain_text(HTML)
    assert "The booking code is PT-48213-K" in model.calls[-1].text

    await page.locator(".recall").get_by_role("button", name="I've booked the 09:09").click()
    source = page.locator(".turn", has=page.locator(".text", has_text="I've booked the 09:09"))
    await expect(source).to_be_in_viewport()
    await expect(source).to_contain_text("Recalled")


async def test_recalled_messages_are_marked_for_the_reply_that_used_them(page, site):
    walrus, pangolin = user("My walrus is called Ivo."), user("The pangolin sleeps in a drawer.")
    filler = long_chat(4)[1:-1]
    await open_chat(
        page, site.url, [walrus, *filler, pangolin, *filler, user("Hm"), assistant("Hm")]
    )
    await send(page, "/compact")
    marked = page.locator(".turn:has(.badge.good) > .text")
    await send(page, "Walrus?")
    await send(page, "Pangolin?")
    assert pangolin["content"] in await marked.all_inner_texts()
    await page.get_by_role("button", name="Recalled from").first.click()
    assert walrus["content"] in await marked.all_inner_texts()
    assert pangolin["content"] not in await marked.all_inner_texts()


@on_both_screens
async def test_an_edit_moves_the_line_back_and_then_removes_it(page, site, utility):
    await open_chat(page, site.url, long_chat(6)[:-1])
    await send(page, "/compact keep the topics")
    assert "keep the topics" in utility.calls[0].text
    assert await lines(page) == [[9, "Summarised up to here"]]
    for _ in range(3):
        await send(page, "Please go on. " * 60)
    await send(page, "/compact")
    assert await lines(page) == [[15, "Summarised up to here"]]

    await edit(page, 17, "After the line")
    assert await lines(page) == [[15, "Summarised up to here"]]
    await edit(page, 12, "Between the lines", "Resend from here")
    assert await lines(page) == [[9, "Summarised up to here"]]
    await expect(page.locator(".turn")).to_have_count(14)
    await edit(page, 2, "Before the line")
    assert await lines(page) == []


async def test_what_was_cleared_reaches_no_model_again(page, site, model, utility):
    utility.default = proposing()
    await open_chat(page, site.url, long_chat(2)[:-1])
    await send(page, "/clear")
    await edit(page, 0, "question 9")
    await send(page, "A fresh start")
    await page.reload()
    await expect(page.locator(".turn")).to_have_count(6)
    assert await lines(page) == [[3, "Cleared here"]]
    await button(page, "End chat").click()
    await notice(page).to_contain_text("nothing new to remember")
    for call in model.calls[-1], utility.calls[-1]:
        assert "A fresh start" in call.text
        assert not re.search(r"(question|answer) \d", call.text)


async def test_shortened_and_dropped_messages_are_marked(page, start):
    site = await start(context={"compact": False, "recall": False})
    await open_chat(page, site.url, [*long_chat(50)[:-1], *tool_round("Rain. " * 5000)])
    await send(page, "Thanks")
    await expect(page.locator("p.note")).to_contain_text("1 tool result shortened")
    await expect(page.locator(".turn.tool .badge")).to_have_text("Shortened")
    await expect(page.locator(".turn").first).to_contain_text("Dropped")


async def test_a_failed_or_stopped_reply_loses_nothing(page, site, model):
    model.script(Refuse(400, HTML), Say(["So far", Gate()]))
    await open_chat(page, site.url)
    await send(page, "Hi")
    await notice(page).to_contain_text("<b>bold</b>")
    await button(page, "Ask again").click()
    await texts(page).to_have_text(["Hi", "So far"])
    await button(page, "Stop").click()
    await expect(page.locator("p.note")).to_have_text("This reply is unfinished.")


@on_both_screens
async def test_an_approved_fact_goes_into_that_users_next_chat(page, site, model, utility):
    utility.script(proposing(("diet", "vegan")))
    await open_chat(page, site.url)
    await send(page, "I am vegan.")
    await button(page, "End chat").click()
    await page.get_by_role("link", name="Review now").click()
    await button(page, "Approve").click()
    await expect(page.locator("#facts bdi").first).to_have_text("vegan")

    await open_chat(page, site.url)
    await send(page, "What shall I cook?")
    assert "diet: vegan" in model.calls[-1].text
    await sign_in(page, User="someone else")
    await expect(button(page, "Load a long sample chat")).to_be_visible()
    await send(page, "What shall I cook?")
    assert "vegan" not in model.calls[-1].text


async def test_a_chat_that_the_first_release_stored_opens_whole(page, site, model):
    messages = long_chat(4)[:-1]
    await site.services.client.using(user="guest").clear(messages[:2], conversation_id="c")
    summary = {"text": "Topics.", "upto": 5, "covers": 6, "at": "2027-01-01T10:00:00Z"}
    await open_chat(page, site.url, messages, clearedUpto=1, summary=summary, dropped=[6])
    await page.reload()
    await texts(page).to_have_text([message["content"] for message in messages])
    assert await lines(page) == [[1, "Cleared here"], [5, "Summarised up to here"]]
    await expect(page.locator(".turn").nth(6).locator(".badge")).to_have_text("Dropped")
    await send(page, "Go on")
    assert model.calls[-1].messages[:-1] == messages[2:]


async def test_an_edit_cannot_bring_back_a_cleared_message_that_had_no_reply(page, site, model):
    model.script(Say("Never seen", gate=(gate := Gate())))
    await open_chat(page, site.url, long_chat(1)[:-1])
    await send(page, "My diagnosis", wait=False)
    await gate.reached()
    await button(page, "Stop").click()
    await finished(page)
    await send(page, "/clear")
    await edit(page, 0, "Something else")
    assert await lines(page) == [[2, "Cleared here"]]
    await send(page, "Hello")
    await button(page.locator(".turn").first, "Delete").click()
    await finished(page)
    await send(page, "Again")
    assert model.calls[-1].text == "Hello\nOK\nAgain"


@on_both_screens
async def test_a_paste_that_is_too_long_for_the_model_can_be_deleted(page, site, model):
    await open_chat(page, site.url)
    await send(page, "a long paste " * 23_000)
    await notice(page).to_contain_text("too long for the model")
    await button(page, "Delete it").click()
    await finished(page)
    await send(page, "Something else")
    assert model.calls[-1].text == "Something else"


async def test_a_paste_of_megabytes_is_turned_away_before_it_enters_the_box(page, site):
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await open_chat(page, site.url)
    await box(page).fill("Read this: ")
    await page.evaluate("navigator.clipboard.writeText('paste '.repeat(1e6))")
    await page.keyboard.press("Control+V")
    await notice(page).to_contain_text("too long for the model")
    await expect(box(page)).to_have_value("Read this: ")


async def test_a_deleted_message_can_be_put_back(page, site):
    await open_chat(page, site.url)
    await send(page, "One")
    await send(page, "Two")
    await button(page.locator(".turn").nth(2), "Delete").click()
    await texts(page).to_have_text(["One", "OK", "OK"])
    await finished(page)
    await button(page, "Undo").click()
    await texts(page).to_have_text(["One", "OK", "Two", "OK"])


async def test_a_long_wait_says_what_it_is_for(page, site, model, utility):
    summary, answer = Gate(), Gate()
    utility.script(Say(labelled("Summary"), gate=summary))
    model.script(Say("At last", gate=answer))
    await open_chat(page, site.url, long_chat(50)[:-1])
    await send(page, "Go on", wait=False)
    await expect(page.get_by_text("Summarising older messages")).to_be_visible()
    summary.open()
    await expect(page.get_by_text("Waiting for m")).to_be_visible()
    answer.open()
    await finished(page)
    await expect(page.locator("#wait")).to_be_hidden()


@pytest.mark.parametrize(
    ("typed", "shown", "next_prompt"),
    [
        ("Two", ["Two", "OK"], "One\nSo far, and the rest\nTwo\nOK\nLast"),
        ("/clear", [], "Last"),
    ],
)
async def test_what_a_second_tab_does_during_a_reply_is_kept(
    page, site, model, typed, shown, next_prompt
):
    model.script(Say(["So far", gate := Gate(), ", and the rest"]))
    other = await page.context.new_page()
    for tab in page, other:
        await open_chat(tab, site.url)
        await add_latency(tab, 100)
    await send(page, "One", wait=False)
    await texts(other).to_have_text(["One", "So far"])
    await send(other, typed)
    gate.open()
    await finished(page)
    for tab in page, other:
        await texts(tab).to_have_text(["One", "So far, and the rest", *shown])
    await send(page, "Last")
    assert model.calls[-1].text == next_prompt


async def test_an_open_editor_outlasts_a_change_in_another_tab(page, site):
    await open_chat(page, site.url, long_chat(1)[:-1])
    await open_chat(other := await page.context.new_page(), site.url)
    await button(page.locator(".turn").nth(1), "Edit").click()
    await page.get_by_label("Edited message").fill("Half typed")
    await button(other.locator(".turn").first, "Delete").click()
    await expect(page.locator(".turn")).to_have_count(1)
    await button(page, "Save").click()
    await texts(other).to_have_text(["Half typed"])


async def test_a_chat_that_went_on_in_another_tab_is_not_ended(page, site, utility):
    utility.default = proposing()
    await open_chat(page, site.url, long_chat(1)[:-1])
    await open_chat(other := await page.context.new_page(), site.url)
    async with holding(page, "propose"):
        await button(page, "End chat").click()
        await send(other, "One more thing")
    await notice(page).to_contain_text("went on in another tab")
    await expect(page.locator(".turn")).to_have_count(4)


async def go_idle(page, site, utility, *pairs):
    """Says two things, and waits for their proposals."""
    utility.default = proposing()
    utility.script(proposing(*pairs))
    await page.clock.install()
    await open_chat(page, site.url)
    await send(page, "I am vegan, and I live in Oslo.")
    assert utility.calls == []
    await page.clock.fast_forward("02:01")
    await notice(page).to_contain_text("from this chat.")


async def test_ending_a_chat_counts_what_it_proposed_while_idle(page, site, utility):
    await go_idle(page, site, utility, ("diet", "vegan"), ("city", "Oslo"))
    await send(page, "Goodbye")
    await button(page, "End chat").click()
    await expect(page.locator(".turn")).to_have_count(0)
    await notice(page).to_contain_text("2 proposals from this chat.")


@pytest.mark.parametrize("how", ["edit", "delete", "clear"])
async def test_a_sentence_that_is_taken_back_takes_its_proposal_along(page, site, utility, how):
    await go_idle(page, site, utility, ("diet", "vegan"))
    if how == "edit":
        await edit(page, 0, "I like soup.")
    elif how == "delete":
        await button(page.locator(".turn").first, "Delete").click()
        await finished(page)
    else:
        await send(page, "/clear")
    await send(page, "What shall I cook?")
    await button(page, "End chat").click()
    await notice(page).to_contain_text("nothing new to remember")
    assert "What shall I cook?" in utility.calls[-1].text
    assert "vegan" not in utility.calls[-1].text
    assert not (await site.services.client.using(user="guest").list_proposals()).proposals


async def test_an_edited_reply_loses_its_reasoning(page, site, model):
    model.script(Say("An answer", reasoning="An old thought"))
    await open_chat(page, site.url)
    await send(page, "Hi")
    await expect(page.get_by_text("Reasoning")).to_be_visible()
    await edit(page, 1, "A better answer")
    await send(page, "Go on")
    await expect(page.get_by_text("Reasoning")).to_be_hidden()
    assert "An old thought" not in json.dumps(model.calls[-1].body)


async def test_an_idle_chat_can_be_ended_while_the_model_is_down(page, site, utility):
    utility.default = Refuse(503, "down")
    await page.clock.install()
    await open_chat(page, site.url, long_chat(1)[:-1], activeAt=1)
    await eventually(lambda: utility.calls)
    await button(page, "End chat").click()
    await expect(button(page, "End it anyway")).to_be_visible()
    await page.clock.fast_forward("10:00")
    await button(page, "End it anyway").click()
    await expect(button(page, "Load a long sample chat")).to_be_visible()


@pytest.mark.parametrize("stopped", [False, True])
async def test_a_compact_that_does_not_finish_gives_its_text_back(
    page, site, model, utility, stopped
):
    gate = Gate()
    utility.default = Say(labelled("Summary"), gate=gate) if stopped else Refuse(503, "")
    await open_chat(page, site.url, long_chat(6)[:-1])
    await send(page, "/compact keep the dates", wait=not stopped)
    if stopped:
        await gate.reached()
        await button(page, "Stop").click()
        await eventually(lambda: utility.calls[0].closed)
        gate.open()
    await notice(page).to_contain_text("Stopped." if stopped else "The model is not answering")
    await expect(box(page)).to_have_value("/compact keep the dates")
    await send(page, "Go on")
    assert await lines(page) == []
    assert len(model.calls[-1].messages) == 13


async def test_cleared_messages_are_not_counted_as_summarised(page, site):
    await open_chat(page, site.url, long_chat(13)[:-1])
    await send(page, "/clear")
    for message in long_chat(2)[:-1:2]:
        await send(page, message["content"] * 3)
    await send(page, "/compact")
    await button(page, "Show summary").click()
    await expect(page.locator(".summary")).to_contain_text("in place of 2 messages.")
    assert await lines(page) == [[25, "Cleared here"], [27, "Summarised up to here"]]


async def test_the_meter_shows_no_window_that_is_only_assumed(page, site, model):
    model.listed = False
    await open_chat(page, site.url, long_chat(50)[:-1])
    await expect(page.locator("#fullness")).to_have_text("0 tokens, window unknown")
    await send(page, "Go on")
    await expect(page.locator("#fullness")).to_contain_text("of 4,000 tokens")


async def test_the_meter_counts_the_facts_after_a_compact(page, start, model):
    site = await start(context={"recall": False})
    facts = [{"name": f"habit {n}", "value": "walks by the river at dawn"} for n in range(60)]
    await site.services.client.using(user="guest").add_facts(facts)
    await open_chat(page, site.url, long_chat(6)[:-1])
    await send(page, "/compact")
    used = await page.locator("#meter").evaluate("(meter) => meter.value * 4000")
    await send(page, "Hm")
    assert used == pytest.approx(model.calls[-1].tokens, rel=0.1)


async def test_a_double_click_sends_once_and_a_reload_loses_nothing(page, site, model):
    model.script(Say(["So far", Gate()]))
    await open_chat(page, site.url)
    await box(page).fill("Hi")
    await button(page, "Send").dblclick(delay=50)
    await texts(page).to_have_text(["Hi", "So far"])
    await expect(button(page, "Stop")).to_be_visible()
    await box(page).fill("A draft")
    await page.reload()
    await texts(page).to_have_text(["Hi", "So far"])
    await expect(page.get_by_text("This reply is unfinished.")).to_be_visible()
    await expect(box(page)).to_have_value("A draft")
    assert len(model.calls) == 1


async def test_a_page_that_was_opened_before_the_services_recovers(
    page, serve, gateway_for, model_server, model
):
    address = f"127.0.0.1:{free_port()}"
    await page.goto(await gateway_for({"context": address, "distill": address}))
    await send(page, "Hi")
    await notice(page).to_contain_text("Pleat's services are not answering")
    await serve("context", context={"listen": address}, models={"m": model_server.settings("m")})
    await expect(page.get_by_label("Model")).to_have_value("m")
    await button(page, "Ask again").click()
    await texts(page).to_have_text(["Hi", "OK"])
    await expect(page.locator("p.note")).to_contain_text("Approved facts could not be read")


async def test_a_message_that_was_sent_before_the_token_is_answered_after_it(
    page, start, monkeypatch
):
    monkeypatch.setenv("A_TOKEN", token := "sixteen-characters")
    site = await start(access={"tokens": {"a": {"token_env": "A_TOKEN"}}})
    await page.goto(site.url)
    await notice(page).to_contain_text("This page needs a token.")
    await send(page, "Hi")
    await button(page, "Enter a token").click()
    await page.get_by_label("Token").fill(token)
    await button(page, "Save").click()
    await button(page, "Ask again").click()
    await texts(page).to_have_text(["Hi", "OK"])


async def test_a_mistyped_command_neither_runs_nor_goes_to_the_model(page, site, model):
    await open_chat(page, site.url, long_chat(1)[:-1])
    for typed, hint in ("/clear what does this do?", "by itself"), ("/compat", "no /compat"):
        await send(page, typed)
        await notice(page).to_contain_text(hint)
        await expect(box(page)).to_have_value(typed)
    assert (await lines(page), model.calls) == ([], [])
    await button(page, "Send it as a message").click()
    await finished(page)
    await send(page, "/etc/hosts is missing")
    assert model.calls[-1].text.endswith("/compat\nOK\n/etc/hosts is missing")


MARKDOWN = f"""# Plan
**Pack** *light*, and run `ls <dir>`. {HTML}

1. [Map](https://example.com/map) and [trick](javascript:alert(1))
2. ![Photo](https://example.com/photo.png)

| {"Day | " * 30}
|{"---|" * 30}

```sh
echo **{"x" * 200}**
```"""


@on_both_screens
async def test_a_reply_is_markdown_and_the_toolbar_is_whole(page, site, model):
    model.window = 1_000_000
    model.script(MARKDOWN, ">" * 20_000 + " deep")
    await open_chat(page, site.url)
    await send(page, "**Plan** a trip")
    reply = page.locator(".turn.assistant > .text")
    marked = ["Plan", "Pack", "light", "ls <dir>", "Map", "Photo"]
    await expect(reply.locator("h3, strong, em, code, ol a")).to_have_text(marked)
    await expect(reply.locator("th")).to_have_count(30)
    await expect(reply.locator("pre")).to_contain_text("echo **x")
    await expect(reply).to_contain_text(HTML)
    await expect(page.locator("#transcript :is(img, b, script, .user strong)")).to_have_count(0)
    for part in await page.locator("#toolbar > *").all():
        await expect(part).to_be_in_viewport(ratio=1)
        assert await part.evaluate("(part) => part.scrollWidth <= part.clientWidth")
    await send(page, "Deeper")
    await expect(reply.last).to_contain_text("deep")


async def test_errors_speak_to_the_person_and_offer_the_next_step(page, site, model):
    model.script(Say("So far", fault="reset"))
    await open_chat(page, site.url)
    await send(page, "Hi")
    await notice(page).to_contain_text("The reply broke off. Try again.")
    await page.context.set_offline(True)
    await button(page, "Ask again").click()
    await notice(page).to_contain_text("The gateway cannot be reached.")
    await page.context.set_offline(False)
    await button(page, "Ask again").click()
    await texts(page).to_have_text(["Hi", "OK"])
