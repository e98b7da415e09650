"""The main job on real packets, with the shipped model.

Latency is read from the load generator's own histogram, and rules from the switches' own tables.
Each story takes a minute or two of mostly waiting, so they run side by side, each in its own lab.
"""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median
from time import time
from urllib.parse import urlencode

import pytest

from mild_lab.demo import Demo, all_forecast_healthy
from mild_lab.faults import Fault
from mild_lab.lab import running_lab
from mild_lab.monitoring import ADDRESS
from mild_lab.waiting import wait_for

LIMIT_MS = 300
FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


@dataclass
class Story:
    said: list[str] = field(default_factory=list)
    asked_at: float = 0
    rules_when_asked: dict | None = None
    rules: dict | None = None
    latency: list[tuple[float, float]] = field(default_factory=list)
    """Time and 95th percentile, each second."""
    incidents: list = field(default_factory=list)
    remediations: list = field(default_factory=list)

    def conclude(self, lab):
        self.rules = lab.detour_rules()
        self.latency = latency_so_far(lab)
        self.incidents = lab.rest.items("incidents")
        self.remediations = lab.rest.items("remediations")
        return self


def latency_so_far(lab):
    query = 'histogram_quantile(0.95, rate(request_seconds_bucket{job="client", service="api"}[3s])) * 1000'
    span = urlencode({"query": query, "start": time() - 300, "end": time(), "step": 1})
    answer = json.loads(
        lab.bed.run([sys.executable, "-c", FETCH, f"http://{ADDRESS}/api/v1/query_range?{span}"])
    )
    return [(at, float(ms)) for at, ms in answer["data"]["result"][0]["values"]]


def latest(latency):
    return median(ms for _, ms in latency[-5:])


def first_link(lab):
    return next(link for link in lab.rest.get("topology")["links"] if link["name"] == "s1:1-s2:1")["health"][
        0
    ]


def congestion(folder, approve):
    story = Story()
    with running_lab("edge_cloud", folder, {"mode": "propose"}) as lab:

        def consent():
            story.asked_at, story.rules_when_asked = time(), lab.detour_rules()
            return approve

        Demo(lab, story.said.append, consent).run()
        # The backup grows until it fills the link, so a low latency at the end is the detour's doing.
        wait_for(
            lambda: (first_link(lab)["extra_delay_ms"] or 0) > 200, "the link's queue to fill", 100, every=0.5
        )
        if approve:
            wait_for(lambda: latest(latency_so_far(lab)) < LIMIT_MS / 3, "latency to settle", 30, every=1)
        return story.conclude(lab)


def starved_cpu(folder):
    with running_lab("edge_cloud", folder, {"mode": "propose"}) as lab:
        wait_for(lambda: all_forecast_healthy(lab.rest.items("intents")), "a forecast", 90, every=0.5)
        lab.faults.inject(Fault("cpu_starvation", size=1.3, ramp=45))

        def spread():
            return all(intent["state"] == "violated" for intent in lab.rest.items("intents"))

        wait_for(spread, "the trouble to spread to every intent", 120, every=0.5)
        return Story().conclude(lab)


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    with ThreadPoolExecutor(3) as pool:
        return {
            "approved": pool.submit(congestion, tmp_path_factory.mktemp("approved"), approve=True),
            "ignored": pool.submit(congestion, tmp_path_factory.mktemp("ignored"), approve=False),
            "starved": pool.submit(starved_cpu, tmp_path_factory.mktemp("starved")),
        }


def test_an_approved_reroute_keeps_the_objective(stories):
    story = stories["approved"].result()
    told = "\n".join(story.said)
    assert re.search(r"model warns.*cause is link s1:1-s2:1.*Suggested.*-> applied.*helped", told, re.S), told

    assert story.rules_when_asked == {}
    assert set(story.rules) == {"s1", "s3", "s4"}
    used = [rule for rule in story.rules["s4"] if "n_packets=0," not in rule]
    assert {re.search(r"in_port=(\d)", rule)[1] for rule in used} == {"1", "2"}, story.rules

    latency = [ms for _, ms in story.latency]
    when_asked = max(ms for at, ms in story.latency if abs(at - story.asked_at) < 5)
    assert max(latency) < LIMIT_MS
    assert median(latency[:10]) < when_asked > latest(story.latency)


def test_without_approval_nothing_changes_and_the_objective_breaks(stories):
    story = stories["ignored"].result()
    assert story.rules == {}
    assert {remediation["approved_at"] for remediation in story.remediations} == {None}
    broke_at = next(at for at, ms in story.latency if ms >= LIMIT_MS)
    [incident] = [each for each in story.incidents if each["id"] == story.remediations[-1]["incident_id"]]
    assert datetime.fromisoformat(incident["opened_at"]).timestamp() <= story.asked_at < broke_at
    assert (incident["cause"]["kind"], incident["cause"]["name"]) == ("link", "s1:1-s2:1")
    assert incident["victims"] == ["analytics", "api", "telemetry"]


def test_a_starved_service_is_the_cause_and_gets_no_reroute(stories):
    story = stories["starved"].result()
    [incident] = [incident for incident in story.incidents if incident["state"] == "open"]
    assert (incident["cause"]["kind"], incident["cause"]["name"]) == ("intent", "analytics")
    assert incident["victims"] == ["api", "telemetry"]
    assert max(ms for _, ms in story.latency) >= LIMIT_MS
    assert story.remediations == []
    assert story.rules == {}
