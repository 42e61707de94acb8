"""A browser to look at the pages."""

import shutil

import pytest


@pytest.fixture
async def browser():
    from playwright.async_api import async_playwright

    chromium = shutil.which("chromium")
    assert chromium, "install Chromium, and put it on the PATH as `chromium`"
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=[(1280, 800), (360, 740)], ids=["desktop", "phone"])
async def page(browser, request):
    """Fails the test on a script error, a breach of the CSP, or a page wider than the screen."""
    from playwright.async_api import expect

    expect.set_options(timeout=30_000)
    width, height = request.param
    context = await browser.new_context(viewport={"width": width, "height": height})
    page = await context.new_page()
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
    yield page
    assert faults == []
    too_wide = "(all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.tagName)"
    assert await page.locator("html, #scroller").evaluate_all(too_wide) == []
