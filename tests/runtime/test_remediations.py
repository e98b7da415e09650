"""The life of a remediation, as an operator drives it over REST."""

from dataclasses import replace

import sqlalchemy

from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Features
from mild_runtime.network.rules import Kind, SetFlow, SetMeter
from mild_runtime.network.switches import Refusal
from mild_runtime.records import moment
from mild_runtime.remediation.guards import races

NO_DETOUR = "avoid: [s4]"


def congested(site):
    site.inject("cross_traffic", size=1.5, ramp=5)
    return site.suggestion()


def test_silence_is_never_consent(operate):
    site = operate("expire_after: 30s")
    before, first = site.tables(), congested(site)
    site.outcome(first, "expired")
    answer = site.act(first, "approve")
    assert answer.status_code == 409 and answer.json["suggestion"]["id"] > first["id"]
    assert site.tables() == before


def test_observe_suggests_nothing(operate):
    site = operate(mode="observe")
    site.inject("cross_traffic", size=1.5, ramp=5)
    site.until(lambda: any("the mode is observe" in (each["advice"] or "") for each in site.incidents()))
    assert site.get("remediations") == []


def test_a_reroute_helps_stays_while_needed_and_is_released(operate):
    site = operate()
    before, suggestion = site.tables(), congested(site)
    assert site.act(suggestion, "rollback").status_code == 409
    assert [site.act(suggestion, "approve").json["state"] for _ in range(2)] == ["applied"] * 2
    site.run(150)
    kept = site.get(f"remediations/{suggestion['id']}")
    assert (kept["state"], kept["verdict"]) == ("applied", "helped")
    site.world.heal()
    assert site.outcome(suggestion, "released")["reason"] == "its cause has gone"
    assert site.tables() == before


def test_an_approval_is_checked_again_and_a_stale_one_brings_the_next_option(operate):
    site = operate()
    reroute = congested(site)
    site.simulation.set_up(Endpoint(4, 2), False)
    answer = site.act(reroute, "approve")
    assert answer.status_code == 409 and "s4:2" in answer.json["detail"]
    assert answer.json["suggestion"]["action"] == "limit"


def test_a_rejection_brings_the_next_option_and_then_advice(operate):
    site = operate()
    reroute = congested(site)
    site.act(reroute, "reject")
    assert site.act(reroute, "approve").status_code == 409
    limit = site.suggestion()
    assert limit["summary"].startswith("Limit backup to ")
    site.act(limit, "reject")
    site.run(5)
    assert "No reroute" in (advice := site.incidents()[0]["advice"]) and "No limit" in advice


def test_a_limit_cures_congestion_and_is_released(operate):
    site = operate(NO_DETOUR)
    limit = congested(site)
    assert limit["plan"]["limits"][0]["bits_per_second"] >= 200_000
    site.act(limit, "approve")
    site.until(lambda: site.get(f"remediations/{limit['id']}")["verdict"] == "helped")
    site.world.heal()
    site.outcome(limit, "released")
    assert not any(tables.meters for tables in site.tables().values())


def advice_on_congestion(site):
    site.inject("cross_traffic", size=1.5, ramp=5)
    site.run(60)
    assert site.get("remediations") == []
    return site.incidents()[0]["advice"]


def test_undeclared_traffic_is_never_limited(operate):
    assert "not from traffic that is limitable" in advice_on_congestion(operate(NO_DETOUR, limitable=None))


def test_a_switch_without_meters_is_offered_no_limit(operate):
    site = operate(NO_DETOUR)
    site.assurance.network.set_features(1, Features(meters=False))
    assert "s1 has no meters" in advice_on_congestion(site)


def test_only_an_intent_of_lower_priority_is_limited(operate):
    def with_bulk_at(priority):
        def edit(config):
            for intent in config["intents"].values():
                intent["priority"] = 5
            config["intents"]["bulk"] = {"traffic": {"from": "10.0.0.50"}, "priority": priority}

        return operate(NO_DETOUR, edit, limitable=None)

    assert congested(with_bulk_at(4))["touched"] == ["bulk"]
    assert "lower priority" in advice_on_congestion(with_bulk_at(5))


def test_a_path_without_room_is_not_taken(operate):
    site = operate(edit=lambda config: config["intents"]["api"]["traffic"].update(needs="1.3Mbit/s"))
    site.inject("link_delay", size=2, ramp=0)
    site.run(40)
    assert all("api" not in each["intents"] for each in site.get("remediations"))
    assert site.get("intents/api")["state"] == "violated"


def test_a_plan_with_no_effect_is_undone_and_the_next_is_suggested(operate):
    site = operate(
        edit=lambda config: config.update(intents={"api": config["intents"]["api"] | {"depends_on": []}})
    )
    site.inject("slow_api", size=2, ramp=0)
    reroute = congested(site)
    site.run(10)
    site.act(reroute, "approve")
    assert site.outcome(reroute, "rolled_back")["verdict"] == "no_effect"
    assert site.suggestion()["action"] == "limit"


def test_admission_is_limited_only_where_the_policy_allows(operate):
    def overload(policy):
        site = operate(policy, lambda config: config["intents"]["api"]["traffic"].update(needs="10kbit/s"))
        site.inject("slow_api", size=3, ramp=0)
        site.run(20)
        return site

    assert overload(None).get("remediations") == []
    site = overload("rules: [{when: {cause: api}, try: admit}]")
    admit = site.suggestion()
    assert site.act(admit, "approve").json["state"] == "applied"
    assert list(site.tables()[3].meters.values()) == [10]


def test_auto_follows_standing_rules_only(operate):
    site = operate(mode="auto")
    site.inject("cross_traffic", size=1.5, ramp=5)
    (applied,) = site.until(lambda: site.get("remediations?state=applied"))
    assert (applied["action"], applied["approved_by"]) == ("reroute", "standing rule")

    site.act(applied, "rollback")
    site.run(60)
    assert "was undone" in site.suggestion()["reason"]

    for policy, reason in (
        (f"{NO_DETOUR}\nstanding: [{{action: reroute}}]", "no standing rule"),
        ("standing: [{action: reroute, intents: [api]}]", "no standing rule"),
        ("standing: [{action: reroute}]\nchanges_an_hour: 0", "budget"),
    ):
        assert reason in congested(operate(policy, mode="auto"))["reason"]


def test_a_pause_stops_everything_and_outlives_a_restart(operate):
    site = operate(mode="auto")
    site.call("POST", "pause")
    site.restart()
    suggestion = congested(site)
    assert "paused" in site.act(suggestion, "approve").json["detail"]
    site.call("POST", "resume")
    site.outcome(suggestion, "applied")
    assert [each["event"] for each in site.get("audit") if each["subject"] == "remediation"] == [
        "resumed",
        "paused",
    ]


def test_stale_measurements_block_an_approval(operate):
    site = operate()
    suggestion = congested(site)
    site.simulation.clock.sleep(10)
    assert "10s old" in site.act(suggestion, "approve").json["detail"]


def test_maintenance_keeps_detours_off_a_link_until_it_ends(operate):
    site = operate()
    ends_at = moment(site.simulation.clock.now() + 60).isoformat()
    assert site.call("POST", "maintenance", json={"target": "s9", "ends_at": ends_at}).status_code == 422
    assert (
        site.call("POST", "maintenance", json={"target": "s3:2-s4:2", "ends_at": ends_at}).status_code == 201
    )
    limit = congested(site)
    assert limit["action"] == "limit"
    site.act(limit, "reject")
    assert site.suggestion()["action"] == "reroute"
    assert site.get("maintenance") == []


def test_a_detour_whose_link_dies_is_released(operate):
    site = operate()
    reroute = congested(site)
    site.act(reroute, "approve")
    site.simulation.set_up(Endpoint(4, 2), False)
    assert "has failed" in site.outcome(reroute, "released")["reason"]
    assert site.get("intents/api")["paths"] == [["s1", "s2", "s3"]]


def detours(site):
    return [
        flow
        for tables in site.tables().values()
        for flow in tables.flows.values()
        if flow.kind == Kind.DETOUR
    ]


def test_rules_that_a_switch_confirms_but_does_not_hold_are_not_applied(operate, monkeypatch):
    site = operate()
    reroute = congested(site)
    apply = site.world.network.apply

    def forgetful(dpid, change, now):
        if not (dpid == 4 and isinstance(change, SetFlow) and change.flow.kind == Kind.DETOUR):
            apply(dpid, change, now)

    monkeypatch.setattr(site.world.network, "apply", forgetful)
    answer = site.act(reroute, "approve")
    assert answer.status_code == 409 and "does not hold" in answer.json["detail"]
    site.outcome(reroute, "failed")
    assert not detours(site)


def test_an_approval_that_cannot_be_stored_sends_nothing(operate, monkeypatch):
    site = operate()
    reroute = congested(site)

    def full_disk(*_):
        raise sqlalchemy.exc.OperationalError("", {}, OSError("disk is full"))

    with monkeypatch.context() as patch:
        patch.setattr(site.assurance.store, "save_remediation", full_disk)
        assert site.act(reroute, "approve").status_code == 503
    site.run(3)
    assert not detours(site)
    assert site.act(reroute, "approve").json["state"] == "applied" and detours(site)


def test_a_rollback_of_an_old_plan_is_not_overridden_by_a_standing_rule(operate):
    site = operate(mode="auto")
    site.inject("cross_traffic", size=1.5, ramp=5)
    (applied,) = site.until(lambda: site.get("remediations?state=applied"))
    site.run(3700)
    site.act(applied, "rollback")
    site.run(60)
    assert "was undone" in site.suggestion()["reason"]


def test_a_detour_outlives_one_of_its_hosts(operate):
    def from_anywhere(config):
        del config["intents"]["api"]["traffic"]["from"]

    site = operate(edit=from_anywhere)
    site.inject("link_loss", size=2, ramp=0)
    reroute = site.suggestion()
    site.act(reroute, "approve")
    site.assurance.port_changed(Endpoint(1, 4), None)
    site.run(20)
    assert site.get(f"remediations/{reroute['id']}")["state"] == "applied"


def keep_only(site, *names):
    settings = site.assurance.settings
    intents = {name: settings.config.intents[name].model_copy(update={"depends_on": []}) for name in names}
    site.assurance.reconfigure(
        replace(settings, config=settings.config.model_copy(update={"intents": intents}))
    )


def test_a_detour_outlives_one_of_its_intents(operate):
    site = operate()
    reroute = congested(site)
    assert {"api", "telemetry"} <= set(reroute["intents"])
    site.act(reroute, "approve")
    keep_only(site, "api")
    site.run(20)
    assert site.get(f"remediations/{reroute['id']}")["state"] == "applied"
    assert site.get("intents/api")["paths"] == [["s1", "s4", "s3"]]
    site.world.heal()
    assert site.outcome(reroute, "released")["reason"] == "its cause has gone"


def test_a_limit_goes_with_the_last_intent_on_its_link(operate):
    site = operate(NO_DETOUR)
    limit = congested(site)
    site.act(limit, "approve")
    keep_only(site, "analytics")
    site.run(2)
    assert site.get(f"remediations/{limit['id']}")["state"] == "applied"
    keep_only(site)
    site.run(2)
    assert not any(tables.meters for tables in site.tables().values())


def with_a_canary(config):
    canary = {"objective": "path_loss < 2", "traffic": {"from": "10.0.0.1", "to": "10.0.0.52"}}
    config["intents"] = {"api": config["intents"]["api"] | {"depends_on": []}, "canary": canary}


def test_intents_that_are_well_are_not_moved_onto_a_long_path(operate):
    site = operate(edit=with_a_canary, link_delays={Endpoint(1, 2): 0.17})
    site.world.network.lanes[Endpoint(1, 1)].loss = 0.04
    assert site.suggestion()["intents"] == ["canary"]


def test_an_unrelated_fault_does_not_undo_a_good_reroute(operate):
    def with_a_neighbour(config):
        with_a_canary(config)
        config["intents"]["api"] = {
            "objective": "path_loss < 5",
            "traffic": {"from": "10.0.0.1", "to": "10.0.0.51"},
        }

    site = operate(edit=with_a_neighbour)
    site.world.network.lanes[Endpoint(2, 2)].loss = 0.3
    reroute = site.suggestion()
    site.act(reroute, "approve")
    site.world.network.lanes[Endpoint(1, 1)].loss = 0.3
    site.run(20)
    assert site.get("intents/api")["state"] == "violated"
    assert site.get(f"remediations/{reroute['id']}")["verdict"] == "helped"


def test_a_plan_that_breaks_an_intent_is_rolled_back(operate):
    site = operate(edit=with_a_canary)
    site.world.network.lanes[Endpoint(1, 1)].loss = 0.04
    reroute = site.suggestion()
    site.act(reroute, "approve")
    site.world.network.lanes[Endpoint(1, 2)].extra_delay = 0.4
    undone = site.outcome(reroute, "rolled_back")
    assert undone["verdict"] == "harmed" and undone["reason"].startswith("api was compliant")


def test_a_refused_meter_fails_its_plan_and_forwarding_goes_on(operate, monkeypatch):
    site = operate(NO_DETOUR)
    before, limit, change = site.tables(), congested(site), site.simulation.switches.change

    def no_meters(changes):
        refusing = {dpid for dpid, own in changes.items() if isinstance(own[0], SetMeter)}
        return dict.fromkeys(refusing, Refusal("out of meters")) or change(changes)

    monkeypatch.setattr(site.simulation.switches, "change", no_meters)
    assert "out of meters" in site.act(limit, "approve").json["detail"]
    site.outcome(limit, "failed")
    site.run(5)
    assert site.tables() == before and not site.get("topology")["switches"][0]["has_meters"]


def test_two_detours_onto_one_link_are_not_applied_in_one_step(operate):
    site = operate()
    first, desk = congested(site), site.assurance.desk
    site.act(first, "approve")
    plan = desk.live[first["id"]].plan
    assert "just moved traffic" in races(plan, site.assurance.situation(), desk.live.values())
    site.run(2)
    assert races(plan, site.assurance.situation(), desk.live.values()) is None
