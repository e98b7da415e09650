"""From a warning to its verdict, as an operator goes through it."""

from console.gestures import answer, card, commit, go, press, row, title
from playwright.sync_api import expect


def state_of(site, remediation):
    return site.get(f"remediations/{remediation['id']}")["state"]


def test_a_warning_is_reviewed_approved_judged_and_rolled_back(site, visit):
    page = visit(site)
    expect(title(page)).to_have_text("Every intent is compliant")
    fix = site.suggestion()
    expect(row(page, "api")).to_contain_text("at risk")
    expect(row(page, "api").locator("[data-title='Time to failure']")).to_contain_text(" s")
    page.get_by_role("link", name="Review the fix").click()

    expect(title(page)).to_have_text("Link s1:1-s2:1 is congested")
    expect(card(page, "Cause and victims")).to_contain_text("analytics, api, telemetry")
    leading = next(iter(site.get(f"incidents/{fix['incident_id']}")["attributions"]["api"]["values"]))
    expect(card(page, "Why the model warned").locator(".bars > div").first).to_contain_text(leading)
    for chart in ("Risk", "Gate: where it shows first"):
        expect(page.get_by_role("img", name=chart).locator(".line[d^=M]")).to_have_count(3)
    for look, via in (("present", "s2"), ("suggested", "s4")):
        switch = page.locator(".switch", has_text=via).locator("circle")
        place = f"{switch.get_attribute('cx')},{switch.get_attribute('cy')}"
        assert page.locator(f".path.{look}").get_attribute("points").split()[1] == place

    press(page, "Approve")
    expect(page.get_by_role("dialog")).to_contain_text("s1 → s4 → s3")
    page.keyboard.press("Escape")
    assert state_of(site, fix) == "suggested"
    press(page, "Approve")
    commit(page, "Apply")
    assert site.get(f"remediations/{fix['id']}")["approved_by"] == "admin"
    expect(card(page, "Fix in force")).to_contain_text("watching the KPIs")
    site.until(lambda: site.get(f"remediations/{fix['id']}")["verdict"])
    expect(card(page, "Fix in force")).to_contain_text("It helped")

    press(page, "Wrong cause")
    commit(page, "Save", cause="s2:2-s3:1")
    expect(card(page, "Your review")).to_contain_text("The cause was link s2:2-s3:1")
    press(page, "Roll back")
    commit(page, "Roll back")
    assert state_of(site, fix) == "rolled_back"
    expect(card(page, "What happened")).to_contain_text("rolled back by admin")


def test_a_dialog_approves_only_the_plan_that_it_shows(site, visit):
    fix = site.suggestion()
    page = visit(site, f"incidents/{fix['incident_id']}")
    press(page, "Approve")
    site.call("POST", f"remediations/{fix['id']}/reject")
    other = site.until(lambda: site.get("remediations?state=suggested"))[0]
    expect(page.locator(".card.urgent")).to_contain_text(f"remediation {other['id']}")
    answer(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("rejected")
    assert state_of(site, other) == "suggested"
    press(page, "Cancel")
    press(page, "Reject")
    commit(page, "Reject")
    assert state_of(site, other) == "rejected"


def test_a_viewer_sees_the_plan_and_no_buttons(site, visit):
    fix = site.suggestion()
    viewer = site.call("POST", "tokens", {"name": "wall", "role": "viewer"})["secret"]
    page = visit(site, f"incidents/{fix['incident_id']}", viewer)
    expect(card(page, "Suggested fix")).to_contain_text("Deciding takes the role approver")
    expect(card(page, "Your review")).to_contain_text("Answering takes the role approver")
    expect(page.locator("main button")).to_have_count(0)


def test_a_cause_that_the_network_cannot_fix_is_explained_and_scored(site, visit):
    site.inject("cpu_starvation", size=1.3, ramp=45)
    site.until(lambda: site.get("status")["intents"]["violated"] == 3)
    [incident] = site.get("incidents?state=open")
    page = visit(site, f"incidents/{incident['id']}")
    expect(title(page)).to_have_text("Intent analytics is the cause")
    expect(card(page, "No fix is suggested")).to_contain_text(incident["advice"])
    go(page, "model")
    expect(card(page, "Incidents to review")).to_contain_text("Intent analytics is the cause")
    score = site.get("scorecard")["model"]
    assert score["warned"]
    expect(page.locator(".tile", has_text="Warned").locator("b")).to_have_text(str(score["warned"]))
