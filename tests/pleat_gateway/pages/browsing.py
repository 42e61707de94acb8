"""Chromium, and the steps that a person takes on the pages."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
on_both_screens = pytest.mark.parametrize("screen", SCREENS)


@asynccontextmanager
async def chromium():
    program = shutil.which("chromium")
    assert program, "install Chromium, and put it on the PATH as `chromium`"
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program)


@asynccontextmanager
async def watched_page(browser, screen="desktop", **options):
    """Fails on a script error, a breach of the CSP, or a page wider than the screen."""
    context = await browser.new_context(viewport=SCREENS[screen], **options)
    faults = []
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
    page = await context.new_page()
    yield page
    assert faults == []
    too_wide = "(all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.tagName)"
    assert await page.locator("html, #scroller").evaluate_all(too_wide) == []


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def notice(page):
    return expect(page.get_by_role("status"))


async def sign_in(page, **fields):
    """Fills in the dialog at the top right, which loads the page again."""
    await page.locator("#who").click()
    for label, value in fields.items():
        await page.get_by_role("dialog").get_by_label(label).fill(value)
    async with page.expect_navigation():
        await button(page.get_by_role("dialog"), "Save").click()


async def add_latency(page, milliseconds):
    session = await page.context.new_cdp_session(page)
    await session.send("Network.enable")
    unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    await session.send("Network.emulateNetworkConditions", {"latency": milliseconds, **unlimited})


@asynccontextmanager
async def holding(page, call):
    """Holds the page's calls of this name on their way, until the block ends."""
    released = asyncio.Event()

    async def hold(route):
        await released.wait()
        await route.continue_()

    await page.route(f"**/pleat/{call}", hold)
    yield
    released.set()


async def open_chat(page, url, messages=(), **stored):
    """`messages` are stored as Pleat 0.1 stored them, with its other fields in `stored`."""
    if messages:
        await page.goto(f"{url}/pages/shared/icon.svg")
        turns = [{"message": message} for message in messages]
        chat = json.dumps({"id": "c", "turns": turns, **stored})
        await page.evaluate("""(c) => localStorage.setItem('pleat.chat.["","guest"]', c)""", chat)
    await page.goto(url)
    await expect(page.get_by_label("Model")).not_to_have_value("")


def box(page):
    return page.get_by_label("Message", exact=True)


def texts(page):
    return expect(page.locator(".turn > .text"))


async def finished(page, seconds=30):
    await expect(button(page, "Send")).to_be_visible(timeout=seconds * 1000)


async def send(page, text, wait=True):
    await box(page).fill(text)
    await page.keyboard.press("Enter")
    if wait:
        await finished(page)


async def edit(page, index, text, how="Save"):
    await button(page.locator(".turn").nth(index), "Edit").click()
    await page.get_by_label("Edited message").fill(text)
    await button(page, how).click()
    await finished(page)


async def lines(page):
    """Each line's words, by the index of the message above it."""
    return await page.locator("#transcript").evaluate("""(list) => {
      let index = -1;
      return [...list.children].flatMap((item) => item.matches(".turn")
        ? (index++, []) : [[index, item.querySelector(".line").firstChild.data]]);
    }""")
