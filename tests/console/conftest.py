from shutil import which

import pytest
from console.served import TOKEN, served
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    assert which("chromium"), "Chromium is needed; run: sudo apt-get install chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=which("chromium"))


@pytest.fixture
def site(tmp_path):
    with served(tmp_path) as site:
        site.run(40)
        yield site


@pytest.fixture
def visit(browser):
    """Any script error, breach of the security policy or request to another host fails the test."""
    contexts, faults = [], []

    def visit(site, path="", token=TOKEN, **device):
        contexts.append(context := browser.new_context(**device))
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda each: faults.append(each.error.stack))
        context.on("request", lambda each: site.url in each.url or faults.append(each.url))
        context.on("console", lambda each: "Failed to load resource" in each.text or note(each))
        page = context.new_page()
        page.goto(
            f"{site.url}/#/{path}{'&' if '?' in path else '?'}token={token}"
            if token
            else f"{site.url}/#/{path}"
        )
        return page

    def note(message):
        if message.type == "error":
            faults.append(message.text)

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
