"""Signing in, staying live, and every page on every kind of screen."""

from itertools import combinations
from math import dist

import pytest
from console.gestures import card, go, loaded, overflows, press, row, title
from console.served import TOKEN, served
from playwright.sync_api import expect

from mild_lab.speed.console import large_site

SECTIONS = {
    "map": "Map",
    "incidents": "Incidents",
    "remediations": "Remediations",
    "silences": "Silences",
    "maintenance": "Maintenance",
    "model": "Model",
    "history": "History",
}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}


def test_a_link_signs_in_and_its_token_is_in_no_address(site, visit):
    page = visit(site, "incidents?state=open")
    expect(title(page)).to_have_text("Incidents")
    assert page.url == f"{site.url}/#/incidents?state=open"
    page.goto(f"{site.url}/#token={TOKEN}")
    expect(page).to_have_url(f"{site.url}/#/")
    page.reload()
    expect(row(page, "api")).to_be_visible()
    assert any("/api/v1/intents" in line for line in site.requests)
    assert not any(TOKEN in line for line in site.requests)
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("localStorage.length") == 0


def test_signing_in_keeps_the_page_and_revoking_ends_the_session(site, visit):
    secret = site.call("POST", "tokens", {"name": "night", "role": "viewer"})["secret"]
    page = visit(site, "intents/api", token=None)
    for typed, said in (("wrong", "does not accept"), ("tökén", "not a token")):
        page.get_by_label("Token").fill(typed)
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text(said)
    page.get_by_label("Token").fill(f" {secret} ")
    press(page, "Sign in")
    expect(title(page)).to_have_text("api")
    site.call("DELETE", "tokens/night")
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_a_lost_controller_is_never_shown_as_healthy_and_typing_outlives_updates(site, visit):
    page = visit(site)
    page.get_by_label("Filter intents").press_sequentially("ap")
    expect(page.locator("tbody tr")).to_have_count(1)
    site.stop()
    expect(page.locator(".notices")).to_contain_text("The controller does not answer")
    expect(page.locator(".pulse")).to_contain_text("Not live")
    site.inject("slow_api", size=2, ramp=0)
    site.run(10)
    site.start()
    expect(row(page, "api")).to_contain_text("violated")
    expect(page.locator(".notices")).to_be_empty()
    page.keyboard.type("i")
    expect(page.get_by_label("Filter intents")).to_have_value("api")


def test_the_browser_refuses_to_turn_text_into_markup(site, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(site.url)
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def test_the_keyboard_reaches_pages_rows_and_the_theme(site, visit):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page = visit(site, color_scheme="dark")
    loaded(page)
    page.keyboard.type("jj")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("api")
    page.keyboard.type("gm")
    expect(card(page, "Trouble")).to_be_visible()
    page.keyboard.type("/s4")
    expect(page.locator("tbody tr")).to_have_count(2)
    dark = background()
    page.get_by_label("Light or dark").press("Enter")
    page.reload()
    loaded(page)
    assert background() != dark


def test_every_page_fits_a_phone_and_odd_addresses_find_nothing(site, visit):
    site.call("POST", "intents", {"name": "W" * 200, "objective": "api_latency < 9999"})
    fix = site.suggestion()
    page = visit(site, **PHONE)
    details = {
        "intents/api": "api",
        f"incidents/{fix['incident_id']}": "Link",
        "remediations/1": "Remediation 1",
    }
    for path, heading in {"": "at risk", **SECTIONS, **details}.items():
        go(page, path)
        expect(title(page)).to_contain_text(heading)
        loaded(page)
        assert not overflows(page), path
    odd = {
        "constructor": "page",
        "incidents/99": "incident",
        "intents/%": "intent",
        "remediations/..": "remediation",
    }
    for path, what in odd.items():
        go(page, path)
        expect(page.locator("main")).to_contain_text(f"There is no such {what}")


def test_a_new_site_says_what_to_do(tmp_path, visit):
    (topology := tmp_path / "empty.yaml").write_text("switches: {}\n")
    with served(tmp_path, topology=topology, intents={}, kpis={}, limitable={}, model=None) as site:
        page = visit(site)
        expect(card(page, "Intents")).to_contain_text("MILD_CONFIG")
        for path, heading in SECTIONS.items():
            go(page, path)
            expect(title(page)).to_have_text(heading)
            loaded(page)
            expect(page.locator(".empty strong").first).to_contain_text("No")


def test_500_intents_are_paged_and_200_switches_are_drawn_apart(tmp_path, visit):
    topology, intents = large_site(tmp_path, 500, 200)
    with served(tmp_path, topology=topology, intents=intents, kpis={}, limitable={}, model=None) as site:
        page = visit(site)
        expect(card(page, "Intents")).to_contain_text("1 to 25 of 500")
        page.get_by_label("Filter intents").fill("i499")
        expect(page.locator("tbody tr")).to_have_count(1)
        go(page, "map?intent=i499")
        expect(page.locator(".switch")).to_have_count(200)
        path = site.get("intents/i499")["paths"][0]
        expect(card(page, "Path")).to_contain_text(" → ".join(path))
        places = page.locator(".switch circle").evaluate_all(
            "all => all.map(each => [each.cx.baseVal.value, each.cy.baseVal.value])"
        )
        assert min(dist(*pair) for pair in combinations(places, 2)) > 5


def test_rounding_never_hides_which_side_of_its_limit_a_value_is_on(site, visit):
    page = visit(site)
    shown = page.evaluate("""async () => {
        const { exact, measured } = await import(document.querySelector("link[href$='/format.js']").href);
        const values = [299.6, 300.04, 300, 12.3456, null];
        return [exact(99.95, "%"), ...values.map((value) => measured({ value, limit: 300 }))];
    }""")
    assert shown == ["99.95%", "299.6", "300.04", "300", "12.3", "\N{EN DASH}"]
