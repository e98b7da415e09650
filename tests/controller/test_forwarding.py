"""Managed forwarding on real Open vSwitch, with no configuration and a loop in the topology."""

import json
import shutil
import signal

from controller.networks import APP, SQUARE

from mild_lab.waiting import wait_for

BROADCAST = "ff:ff:ff:ff:ff:ff"
INTENT = """
step: 250ms
network: {file: topology.yaml}
intents:
  web: {objective: reachable, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
"""


def captured(listener):
    return [tuple(json.loads(line)) for line in listener.output().splitlines()[1:]]


def link_states(site):
    return {link["name"]: link["state"] for link in site.rest.get("topology")["links"]}


def test_all_host_traffic_is_carried_with_no_configuration(build):
    site = build(SQUARE)
    site.start()
    bed = site.bed
    assert "MILD_CONFIG" in site.controller.output()
    assert link_states(site) == {"1:1-2:1": "up", "1:2-4:1": "up", "2:2-3:1": "up", "3:2-4:2": "up"}
    assert {line.split()[3].rsplit(":", 1)[0] for line in bed.run(["ss", "-Hltn"]).splitlines()} == {
        "127.0.0.1"
    }

    site.ping("h1", "h2")
    for host, address in (("h1", "fd00::1"), ("h2", "fd00::2")):
        bed.ip(f"address add {address}/64 dev eth0 nodad", host=host)
    site.ping("h1", "fd00::2")

    listeners = {host: site.listen(host, "capture") for host in ("h1", "h2", "h3")}
    site.packets("h1", "send", BROADCAST, "everyone").wait()
    site.packets("h2", "send", BROADCAST, "tagged", 7).wait()
    wait_for(lambda: any(host["vlan"] == 7 for host in site.rest.get("topology")["hosts"]), "the tagged host")
    wait_for(lambda: "dl_vlan=7" in " ".join(site.flows("table=4")["s1"]), "its rule")
    site.packets("h1", "send", bed.mac("h2"), "last", 7).wait()
    wait_for(lambda: ("last", 7) in captured(listeners["h2"]), "the last frame")
    assert captured(listeners["h1"]) == [("tagged", 7)]
    assert captured(listeners["h2"]) == [("everyone", 0), ("last", 7)]
    assert captured(listeners["h3"]) == [("everyone", 0), ("tagged", 7)]

    bed.move_host("h2", "s4:9")
    site.ping("h1", "h2")
    places = {host["at"] for host in site.rest.get("topology")["hosts"] if "10.0.0.2" in host["addresses"]}
    assert places == {"4:9"}
    assert site.metric("mild_switches_connected") == 4


def test_a_restart_or_a_reconnection_changes_nothing_and_drops_nothing(build):
    site = build(SQUARE)
    site.start(INTENT)
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    site.quieten()
    before, changes = site.flows(), site.changes_received()
    with site.stream("h1", "h2", 500) as outcome:
        site.crash()
        site.start(INTENT, connect=False)
        site.intent("web", "compliant")
        site.bed.run(["ovs-appctl", "bridge/reconnect", "s2"])
        wait_for(lambda: site.controller.output().count("switch s2 connected") == 2, "s2 to reconnect")
        wait_for(site.rest.ready, "s2 to be in sync")
        site.steps(4)
    assert outcome.sent > 0 and outcome.lost == 0
    assert site.flows() == before
    assert site.changes_received() == changes


def test_a_dead_link_is_routed_round_even_with_the_controller_frozen(build):
    site = build(SQUARE)
    site.start(INTENT)
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    wait_for(lambda: "group:" in " ".join(site.flows()["s2"]), "the failover groups")

    site.controller.send_signal(signal.SIGSTOP)
    site.bed.wire("s2:2").set_up(False)  # s2 has to send requests back the way that they came.
    site.ping("h1", "h2")
    site.controller.send_signal(signal.SIGCONT)
    wait_for(lambda: site.rest.get("intents/web")["paths"] == [["s1", "s4", "s3"]], "the new path")
    site.ping("h3", "h2")

    site.bed.wire("s2:2").set_up(True)
    wait_for(lambda: link_states(site)["s2:2-s3:1"] == "held", "the link to be held")
    assert site.rest.get("intents/web")["paths"] == [["s1", "s4", "s3"]]
    assert site.rest.items("remediations") == []


def test_a_link_that_goes_silent_with_its_ports_up_is_routed_round(build):
    site = build(SQUARE)
    site.start(INTENT)
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    site.bed.wire("s1:1").set_loss(100)
    wait_for(lambda: link_states(site)["s1:1-s2:1"] == "silent", "the link to be given up")
    site.ping("h1", "h2")


def test_changes_by_hand_are_repaired_or_reported_and_others_rules_are_kept(build):
    site = build(SQUARE)
    site.start(INTENT)
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    bed, to_h2 = site.bed, f"table=4,dl_dst={site.bed.mac('h2')}"
    wait_for(lambda: site.flows(to_h2)["s2"], "the rule for h2")
    ours = site.flows(to_h2)["s2"]
    bed.ofctl("add-meter", "s2", "meter=7,kbps,band=type=drop,rate=100")
    bed.ofctl("add-group", "s2", "group_id=7,type=all,bucket=output:1")
    bed.ofctl("add-flow", "s2", "cookie=0x99,table=4,priority=500,udp,tp_dst=53,actions=drop")
    bed.ofctl("del-flows", "s2", to_h2)

    def findings():
        return {each["kind"]: each for each in site.rest.items("findings")}

    wait_for(lambda: findings().keys() == {"rules_changed", "shadowed"}, "both findings")
    wait_for(lambda: site.flows(to_h2)["s2"] == ours, "our rule to be put back")
    assert "udp_dst=53" in findings()["shadowed"]["message"]
    assert site.flows("cookie=0x99/-1")["s2"]
    assert "meter=7" in bed.ofctl("dump-meters", "s2")
    assert "group_id=7," in bed.ofctl("dump-groups", "s2")


def test_a_lost_control_channel_is_not_taken_for_dead_links(build):
    site = build(SQUARE)
    site.start(INTENT)
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    cut = "table inet t { chain c { type filter hook input priority 0; th dport 6653 drop; }; }\n"
    site.bed.run(["nft", "-f", "-"], stdin=cut)
    site.intent("web", "unknown")
    site.steps(32)
    assert set(link_states(site).values()) == {"up"}
    site.bed.run(["nft", "delete", "table", "inet", "t"])
    site.intent("web", "compliant")
    assert site.rest.items("incidents") == []


def test_with_its_state_lost_it_waits_for_the_whole_network_before_changing_rules(build):
    site = build(SQUARE)
    site.start("step: 250ms")
    site.quieten()
    before = site.flows()
    site.crash()
    shutil.rmtree(site.bed.folder / "state")
    late = [name for name, flows in site.flows("table=4").items() if "priority=2," not in " ".join(flows)]
    site.bed.connect_switches("tcp:127.0.0.1:6999", late)
    site.bed.start_controller([APP], {"MILD_CONFIG": site.bed.folder / "mild.yaml"})
    wait_for(lambda: site.metric("mild_switches_connected") == 2, "the early switches")
    site.steps(18)
    assert site.flows() == before
    site.bed.connect_switches(switches=late)
    wait_for(lambda: site.metric("mild_switches_connected") == 4 and site.rest.ready(), "all the switches")
    site.ping("h1", "h2")
