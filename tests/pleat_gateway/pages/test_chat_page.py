"""The chat page in Chromium, at desktop and phone width."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.pleat_gateway.chats import HTML, long_chat, proposing, tool_round
from tests.support.model_server import Gate, Refuse, Say

pytestmark = pytest.mark.browser


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def open_chat(page, site, messages=()):
    await page.goto(site.url)
    if messages:
        chat = json.dumps({"id": "c", "turns": [{"message": message} for message in messages]})
        await page.evaluate("""(c) => localStorage.setItem('pleat.chat.["","guest"]', c)""", chat)
        await page.reload()
    await expect(page.get_by_label("Model")).to_have_value("m")


async def send(page, text, wait=True):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")
    if wait:
        await expect(button(page, "Send")).to_be_visible()


async def edit(page, index, text, how="Save"):
    await button(page.locator(".turn").nth(index), "Edit").click()
    await page.get_by_label("Edited message").fill(text)
    await button(page, how).click()
    await expect(button(page, "Send")).to_be_visible()


async def lines(page):
    """Each line's words, by the index of the message above it."""
    return await page.locator("#transcript").evaluate("""(list) => {
      let index = -1;
      return [...list.children].flatMap((item) => item.matches(".turn")
        ? (index++, []) : [[index, item.querySelector(".line").firstChild.data]]);
    }""")


async def test_a_reply_streams_in_as_text_and_survives_a_reload(page, site, model):
    gate = Gate()
    model.script(Say([HTML, gate, "x" * 300], reasoning=HTML))
    await open_chat(page, site)
    await send(page, HTML, wait=False)
    await expect(page.locator(".turn > .text")).to_have_text([HTML, HTML])
    gate.open()
    await expect(page.locator("#fullness")).not_to_have_text("0 of 4,000 tokens")
    await expect(button(page, "Send")).to_be_visible()
    await page.reload()
    await expect(page.locator(".turn > .text")).to_have_text([HTML, HTML + "x" * 300])
    await expect(page.locator("#transcript :is(img, b, script)")).to_have_count(0)
    assert 0 < await page.locator("#meter").evaluate("(meter) => meter.value") < 0.1


@pytest.mark.parametrize("window", [1000, 1_000_000])
async def test_the_sample_folds_at_once_in_any_window(page, site, model, utility, window):
    model.window, utility.default = window, HTML
    await open_chat(page, site)
    await button(page, "Load a long sample chat").click()
    await expect(page.locator(".note")).to_contain_text("messages summarised")
    await expect(page.get_by_text("Summarised up to here")).to_be_in_viewport()
    await button(page, "Show summary").click()
    await expect(page.locator(".summary .text")).to_have_text(HTML)
    assert "PT-48213-K" in model.calls[-1].text


async def test_an_edit_moves_the_line_back_and_then_removes_it(page, site, utility):
    await open_chat(page, site, long_chat(6)[:-1])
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
    await open_chat(page, site, long_chat(2)[:-1])
    await send(page, "/clear")
    await edit(page, 0, "question 9")
    await send(page, "A fresh start")
    await page.reload()
    await expect(page.locator(".turn")).to_have_count(6)
    assert await lines(page) == [[3, "Cleared here"]]
    await button(page, "End chat").click()
    await expect(page.get_by_role("status")).to_contain_text("nothing new to remember")
    for call in model.calls[-1], utility.calls[-1]:
        assert "A fresh start" in call.text
        assert not re.search(r"(question|answer) \d", call.text)


async def test_shortened_and_dropped_messages_are_marked(page, start):
    site = await start(context={"compact": False})
    await open_chat(page, site, [*long_chat(50)[:-1], *tool_round("Rain. " * 5000)])
    await send(page, "Thanks")
    await expect(page.locator(".note")).to_contain_text("1 tool result shortened")
    await expect(page.locator(".turn.tool .badge")).to_have_text("Shortened")
    await expect(page.locator(".turn").first.locator(".badge")).to_have_text("Dropped")


async def test_a_failed_or_stopped_reply_loses_nothing(page, site, model):
    model.script(Refuse(400, HTML), Say(["So far", Gate()]))
    await open_chat(page, site)
    await send(page, "Hi")
    await expect(page.get_by_role("status")).to_contain_text("<b>bold</b>")
    await button(page, "Ask again").click()
    await expect(page.locator(".turn > .text")).to_have_text(["Hi", "So far"])
    await button(page, "Stop").click()
    await expect(page.locator(".note")).to_have_text("This reply is unfinished.")


async def test_an_approved_fact_goes_into_that_users_next_chat(page, site, model, utility):
    utility.script(proposing(("diet", "vegan")))
    await open_chat(page, site)
    await send(page, "I am vegan.")
    await button(page, "End chat").click()
    await page.get_by_role("link", name="Review now").click()
    await button(page, "Approve").click()
    await expect(page.locator("#facts bdi").first).to_have_text("vegan")

    await open_chat(page, site)
    await send(page, "What shall I cook?")
    assert "diet: vegan" in model.calls[-1].text
    await button(page, "guest").click()
    await page.get_by_label("User").fill("someone else")
    await button(page, "Save").click()
    await expect(button(page, "Load a long sample chat")).to_be_visible()
    await send(page, "What shall I cook?")
    assert "vegan" not in model.calls[-1].text


async def test_an_idle_chat_asks_for_proposals(page, site, utility):
    utility.script(proposing(("diet", "vegan")))
    await page.clock.install()
    await open_chat(page, site)
    await send(page, "I am vegan.")
    assert utility.calls == []
    await page.clock.fast_forward("02:01")
    await expect(page.get_by_role("status")).to_contain_text("1 proposal from this chat.")
    await expect(page.locator(".turn")).to_have_count(2)


async def test_the_page_asks_for_a_token_when_one_is_needed(page, start, monkeypatch):
    monkeypatch.setenv("A_TOKEN", token := "sixteen-characters")
    site = await start(access={"tokens": {"a": {"token_env": "A_TOKEN"}}})
    await page.goto(site.url)
    await button(page, "Enter a token").click()
    await page.get_by_label("Token").fill(token)
    await button(page, "Save").click()
    await expect(page.get_by_label("Model")).to_have_value("m")
    await send(page, "Hi")
    await expect(page.locator(".turn > .text")).to_have_text(["Hi", "OK"])
