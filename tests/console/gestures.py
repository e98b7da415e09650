"""What a person does on a page."""

from playwright.sync_api import expect


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def answer(page, verb, **fields):
    """Fills in the open dialog, by the fields' names, and sends it."""
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        dialog.locator(f"[name={name}]").fill(value)
    press(dialog, verb)


def commit(page, verb, **fields):
    answer(page, verb, **fields)
    expect(page.get_by_role("dialog")).to_have_count(0)


def go(page, path):
    page.evaluate("path => location.hash = `#/${path}`", path)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(page, text):
    return page.locator("tbody tr", has=page.get_by_text(text, exact=True))


def title(page):
    return page.get_by_role("heading", level=1)


def loaded(page):
    expect(title(page)).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
