"""The chat page in Chromium, on Ollama and SmolLM2."""

import re

import pytest
from playwright.async_api import expect

from demo.chat import long_chat
from demo.local_model import local_model
from tests.pleat_gateway.pages.browsing import (
    button,
    chromium,
    finished,
    open_chat,
    send,
    watched_page,
)

PATIENCE = 500  # Seconds, for a model on a slow processor.
pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1200)]


@pytest.fixture
def ollama():
    with local_model(window=1536) as model:
        yield {"model": f"ollama_chat/{model.name}", "api_base": model.url}


async def test_a_chat_is_rejected_folded_answered_and_distilled(ollama, serve):
    # Ollama lists no window until it has loaded the model, so the first attempt is too long.
    pleat = await serve("context", "distill", "gateway", models={"utility_model": ollama})
    async with chromium() as browser, watched_page(browser) as page:
        # The date is in the prompt for proposals, and sways a tiny model.
        await page.clock.set_fixed_time("2027-01-04T12:00:00Z")
        *history, question = long_chat()
        await open_chat(page, pleat.url, history)
        await send(page, question["content"], wait=False)
        await finished(page, PATIENCE)
        note = page.locator("p.note").last
        print(await page.locator(".turn").last.inner_text())
        await expect(note).to_contain_text(re.compile("messages summarised.*rejection"))
        await expect(page.get_by_text("Summarised up to here")).to_be_visible()
        await expect(page.locator("#fullness")).to_contain_text("of 1,536 tokens")

        # So small a model finds facts reliably only in a short chat, without its own rambling.
        await send(page, "/clear")
        await send(page, "I live in Leeds.", wait=False)
        await finished(page, PATIENCE)
        await button(page.locator(".turn").last, "Delete").click()
        await button(page, "End chat").click()
        await finished(page, PATIENCE)
        await page.get_by_role("link", name="Review now").click()
        await expect(page.locator(".card").first).to_contain_text("I live in Leeds.")
