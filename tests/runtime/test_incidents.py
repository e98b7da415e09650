"""Compliance, causes and the grouping of incidents."""

import pytest

from mild_runtime.intents.compliance import Compliance, State, assess
from mild_runtime.intents.config import Intent
from mild_runtime.network.description import Endpoint
from mild_runtime.telemetry.reading import Reading


def test_compliance_needs_data_and_a_forecast_never_hides_it():
    intent, states = Intent.model_validate({"objective": "x < 10", "for": 2}), []
    compliance = Compliance(State.UNKNOWN, "", 0)
    steps = [(1, False), (1, True), (11, False), (float("nan"), True), (11, False), (11, False), (1, False)]
    for now, (value, alert) in enumerate(steps):
        compliance = assess(intent, Reading.of(value), alert, compliance, now)
        states.append(compliance.state)
    assert states == ["compliant", "at_risk", "at_risk", "unknown", "at_risk", "violated", "compliant"]


def test_the_model_warns_of_congestion_first_and_its_decision_replays(operate):
    site = operate(model="edge_cloud")
    site.inject("cross_traffic")
    suggestion = site.suggestion()
    (incident,) = site.get("incidents?state=open")
    assert incident["violated_at"] is None and incident["urgency"]
    assert (incident["cause"]["name"], incident["victims"]) == (
        "s1:1-s2:1",
        ["analytics", "api", "telemetry"],
    )
    for each in incident["attributions"].values():
        assert len(each["values"]) == 8
        assert abs(sum(each["values"].values()) - (each["risk"] - each["baseline"])) < 1e-4

    site.run(20)
    replayed = site.get(f"remediations/{suggestion['id']}/replay")
    assert replayed["same"] and replayed["alerting"] and not replayed["settings_changed"]


def test_a_co_drift_from_the_cpu_is_one_incident_and_no_network_action(operate):
    site = operate(mode="auto")
    site.inject("cpu_starvation", size=2)
    site.until(lambda: sum(each["state"] == "violated" for each in site.get("intents")) > 1)
    (incident,) = site.incidents()
    assert (incident["cause"]["kind"], incident["cause"]["name"]) == ("intent", "analytics")
    assert "telemetry" in incident["victims"] and "No network action" in incident["advice"]
    assert site.get("remediations") == []


def test_the_general_model_covers_what_the_site_model_does_not(operate):
    extra = {"objective": "path_loss < 1", "traffic": {"from": "10.0.0.1", "to": "10.0.0.52"}}
    site = operate(model="edge_cloud", edit=lambda config: config["intents"].update({"a/b c": extra}))
    models = {name: each.model for name, each in site.assurance.situation().forecast.intents.items()}
    assert models == {"a/b c": "general", "api": "site", "analytics": "site", "telemetry": "site"}


def test_the_general_model_brings_a_suggestion_before_the_failure_and_after_its_warning(operate):
    site = operate(model=None)
    site.inject("cross_traffic", ramp=90)
    (incident,) = site.until(site.incidents)
    assert site.get("remediations") == []
    suggestion = site.suggestion()
    assert (suggestion["incident_id"], suggestion["action"]) == (incident["id"], "reroute")
    assert site.incidents()[0]["violated_at"] is None
    site.run(20)
    assert site.get(f"remediations/{suggestion['id']}/replay")["same"]


def test_a_suggestion_that_proved_needless_makes_the_next_wait_longer(operate):
    def steps_to_suggestion():
        site.inject("cross_traffic", ramp=90)
        started = site.assurance.steps
        site.suggestion()
        return site.assurance.steps - started

    site = operate(model=None, policy="confidence: 1\nwary_confidence: 70")
    first = steps_to_suggestion()
    site.world.heal()
    site.until(lambda: not site.get("incidents?state=open"))
    assert steps_to_suggestion() > first + 10


def test_faults_of_unrelated_intents_have_separate_causes(operate):
    def unrelate(config):
        config["intents"] = {
            name: {"objective": each["objective"]} for name, each in config["intents"].items()
        }
        del config["intents"]["analytics"]

    site = operate(model=None, edit=unrelate)
    site.inject("slow_api")
    site.inject("slow_ingest")
    site.until(lambda: all(each["state"] == "violated" for each in site.get("intents")))
    causes = [(each["cause"]["name"], each["victims"]) for each in site.get("incidents?state=open")]
    assert sorted(causes) == [("api", []), ("telemetry", [])]


@pytest.mark.parametrize("first", ["link_loss", "slow_api"])
def test_a_bad_link_does_not_claim_an_intent_that_only_shares_a_host_with_its_victim(operate, first):
    size = {"link_loss": 0.4, "slow_api": 2}
    intents = {
        "far": {"objective": "path_loss < 2", "traffic": {"from": "10.0.0.1", "to": "10.0.0.11"}},
        "near": {"objective": "api_latency < 300", "traffic": {"from": "10.0.0.1", "to": "10.0.0.50"}},
    }
    site = operate(model=None, edit=lambda config: config.update(intents=intents, limitable=None))
    site.inject(first, size=size[first], ramp=5)
    site.run(20)
    (second,) = size.keys() - {first}
    site.inject(second, size=size[second], ramp=0)
    site.run(40)
    causes = [(each["cause"]["name"], each["troubled"]) for each in site.incidents()]
    assert sorted(causes) == [("near", ["near"]), ("s1:1-s2:1", ["far"])]


def test_a_fault_that_hid_behind_a_bad_link_gets_its_own_incident(operate):
    site = operate(mode="auto")
    site.inject("cross_traffic", ramp=5)
    site.inject("slow_ingest", size=1.15, ramp=5)
    site.until(lambda: len(site.incidents()) == 2)
    causes = [(each["cause"]["kind"], each["cause"]["name"]) for each in site.incidents()]
    assert causes == [("intent", "telemetry"), ("link", "s1:1-s2:1")]


def test_a_suspended_intent_is_no_victim(operate):
    site = operate()
    assert site.call("POST", "intents/telemetry/suspend").status_code == 200
    site.inject("cross_traffic", ramp=5)
    assert site.until(site.incidents)[0]["victims"] == ["analytics", "api"]


def test_a_load_that_breaks_nothing_is_no_incident(operate):
    site = operate()
    site.inject("cross_traffic", size=0.5, ramp=5)
    site.run(120)
    assert site.get("kpis")["kpis"]["api.path_load"]["value"] > 30
    assert site.incidents() == []


def test_an_incident_stays_open_while_its_data_is_missing_and_across_a_restart(operate, monkeypatch):
    site = operate()
    site.inject("slow_api", size=3, ramp=0)
    site.until(lambda: site.incidents())
    with monkeypatch.context() as patch:
        advance = site.world.advance
        patch.setattr(site.world, "advance", lambda: advance() or site.world.kpis.pop("api_latency", None))
        site.world.heal()
        site.restart()
        site.run(60)
        assert site.get("intents/api")["state"] == "unknown"
        assert [each["state"] for each in site.incidents()] == ["open"]
    site.until(lambda: [each["state"] for each in site.incidents()] == ["resolved"])


def test_a_flapping_link_is_one_incident(operate):
    cut_off = {"objective": "reachable", "for": 1, "traffic": {"from": "10.0.0.1", "to": "10.0.0.51"}}
    site = operate(edit=lambda config: config.update(intents={"depot": cut_off}, limitable=None))
    site.simulation.set_up(Endpoint(2, 2), False)
    for _ in range(5):
        site.simulation.set_up(Endpoint(1, 1), False)
        site.run(3)
        site.simulation.set_up(Endpoint(1, 1), True)
        site.run(8)
    site.run(30)
    (incident,) = site.incidents()
    assert (incident["state"], incident["cause"]["name"]) == ("resolved", "s1:1-s2:1")


def test_a_switch_that_was_taken_away_is_forgotten_with_its_links(operate):
    site = operate()
    for port in (1, 2):
        site.assurance.port_changed(Endpoint(4, port), None)
    site.assurance.switch_down(4)
    site.assurance.network.age(site.simulation.clock.now() + 86_401)
    site.assurance.step()
    assert [link.a for link in site.assurance.network.links if 4 in (link.a.dpid, link.b.dpid)] == []
    assert site.get("intents/api")["state"] == "compliant"
