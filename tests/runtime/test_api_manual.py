"""Reroutes and limits that an operator asks for, and their dry runs."""

from mild_runtime.network.description import Endpoint
from mild_runtime.northbound.configuration import reload


def ask(site, traffic, rate=None, link="s1:1", **more):
    asked = {"action": "limit" if rate else "reroute", "traffic": traffic, "link": link, "rate": rate}
    return site.call("POST", "remediations", json=asked | more)


def apply(site, *what, **how):
    applied = site.act(ask(site, *what, **how).json, "approve").json
    assert applied["state"] == "applied"
    return applied


def needing(needs, **priorities):
    def edit(config):
        config["intents"]["api"]["traffic"]["needs"] = needs
        for name, priority in priorities.items():
            config["intents"][name]["priority"] = priority

    return edit


def test_a_manual_remediation_is_previewed_then_approved_like_any_other(operate):
    site = operate()
    before, asked = site.tables(), {"action": "reroute", "traffic": "api", "link": "s1:1"}
    preview = site.call("POST", "remediations", json=asked | {"dry_run": True})
    assert preview.status_code == 200 and "s4" in preview.json["paths"][0]["after"]
    assert site.get("remediations") == []
    kept = site.call("POST", "remediations", json=asked)
    assert (kept.status_code, kept.json["rules"]) == (201, preview.json["rules"]) and site.tables() == before
    assert site.act(kept.json, "approve").json["approved_by"] == "admin"
    assert site.get("intents/api")["paths"] == [["s1", "s4", "s3"]]
    assert any("in_port" in each["rule"] and each["switch"] == "s4" for each in site.get("intents/api/rules"))
    site.act(kept.json, "rollback")
    assert site.tables() == before
    limit = {"action": "limit", "traffic": "backup", "link": "s1:1", "rate": "500kbit/s"}
    assert site.call("POST", "remediations", json=limit).json["plan"]["limits"][0]["bits_per_second"] == 5e5
    for wrong in ({"rate": None}, {"rate": "fast"}, {"traffic": "nobody"}, {"link": "s9:9"}):
        assert site.call("POST", "remediations", json=limit | wrong).status_code == 422


def test_nothing_is_planned_that_would_starve_traffic_or_cannot_work(operate):
    site = operate(edit=needing(None))
    before = site.tables()
    for answer, words in (
        (ask(site, "backup", "100kbit/s"), "below 200 kbit/s"),
        (ask(site, "analytics", "100kbit/s"), "below 200 kbit/s"),
        (ask(site, "api", "1kbit/s"), "below 75 kbit/s"),
        (ask(site, "backup", "5Gbit/s"), "limit nothing"),
        (ask(site, "api", "1Mbit/s", link="s1:2"), "does not cross"),
        (ask(site, "api", link="s1:2"), "crosses"),
    ):
        assert answer.status_code == 409 and words in answer.json["detail"]
    site.call("POST", "maintenance", json={"target": "s4", "ends_at": "8000-01-01T00:00:00Z"})
    assert "no other healthy path" in ask(site, "api", dry_run=True).json["detail"]
    site.call("DELETE", "maintenance/1")
    site.until(lambda: site.tables() == before)
    assert site.get("remediations") == []
    assert "observe" in ask(operate(mode="observe"), "api").json["detail"]


def test_a_limit_that_breaks_its_intent_is_undone(operate):
    site = operate(edit=needing("10kbit/s"))
    before = site.tables()
    assert site.outcome(apply(site, "api", "10kbit/s"), "rolled_back")["verdict"] == "harmed"
    site.until(lambda: site.get("intents/api")["state"] == "compliant")
    assert site.tables() == before


def test_an_intent_may_be_given_up_for_a_higher_one_and_its_incident_says_so(operate):
    site = operate(edit=needing("10kbit/s", analytics=5))
    limit = apply(site, "api", "10kbit/s")
    site.run(40)
    assert site.get(f"remediations/{limit['id']}")["state"] == "applied"
    assert f"remediation {limit['id']} is in force" in site.incidents()[0]["advice"]


def test_a_standing_rule_approves_no_request_and_an_approved_one_outlives_a_restart(operate):
    site = operate(mode="auto")
    waiting, twin = ask(site, "api").json, ask(site, "api", link="s3:1").json
    site.run(5)
    assert len(site.get("remediations?state=suggested")) == 2
    site.restart()
    site.until(lambda: site.act(waiting, "approve").status_code == 200)
    assert site.act(twin, "approve").status_code == 409
    site.restart()
    site.run(70)
    assert site.get("intents/api")["paths"] == [["s1", "s4", "s3"]]
    assert "no inputs" in site.get(f"remediations/{waiting['id']}/replay")["detail"]


def test_a_detour_that_has_gone_bad_does_not_come_back_after_its_cure(operate):
    site = operate()
    before, detour = site.tables(), apply(site, "api")
    site.run(35)
    site.world.network.lanes[Endpoint(1, 2)].extra_delay = 0.4
    cure = site.suggestion()
    site.act(cure, "approve")
    site.outcome(cure, "released")
    assert site.get(f"remediations/{detour['id']}")["reason"] == f"remediation {cure['id']} replaces it"
    assert site.tables() == before


def test_deleting_an_intent_ends_its_remediations(operate):
    site = operate()
    before = site.tables()
    site.call("PUT", "intents/branch", json={"traffic": {"from": "10.0.0.50", "to": "10.0.0.52"}})
    site.run(2)
    waiting, detour = ask(site, "branch", "1Mbit/s").json, apply(site, "branch")
    site.call("DELETE", "intents/branch")
    assert site.act(waiting, "approve").status_code == 409
    site.outcome(detour, "released")
    assert site.tables() == before


def test_an_approval_is_held_against_the_policy_floors_and_paths_of_its_own_time(operate, tmp_path):
    site = operate(policy="headroom: 20")
    too_low, left_behind = ask(site, "backup", "300kbit/s").json, ask(site, "api", "400kbit/s").json
    forbidden = ask(site, "analytics").json
    apply(site, "api")
    file = tmp_path / "mild.yaml"
    file.write_text(file.read_text().replace("floor: 200kbit/s", "floor: 1Mbit/s"))
    (tmp_path / "policy.yaml").write_text("avoid: [s4]")
    reload(site.assurance, file, "someone")
    site.run(3)
    for stale, words in (
        (too_low, "below 1 Mbit/s"),
        (left_behind, "no longer crosses"),
        (forbidden, "avoids"),
    ):
        assert words in site.act(stale, "approve").json["detail"]
