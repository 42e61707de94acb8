"""The review page in Chromium."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
import trustme
from playwright.async_api import expect

from demo.processes import free_port
from tests.distill_service.answers import Judge
from tests.pleat_gateway.chats import HTML, long_chat, proposing
from tests.pleat_gateway.pages.browsing import (
    add_latency,
    button,
    holding,
    notice,
    on_both_screens,
    open_chat,
    send,
    sign_in,
    texts,
    watched_page,
)
from tests.support.chats import user

pytestmark = pytest.mark.browser


@pytest.fixture
def guest(site):
    return site.services.client.using(user="guest")


@pytest.fixture
def propose(site, utility):
    async def propose(said, *pairs, about="guest", **options):
        utility.script(proposing(*pairs))
        client = site.services.client.using(user=about)
        options |= {"conversation_id": said[:20], "max_proposals": 200}
        return (await client.propose([user(said)], **options)).proposals

    return propose


def drinks(count):
    return ["I like tea.", *[(f"drink {n}", "tea") for n in range(count)]]


async def open_review(page, url, cards=None):
    await page.goto(f"{url}/review")
    if cards is not None:
        await expect(page.get_by_text("Facts about")).to_be_visible()
        await expect(page.locator(".card")).to_have_count(cards)


async def press(page, key, news):
    await page.keyboard.press(key)
    await notice(page).to_contain_text(news)


def facts(page):
    return expect(page.locator("#facts .statement bdi"))


def focused(page):
    return expect(page.locator(".card:focus .statement span"))


async def names(client, status):
    page = await client.list_proposals(status, all_users=True, page_size=500)
    return [proposal.name for proposal in page.proposals]


@on_both_screens
async def test_a_queue_is_decided_by_keyboard_alone(page, site, propose):
    pairs = [("city", "Oslo"), ("pet", "cat"), ("job", "nurse"), ("car", "red van")]
    await propose("I am a nurse in Oslo, with a cat and a Red van.", *pairs)
    await open_review(page, site.url)
    await expect(page.locator("mark")).to_have_text(["Oslo", "cat", "nurse", "Red van"])
    await focused(page).to_have_text("city")

    await page.keyboard.type("jjk")
    await press(page, "r", "Rejected: pet")
    await press(page, "d", "Dismissed: job")
    await page.keyboard.type("ea dark red van")  # Its letters are not shortcuts.
    await press(page, "Enter", "Approved: car")
    await press(page, "a", "Approved: city")
    await facts(page).to_have_text(["a dark red van", "Oslo"])
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    await page.get_by_text("Rejected and dismissed").click()
    await button(page, "Reopen").last.click()
    await expect(page.locator(".card bdi")).to_have_text(["cat"])


async def test_keys_work_on_other_layouts(page, site, guest, propose):
    await propose(*drinks(3))
    await open_review(page, site.url, cards=3)
    keyboard = await page.context.new_cdp_session(page)
    # Russian has no A or R. French has A where a US keyboard has Q, and Q where it has A.
    for key, code in ("\N{CYRILLIC SMALL LETTER KA}", "KeyR"), ("q", "KeyA"), ("a", "KeyQ"):
        await keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code})
    await notice(page).to_contain_text("Approved: drink 1")
    assert await names(guest, "rejected") == ["drink 0"]
    assert await names(guest, "pending") == ["drink 2"]


@on_both_screens
async def test_a_correction_shows_what_it_replaces_and_history_keeps_both(
    page, site, guest, propose
):
    (first,) = await propose(f"Call me {HTML}", (HTML, HTML))
    await guest.resolve_proposal(first.id, "approve")
    await propose("我现在住在北京。", (HTML, "北京"))
    await open_review(page, site.url)
    await expect(page.locator(".card del")).to_have_text(HTML)
    await expect(page.locator("mark")).to_have_text(["北京"])
    await page.keyboard.type("e北京市")
    await press(page, "Enter", "Approved")

    await page.get_by_text("History: 2 versions").click()
    await expect(page.locator("#facts ol bdi")).to_have_text(["北京市", HTML])
    await expect(page.locator("#facts ol li").first).to_contain_text("edited and approved by guest")
    await expect(page.locator("#facts ol li").first).to_contain_text("The model proposed “北京”")
    await expect(page.locator("main :is(img, b, script)")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    await button(page, "Forget").click()
    await expect(page.locator("#facts li")).to_have_count(0)


@on_both_screens
async def test_a_card_shows_its_check_frame_date_and_effect(page, start, utility):
    site = await start(distill={"check": True})
    guest = site.services.client.using(user="guest")
    utility.default = judge = Judge()
    judge.false, judge.relations = {"coeliac"}, {("dog", "no dog"): "ends"}
    await guest.add_facts([{"name": "pet", "value": "dog"}])
    for said, pair in [
        ("This is for my mother. Coeliac, no gluten.", ("diet", "coeliac")),
        ("We have no dog any more.", ("pet", "no dog")),
    ]:
        utility.script(proposing(pair))
        await guest.propose([user(said)], at=datetime(2099, 3, 4, 12, tzinfo=UTC))
    await open_review(page, site.url, cards=2)
    retraction, doubted = await page.locator(".card").all()
    for words in "Doubted", "This is for my mother.", "said Mar 4, 2099":
        await expect(doubted).to_contain_text(words)
    for words in "Confirmed", "dog", "Retracts this fact":
        await expect(retraction).to_contain_text(words)
    await press(page, "a", "Approved: pet")
    await expect(page.locator("#facts .badge")).to_contain_text("Retracted")
    await press(page, "u", "Reopened: pet")
    await expect(page.locator("#facts .badge")).to_have_count(0)


async def test_a_card_that_comes_back_keeps_its_place_and_the_focus(page, site, guest, propose):
    await propose(*drinks(10), about="other")
    (peanuts,) = await propose("I react to peanuts.", ("allergy", "peanuts"))
    await guest.resolve_proposal(peanuts.id, "approve")
    await propose("I react to shellfish.", ("allergy", "shellfish"))
    await propose("I have a cat.", ("pet", "cat"), about="other")
    await open_review(page, site.url, cards=1)
    await page.get_by_label("All users").check()
    await expect(page.locator(".card")).to_have_count(12)
    await page.locator(".card").first.focus()
    (fact,) = await guest.list_facts()
    await guest.update_fact(fact.id, value="nuts")

    await page.keyboard.type("j" * 10)
    await press(page, "a", "decide again")
    await expect(page.locator(".card").nth(10)).to_be_focused()
    await expect(page.locator(".card del")).to_have_text("nuts")
    await press(page, "b", "Approved: allergy")
    await facts(page).to_have_text(["nuts", "shellfish"])
    assert await site.services.client.using(user="other").list_facts() == []


async def test_quick_keys_on_a_slow_connection_each_decide_their_own_card(
    page, site, guest, propose
):
    await propose(*drinks(9))
    await open_review(page, site.url, cards=9)
    await add_latency(page, 100)
    await page.keyboard.type("arar", delay=200)
    await expect(page.locator(".card")).to_have_count(5)
    async with holding(page, "resolve"):
        await page.keyboard.type("araru")
        saving = page.locator(".card[aria-busy=true] .badges")
        await expect(saving).to_have_text(["Approving…", "Rejecting…"] * 2)
    await notice(page).to_contain_text("Reopened: drink 7")
    assert await names(guest, "approved") == [f"drink {n}" for n in (0, 2, 4, 6)]
    assert await names(guest, "rejected") == [f"drink {n}" for n in (1, 3, 5)]


async def test_a_double_click_approves_one_and_a_key_undoes_it(page, site, guest, propose):
    await propose(*drinks(3))
    await open_review(page, site.url, cards=3)
    await button(page, "Approve").first.hover()
    for clicks in 1, 2:  # The next card is under the pointer by the second click.
        await page.mouse.down(click_count=clicks)
        await page.mouse.up(click_count=clicks)
        await facts(page).to_have_count(1)
    await press(page, "u", "Reopened: drink 0")
    await focused(page).to_have_text("drink 0")
    await press(page, "u", "no decision to undo")
    assert await guest.list_facts() == []


async def test_the_keyboard_goes_on_through_a_long_queue(page, site, guest, propose):
    await propose(*drinks(120))
    await open_review(page, site.url, cards=100)
    await page.keyboard.type("j" * 99)
    await expect(page.locator(".card")).to_have_count(120)
    await page.keyboard.type("j" * 11)
    await press(page, "a", "Approved: drink 110")
    await facts(page).to_have_count(1)
    await press(page, "r", "Rejected: drink 111")
    await focused(page).to_have_text("drink 112")
    await expect(page.locator(".card")).to_have_count(118)


@on_both_screens
async def test_many_are_decided_and_undone_at_once(page, site, guest, propose):
    await propose(*drinks(5))
    await open_review(page, site.url, cards=5)
    await page.keyboard.type("xjjx")
    await press(page, "Shift+R", "Rejected: 2 proposals")
    await page.get_by_label("Select all").check()
    await page.get_by_label("Select drink 4").uncheck()
    await button(page, "Approve selected").click()
    await facts(page).to_have_count(2)
    assert await names(guest, "rejected") == ["drink 0", "drink 2"]
    assert await names(guest, "pending") == ["drink 4"]
    await page.keyboard.type("uu")
    await expect(page.locator(".card .statement span")).to_have_text([n for n, _ in drinks(5)[1:]])
    await facts(page).to_have_count(0)


async def test_an_edit_is_kept_until_it_is_abandoned(page, site, propose):
    await propose(*drinks(2))
    await open_review(page, site.url, cards=2)
    await page.keyboard.type("egreen tea")
    await button(page, "Approve").last.click()
    await facts(page).to_have_count(1)
    await expect(page.get_by_label("Edited value")).to_have_value("green tea")
    await page.keyboard.press("e")
    await page.keyboard.press("Escape")
    await page.keyboard.press("e")
    await expect(page.get_by_label("Edited value")).to_have_value("tea")

    await page.keyboard.type(" ")
    await press(page, "Enter", "The value must not be blank. Change it and try again.")
    await page.keyboard.type("mint")
    await press(page, "Enter", "Approved: drink 0")


async def test_refusals_come_newest_first_with_who_refused(page, site, guest, propose):
    for proposal in (await propose(*drinks(102)))[1:]:
        await guest.resolve_proposal(proposal.id, "dismiss", reviewer="ana")
    await open_review(page, site.url, cards=1)
    await press(page, "r", "Rejected")
    await page.get_by_text("Rejected and dismissed").click()
    rows = page.locator("#refused li")
    await expect(rows.first).to_contain_text("Rejected by guest")
    await expect(rows.nth(1)).to_contain_text("drink 101")
    await expect(rows.nth(1)).to_contain_text("Dismissed by ana")
    await button(page, "Show more").click()
    await expect(rows).to_have_count(102)


async def test_a_reviewer_keeps_their_name_over_another_users_facts(page, site, propose):
    await propose("I have a cat.", ("pet", "cat"), about="bo")
    await open_review(page, site.url)
    await sign_in(page, Reviewer="ana")
    await page.get_by_label("All users").check()
    await button(page, "Approve").click()
    await button(page, "Facts about bo").click()
    await facts(page).to_have_text(["cat"])
    bo = site.services.client.using(user="bo")
    assert (await bo.list_facts())[0].history[0].reviewer == "ana"
    page.once("dialog", lambda dialog: dialog.accept())
    await button(page, "Forget").click()
    await notice(page).to_contain_text("Forgotten: pet")
    assert await bo.list_facts() == []
    await page.get_by_role("link", name="Chat").click()
    await expect(page.locator("#who")).to_have_text("guest")


async def test_going_back_shows_the_same_queue(page, site, propose):
    await propose(*drinks(2), about="other")
    await open_review(page, site.url, cards=0)
    await page.get_by_label("All users").check()
    await page.get_by_role("link", name="Chat").click()
    await page.go_back()
    await expect(page.locator(".card")).to_have_count(2)


async def test_without_the_right_token_it_says_so_and_shows_nothing(page, start, monkeypatch):
    tokens = {}
    for right in "chat", "review":
        monkeypatch.setenv(right, f"a-token-that-may-{right}")
        tokens[right] = {"token_env": right, "rights": [right]}
    site = await start(access={"tokens": tokens})
    reviewer = site.services.client.using(user="guest", token="a-token-that-may-review")
    await reviewer.add_facts([{"name": "pet", "value": "cat"}])
    await open_review(page, site.url)
    for token, cause in ("wrong", "was not accepted"), ("a-token-that-may-chat", "“review” right"):
        await sign_in(page, Token=token)
        await expect(page.get_by_role("alert")).to_contain_text(cause)
        await expect(page.get_by_text("Nothing is waiting")).to_be_hidden()
        await facts(page).to_have_count(0)
    await sign_in(page, Token="a-token-that-may-review")
    await facts(page).to_have_text(["cat"])


async def test_it_names_a_service_that_is_down_and_recovers(page, serve, gateway_for):
    address = f"127.0.0.1:{free_port()}"
    await open_review(page, await gateway_for({"context": address, "distill": address}))
    await expect(page.get_by_role("alert")).to_contain_text("services are not answering")
    await expect(page.get_by_text("Nothing is waiting")).to_be_hidden()
    await serve("distill", distill={"listen": address})
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    await expect(page.get_by_role("alert")).to_be_hidden()


async def test_a_decision_that_cannot_be_saved_leaves_its_card(page, site, propose):
    await propose(*drinks(2))
    await open_review(page, site.url, cards=2)
    await page.context.set_offline(True)
    await press(page, "a", "The gateway cannot be reached.")
    await expect(page.locator(".card").first).to_contain_text("Not saved.")
    await page.context.set_offline(False)
    await press(page, "a", "Approved: drink 0")


async def test_a_second_tab_follows_and_keeps_the_card_being_read(page, site, guest, propose):
    await propose(*drinks(3))
    other = await page.context.new_page()
    for tab in page, other:
        await open_review(tab, site.url, cards=3)
    await page.keyboard.type("rr")
    await expect(other.locator(".card .statement span")).to_have_text(["drink 0", "drink 2"])
    await expect(other.locator(".card").first).to_contain_text("No longer waiting")
    await press(other, "a", "Someone else has decided")
    assert await guest.list_facts() == []


@on_both_screens
async def test_a_fact_is_added_edited_and_given_an_expiry(page, site, guest):
    await open_review(page, site.url, cards=0)
    await button(page, "Add a fact").click()
    await page.keyboard.type("city")
    await page.get_by_label("Value").fill("my password is hunter2-Xy7")
    await press(page, "Enter", "holds a secret")
    await page.get_by_label("Value").fill("Leeds")
    await press(page, "Enter", "Added: city")

    for label, typed in ("Value", "York"), ("Expires on", "2099-05-01"):
        await button(page, "Edit").click()
        await page.get_by_label(label).fill(typed)
        await button(page, "Save").click()
    await expect(page.locator("#facts .badge")).to_have_text("Expires May 1, 2099")
    await page.get_by_text("History: 3 versions").click()
    steps = ["York had its expiry changed by guest", "York edited by guest", "Leeds added by guest"]
    await expect(page.locator("#facts ol li")).to_contain_text(steps)

    for date, badges, listed in ("2020-01-01", ["Expired Jan 1, 2020"], 0), ("", [], 1):
        await button(page, "Edit").click()
        await page.get_by_label("Expires on").fill(date)
        await button(page, "Save").click()
        await expect(button(page, "Edit")).to_be_visible()
        await expect(page.locator("#facts .badge")).to_have_text(badges)
        assert len(await guest.list_facts()) == listed


async def test_an_edit_from_an_old_screen_overwrites_nothing(page, site, guest):
    (fact,) = (await guest.add_facts([{"name": "size", "value": "M"}])).facts
    await open_review(page, site.url)
    await button(page, "Edit").click()
    await guest.update_fact(fact.id, value="S")
    await page.keyboard.type("L")
    await press(page, "Enter", "Someone else has")
    await facts(page).to_have_text(["S"])
    await expect(page.get_by_label("Value")).to_have_value("L")


async def test_facts_are_searched_and_exported(page, site, guest, propose):
    many = [{"name": f"habit {n}", "value": "walks"} for n in range(150)]
    await guest.add_facts([*many, {"name": "allergy", "value": "peanuts"}])
    await guest.compact(long_chat(6), conversation_id="c", model="m")
    await propose("I have a cat.", ("pet", "cat"))
    await open_review(page, site.url, cards=1)
    await facts(page).to_have_count(100)
    await page.get_by_label("Search facts").press_sequentially("peanut allergy")
    await facts(page).to_have_text(["peanuts"])
    async with page.expect_download() as download:
        await button(page, "Export").click()
    stored = json.loads((await (await download.value).path()).read_bytes())
    assert [len(stored[kind]) for kind in ("facts", "proposals", "conversations")] == [151, 1, 1]


@pytest.mark.postgres
async def test_two_reviewers_on_two_replicas_overwrite_nothing(
    browser, page, start, utility, postgres_url
):
    sites = [await start(database_url=postgres_url) for _ in range(2)]
    guest = sites[0].services.client.using(user="guest")
    await guest.add_facts([{"name": "size", "value": "M"}])
    for said, *pairs in ["I wear S.", ("size", "S")], ["I wear L.", ("size", "L")], drinks(6):
        utility.script(proposing(*pairs))
        await guest.propose([user(said)], conversation_id=said)
    async with watched_page(browser) as other:
        for tab, site in zip((page, other), sites, strict=True):
            await open_review(tab, site.url, cards=8)
            await add_latency(tab, 100)
        await press(page, "a", "Approved: size")
        await other.keyboard.press("j")
        await expect(other.locator(".card:focus del")).to_have_text("M")
        await press(other, "a", "decide again")
        await expect(other.locator(".card:focus del")).to_have_text("S")
        assert [fact.value for fact in await guest.list_facts()] == ["S"]

        await asyncio.gather(page.keyboard.type("jaaaaaa"), other.keyboard.type("jrrrrrr"))
        for tab in page, other:
            await expect(tab.locator(".card bdi")).to_have_text(["L"])
    approved, rejected = await names(guest, "approved"), await names(guest, "rejected")
    assert sorted(fact.name for fact in await guest.list_facts()) == sorted(approved)
    assert len(approved) + len(rejected) == 7


async def test_both_pages_work_over_tls(browser, start, utility, tmp_path):
    authority, ca, pair = trustme.CA(), tmp_path / "ca.pem", tmp_path / "pair.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    site = await start(
        tls={"cert_file": pair, "key_file": pair}, gateway={"service_tls": {"ca_file": ca}}
    )
    assert site.url.startswith("https:")
    utility.script(proposing(("diet", "vegan")))
    async with watched_page(browser, ignore_https_errors=True) as page:  # The test's own authority.
        await open_chat(page, site.url)
        await send(page, "I am vegan.")
        await texts(page).to_have_text(["I am vegan.", "OK"])
        await button(page, "End chat").click()
        await page.get_by_role("link", name="Review now").click()
        await button(page, "Approve").click()
        await facts(page).to_have_text(["vegan"])
