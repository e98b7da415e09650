"""Each form, checked by what the controller then holds."""

import json

from console.gestures import answer, card, commit, go, loaded, press, row, title
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_intent_is_previewed_created_changed_suspended_and_deleted(site, visit):
    page, path = visit(site), "intents/a%20%231%3F%25"
    press(page, "New intent")
    answer(page, "Preview", name="a #1?%", objective="path_los < 1", to="10.0.0.51", **{"from": "10.0.0.1"})
    expect(page.get_by_role("alert")).to_contain_text("path_loss")
    answer(page, "Preview", objective="path_loss < 1")
    expect(page.get_by_role("dialog")).to_contain_text("s1 → s2")
    assert len(site.get("intents")) == 3
    press(page, "Back")
    answer(page, "Preview", tcp="443")
    commit(page, "Create")
    expect(title(page)).to_have_text("a #1?%")
    spec = site.get(f"{path}/spec")
    assert (spec["objective"], spec["traffic"]["tcp_port"]) == ("path_loss < 1", 443)

    page.get_by_text("Its rules on the switches").click()
    expect(card(page, "Path").locator("pre")).to_contain_text(site.get(f"{path}/rules")[0]["rule"])

    press(page, "Change")
    answer(page, "Preview", objective="path_loss < 2")
    site.call("PUT", path, spec | {"depends_on": ["api"]})
    answer(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    press(page, "Cancel")
    press(page, "Change")
    answer(page, "Preview", objective="path_loss < 2")
    commit(page, "Save")
    assert site.get(f"{path}/spec") == spec | {"depends_on": ["api"], "objective": "path_loss < 2"}

    press(page, "Suspend")
    commit(page, "Suspend", reason=MARKUP)
    expect(card(page, "Details")).to_contain_text(MARKUP)
    press(page, "Delete")
    commit(page, "Delete")
    expect(page.locator("tbody tr")).to_have_count(3)
    go(page, "history")
    expect(page.locator("tbody")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_a_silence_mutes_violations_only_when_asked(site, visit):
    def muted():
        found = site.get("silences?state=active")
        return sorted([(each["name"], each["value"]) for each in one["matchers"]] for one in found)

    page = visit(site, "intents/api")
    press(page, "Silence")
    commit(page, "Silence", comment=MARKUP)
    assert muted() == [[("intent", "api")]]
    go(page, "silences")
    press(row(page, MARKUP), "End")
    commit(page, "End it")
    press(page, "New silence")
    page.get_by_label("Mute violations too").check()
    commit(page, "Silence", value="telemetry")
    assert muted() == [[("intent", "telemetry"), ("kind", "forecast|violation")]]


def test_maintenance_from_the_map_moves_the_path_and_is_in_the_history(site, visit):
    page = visit(site, "map", timezone_id="Asia/Kolkata")
    page.locator(".switch", has_text="s2").click()
    press(card(page, "Switch s2"), "Schedule maintenance")
    commit(page, "Schedule")
    site.run(2)
    page.get_by_label("Intent", exact=True).select_option("api")
    expect(card(page, "Path")).to_contain_text("s1 → s4 → s3")

    go(page, "maintenance")
    press(row(page, "s2"), "End")
    commit(page, "End it")
    press(page, "Schedule maintenance")
    commit(page, "Schedule", target="s4", starts="2100-01-01T05:30")
    [window] = site.get("maintenance")
    assert (window["starts_at"], window["ends_at"]) == ("2100-01-01T00:00:00Z", "2100-01-01T02:00:00Z")

    go(page, "history?event=scheduled")
    expect(page.locator("tbody tr")).to_have_count(2)
    with page.expect_download() as download:
        press(page, "Export as JSON lines")
    lines = download.value.path().read_text().splitlines()
    assert [json.loads(line)["subject"] for line in lines] == ["maintenance 1", "maintenance 2"]


def test_a_planned_change_waits_for_approval_and_a_pause_is_shown_everywhere(site, visit):
    page = visit(site, "map?link=s1:1-s2:1")
    press(page, "Plan a change")
    answer(page, "Preview", traffic="api")
    expect(page.get_by_role("dialog")).to_contain_text("s1 → s4 → s3")
    assert site.get("remediations") == []
    commit(page, "Submit for approval")
    expect(title(page)).to_have_text("Remediation 1")
    assert [each["state"] for each in site.get("remediations")] == ["suggested"]

    go(page, "remediations")
    loaded(page)
    press(page, "Pause remediation")
    commit(page, "Pause")
    go(page, "")
    expect(card(page, "Needs attention")).to_contain_text("Remediation 1 waits for approval")
    press(page.locator(".notices"), "Resume remediation")
    commit(page, "Resume")
    expect(page.locator(".notices")).to_be_empty()
    assert not site.get("status")["paused"]


def test_a_model_is_trained_and_rejected_from_its_page(site, visit):
    page = visit(site, "model")
    press(page, "Train a model")
    commit(page, "Train")
    expect(row(page, "Model 1")).to_contain_text("training")
    press(row(page, "Model 1"), "Reject")
    commit(page, "Reject")
    expect(row(page, "Model 1").locator(".badge")).to_have_text("rejected")
    assert site.get("models/1")["state"] == "rejected"
