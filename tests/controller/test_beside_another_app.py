"""The controller next to an app that does the forwarding."""

from pathlib import Path

import pytest
from controller.networks import APP, DETOURS, LINE, OURS, SQUARE

from mild_lab.waiting import wait_for

OTHER_APP = Path(__file__).with_name("learning_switch.py")
LOADED = "intents: {web: {objective: path_load < 90, traffic: {from: 10.0.0.1, to: 10.0.0.2}}}"


@pytest.mark.parametrize(
    ("config", "notice"),
    [
        ("network: {file: topology.yaml}", "network.forwarding"),
        ("mode: observe\nnetwork: {file: topology.yaml, forwarding: external}", "observe"),
    ],
)
def test_watching_changes_no_switch_and_emits_no_packet(build, config, notice):
    site = build(LINE)
    sniffer = site.bed.spawn(["tcpdump", "-lni", "s1-eth1", "ether proto 0x88cc or icmp"], name="sniffer")
    wait_for(lambda: "listening on" in sniffer.output(), "tcpdump")
    site.start(f"step: 250ms\n{config}\n{LOADED}", OTHER_APP)
    site.ping("h1", "h2")
    assert site.intent("web", "compliant")["paths"] == [["s1", "s2", "s3"]]
    with site.stream("h1", "h2", 1000, size=200) as outcome:
        wait_for(
            lambda: site.metric('mild_port_bits_per_second{dpid="1",port="3",direction="rx"}') > 1e6, "load"
        )
        site.intent("web", "violated")
    assert outcome.sent > 0
    assert notice in site.rest.get("topology")["notice"]
    assert not any(site.flows(OURS).values())
    assert "ICMP" in sniffer.output() and "LLDP" not in sniffer.output()
    assert "never asked for" not in site.controller.output()
    assert site.rest.items("remediations") == []


def test_a_switch_with_others_flows_is_left_alone_until_told(build):
    site = build(LINE)
    site.bed.connect_switches()
    for switch in ("s1", "s2", "s3"):
        site.bed.ofctl("add-flow", switch, "priority=0,actions=normal")
    site.start("step: 250ms", connect=False)
    site.steps(4)
    site.ping("h1", "h2")
    assert "holds flows that are not ours" in site.controller.output()
    assert not any(site.flows(OURS).values())


def test_ryus_own_link_discovery_is_overheard(build):
    site = build(LINE)
    site.start(None, OTHER_APP, "ryu.topology.switches", "--observe-links")
    wait_for(lambda: len(site.rest.get("topology")["links"]) == 2, "both links")
    assert not any(site.flows(OURS).values())


def test_only_an_intent_that_opts_in_is_steered_and_the_other_app_never_sees_it(build):
    site = build(SQUARE)
    config = """
step: 250ms
network: {file: topology.yaml, forwarding: external}
intents:
  web: {objective: path_loss < 5, steer: true, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
  mail: {objective: path_loss < 5, traffic: {from: 10.0.0.3, to: 10.0.0.2}}
"""
    site.start(config, OTHER_APP, env={"AVOID": "[[1, 2], [3, 2]]"})
    assert "path is not known" in site.intent("web", "unknown")["reason"]
    site.ping("h1", "h2")
    site.ping("h3", "h2")
    assert site.intent("web", "compliant")["paths"] == [["s1", "s2", "s3"]]
    site.intent("mail", "compliant")

    site.bed.wire("s2:2").set_loss(40)
    suggestion = site.suggestion()
    assert suggestion["intents"] == ["web"]
    theirs = site.flows("cookie=0/-1")
    site.rest.post(f"remediations/{suggestion['id']}/approve")
    assert [name for name, flows in site.flows(DETOURS).items() if flows] == ["s1", "s3", "s4"]
    with site.stream("h1", "h2", 500) as outcome:
        site.intent("web", "compliant")
        site.steps(2)
    assert outcome.sent > 0 and outcome.lost == 0
    assert " at 4\n" not in site.controller.output() and "saw 0x88cc" not in site.controller.output()

    site.rest.post(f"remediations/{suggestion['id']}/rollback")
    assert not any(site.flows(DETOURS).values())
    assert all(set(theirs[name]) <= set(flows) for name, flows in site.flows("cookie=0/-1").items())


def test_our_old_rules_in_the_other_apps_way_are_reported_with_the_cure(build):
    site = build(LINE)
    site.start()
    site.crash()
    site.bed.start_controller([APP, OTHER_APP])
    finding = wait_for(lambda: site.rest.items("findings"), "a finding")[0]
    assert finding["kind"] == "left_behind" and not site.rest.ready()
    for switch in site.bed.description.switches:
        site.bed.ofctl("del-flows", switch, finding["message"].split()[-1])
    wait_for(site.rest.ready, "the rules to be seen gone")
    site.ping("h1", "h2")
