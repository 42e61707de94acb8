"""The review page in Chromium, at desktop and phone width."""

import pytest
from playwright.async_api import expect

from tests.pleat_gateway.chats import HTML, proposing

pytestmark = pytest.mark.browser


@pytest.fixture
def propose(site, utility):
    async def propose(said, *pairs, user="guest"):
        utility.script(proposing(*pairs))
        client = site.services.client.using(user=user)
        messages = [{"role": "user", "content": said}]
        return (
            await client.propose(messages, conversation_id=said[:20], max_proposals=60)
        ).proposals

    return propose


async def press(page, key, news):
    """Waits until the queue has been drawn again."""
    before = await page.locator(".card").first.element_handle()
    await page.keyboard.press(key)
    await expect(page.get_by_role("status")).to_contain_text(news)
    await before.wait_for_element_state("hidden")


async def test_a_queue_is_decided_by_keyboard_alone(page, site, propose):
    pairs = [("city", "Oslo"), ("pet", "cat"), ("job", "nurse"), ("car", "red van")]
    await propose("I am a nurse in Oslo, with a cat and a Red van.", *pairs)
    await page.goto(f"{site.url}/review")
    await expect(page.locator("mark")).to_have_text(["Oslo", "cat", "nurse", "Red van"])
    await expect(page.locator(".card").first).to_be_focused()

    await page.keyboard.type("jjk")
    await press(page, "r", "Rejected: pet")
    await press(page, "d", "Dismissed: job")
    await page.keyboard.type("ea dark red van")  # Its letters are not shortcuts.
    await press(page, "Enter", "Approved: car")
    await press(page, "a", "Approved: city")
    await expect(page.locator("#facts .statement bdi")).to_have_text(["a dark red van", "Oslo"])
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    await page.get_by_text("Rejected and dismissed").click()
    await page.get_by_role("button", name="Reopen").first.click()
    await expect(page.locator(".card bdi")).to_have_text(["cat"])


async def test_a_correction_shows_what_it_replaces_and_history_keeps_both(page, site, propose):
    (first,) = await propose(f"Call me {HTML}", (HTML, HTML))
    await site.services.client.using(user="guest").resolve_proposal(first.id, "approve")
    await propose("我现在住在北京。", (HTML, "北京"))
    await page.goto(f"{site.url}/review")
    await expect(page.locator(".card del")).to_have_text(HTML)
    await expect(page.locator("mark")).to_have_text(["北京"])
    await press(page, "a", "Approved")

    await page.get_by_text("History: 2 versions").click()
    await expect(page.locator("#facts ol bdi")).to_have_text(["北京", HTML])
    await expect(page.locator("#facts ol li").first).to_contain_text("approved by guest")
    await expect(page.locator("main :is(img, b, script)")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Forget").click()
    await expect(page.locator("#facts li")).to_have_count(0)


async def test_a_stale_proposal_can_be_decided_again_keeping_both(page, site, propose):
    (peanuts,) = await propose("I react to peanuts.", ("allergy", "peanuts"))
    await propose("I react to shellfish.", ("allergy", "shellfish"))
    await page.goto(f"{site.url}/review")
    await expect(page.locator(".card")).to_have_count(2)
    client = site.services.client.using(user="guest")
    await client.resolve_proposal(peanuts.id, "approve", edited_value="nuts")
    await page.keyboard.press("j")
    await press(page, "a", "decide again")
    await expect(page.locator(".card del")).to_have_text("nuts")
    await press(page, "b", "Approved")
    await expect(page.locator("#facts .statement bdi")).to_have_text(["nuts", "shellfish"])


async def test_a_long_queue_of_other_users_comes_in_pages(page, site, propose):
    await propose("I like tea.", *[(f"drink {n}", "tea") for n in range(51)], user="other")
    await page.goto(f"{site.url}/review")
    await page.get_by_label("All users").check()
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator(".card")).to_have_count(51)
    await page.get_by_role("button", name="Approve").last.click()
    await expect(page.get_by_role("status")).to_contain_text("Approved")
    assert len(await site.services.client.using(user="other").list_facts()) == 1
