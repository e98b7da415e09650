"""Reroutes and limits on real packets."""

import json
import sys
from datetime import UTC, datetime, timedelta

import requests
from controller.networks import DETOURS, LINE, SQUARE

from mild_lab.speed.reroutes import reroute_repeatedly
from mild_lab.waiting import wait_for

LOSS = """
step: 250ms
network: {file: topology.yaml}
intents:
  web: {objective: path_loss < 5, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
"""


def test_twenty_reroutes_under_traffic_lose_no_packet(tmp_path):
    result = reroute_repeatedly(tmp_path, 20, 2000)
    assert len(result.approval_ms) == 20
    assert result.sent > 2000 and 0 < result.by_detour < result.sent
    assert result.lost == 0


def test_a_reroute_waits_for_approval_survives_a_crash_and_is_undone(build):
    site = build(SQUARE)
    site.start(LOSS)
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    site.quieten()
    before = site.flows()
    site.bed.wire("s2:2").set_loss(40)
    suggestion = site.suggestion()
    path = f"remediations/{suggestion['id']}"
    assert suggestion["cause"]["name"] == "s2:2-s3:1"
    assert suggestion["paths"] == [
        {"intent": "web", "before": ["s1", "s2", "s3"], "after": ["s1", "s4", "s3"]}
    ]
    assert site.rest.get(f"{path}/replay")["same"]
    assert requests.post(f"{site.bed.url}/api/v1/{path}/approve").status_code == 401
    site.steps(4)
    assert site.flows() == before

    changes = site.changes_received()
    assert site.rest.post(f"{path}/approve")["state"] == "applied"
    assert site.changes_received() - changes == len(suggestion["rules"])
    applied = site.flows()
    assert [len(flows) for flows in site.flows(DETOURS).values()] == [2, 0, 2, 2]
    wait_for(lambda: site.rest.get(path)["verdict"] == "helped", "the verdict")

    site.crash()
    site.start(LOSS, connect=False)
    assert site.intent("web", "compliant")["paths"] == [["s1", "s4", "s3"]]
    assert site.rest.post(f"{path}/approve")["state"] == "applied"
    assert site.flows() == applied

    assert site.rest.post(f"{path}/rollback")["state"] == "rolled_back"
    assert site.flows() == before
    story = [
        (each["actor"], each["event"])
        for each in site.rest.items("audit")
        if each["subject"] == "remediation 1"
    ]
    assert story[::-1][:3] == [("controller", "suggested"), ("admin", "applying"), ("controller", "applied")]


def test_a_detour_that_swallows_traffic_is_rolled_back_by_itself(build):
    site = build(SQUARE)
    site.start(f"mode: auto\n{LOSS}".replace("250ms", "500ms"))
    site.ping("h1", "h2")
    site.intent("web", "compliant")
    site.quieten()
    site.bed.ofctl("add-flow", "s4", "priority=500,ip,actions=drop")
    with site.stream("h1", "h2", 200):
        site.bed.wire("s1:1").set_loss(30)
        undone = wait_for(lambda: site.rest.items("remediations?state=rolled_back"), "the rollback")[0]
    assert (undone["approved_by"], undone["verdict"]) == ("standing rule", "harmed")
    assert not any(site.flows(DETOURS).values())


def test_a_flood_is_limited_where_there_is_no_detour_and_tcp_gets_about_its_rate(build):
    site = build(LINE)
    # The controller is not told the capacity, and has to find it from what the link carries.
    site.start("""
step: 500ms
intents:
  web: {objective: path_delay < 20, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
limitable:
  backups: {from: 10.0.0.3}
""")
    site.ping("h1", "h2")
    site.ping("h3", "h2")
    site.intent("web", "compliant")
    with site.stream("h3", "h2", 400, size=1200):
        suggestion = site.suggestion()
        (limit,) = suggestion["plan"]["limits"]
        assert suggestion["action"] == "limit" and limit["hop"] == [1, 1]
        assert 1.6e6 < suggestion["plan"]["capacity"] < 2.4e6
        site.rest.post(f"remediations/{suggestion['id']}/approve")
        site.intent("web", "compliant")

    server = site.bed.spawn(["iperf3", "-s", "-1", "--forceflush"], "h2")
    wait_for(lambda: "listening" in server.output(), "iperf3")
    report = json.loads(site.bed.run(["iperf3", "-c", "10.0.0.2", "-t", "5", "-J"], "h3"))
    assert 0.7 < report["end"]["sum_received"]["bits_per_second"] / limit["bits_per_second"] < 1.3
    site.rest.post(f"remediations/{suggestion['id']}/rollback")
    assert "meter=" not in site.bed.ofctl("dump-meters", "s1")


def test_a_standing_cap_holds_and_maintenance_drains_without_loss(build):
    site = build(SQUARE.replace('"s2:1"]', '"s2:1"], delay: 30ms'))
    site.start(f"{LOSS}  guests: {{traffic: {{from: 10.0.0.3}}, cap: 500kbit/s}}")
    site.ping("h1", "h2")
    site.ping("h3", "h2")
    site.intent("web", "compliant")
    wait_for(lambda: "meter:" in " ".join(site.flows()["s1"]), "the cap")
    ends_at = (datetime.now(UTC) + timedelta(hours=1)).isoformat()

    def path_becomes(*switches):
        wait_for(lambda: site.rest.get("intents/web")["paths"] == [list(switches)], f"the path {switches}")
        site.steps(6)

    with site.stream("h1", "h2", 1000) as web, site.stream("h3", "h2", 300, size=1000) as guests:
        window = site.request("POST", "maintenance", json={"target": "s2:2", "ends_at": ends_at}).json()
        path_becomes("s1", "s4", "s3")
        assert site.metric('mild_port_bits_per_second{dpid="1",port="1",direction="tx"}') < 20_000
        assert site.request("DELETE", f"maintenance/{window['id']}").status_code == 204
        path_becomes("s1", "s2", "s3")
    assert web.sent > 0 and web.lost == 0
    assert 0.55 < guests.lost / guests.sent < 0.85


def test_a_flood_of_a_hosts_own_cable_is_limited(build):
    site = build(
        "switches: {s1: {dpid: 1}}\nhosts:\n"
        + "".join(f"  h{n}: {{at: 's1:{n}', ip: 10.0.0.{n}}}\n" for n in (1, 2, 3))
    )
    bed = site.bed
    shaper = ["tbf", "rate", "2mbit", "burst", "4kb", "latency", "300ms"]
    bed.run(["tc", "qdisc", "add", "dev", "s1-eth2", "root", *shaper])
    bed.ip("address add 10.0.0.9/24 dev s1", "link set dev s1 up")  # The controller's way in: port LOCAL.
    bed.run(["ethtool", "-K", "s1", "tx", "off"])
    (bed.folder / "www").mkdir()
    bed.spawn([sys.executable, "-m", "http.server", "-d", bed.folder / "www", "8000"], "h2")
    site.start("""
step: 1s
kpis:
  sri: {probe: "http://10.0.0.2:8000/", within: 100ms}
intents:
  web: {objective: sri > 60, traffic: {to: 10.0.0.2, tcp_port: 8000}}
limitable:
  backups: {from: 10.0.0.3}
""")
    site.ping("h3", "h2")
    site.intent("web", "compliant")
    with site.stream("h3", "h2", 400, size=1200):
        suggestion = site.suggestion()
        assert (suggestion["action"], suggestion["cause"]["name"]) == ("limit", "1:2-host")
        site.rest.post(f"remediations/{suggestion['id']}/approve")
        site.intent("web", "compliant")
