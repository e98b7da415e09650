"""What a webhook, a chat and Alertmanager are sent, by the whole runtime on the simulated lab."""

import json
import logging
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mild_runtime.errors import InputError
from mild_runtime.incidents.incident import Cause, Incident
from mild_runtime.incidents.silences import Matcher
from mild_runtime.intents.settings import load_settings
from mild_runtime.logs import JsonLines
from mild_runtime.northbound.exposition import PortFamily, family
from mild_runtime.notify.chat import compose
from mild_runtime.notify.outbox import MAX_WAITING, Destination, Outbox, Undelivered
from mild_runtime.notify.section import NotifySection
from mild_runtime.records import moment

CONSOLE = "https://mild.example.org"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.taken[self.path].append(body)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.hooks, server.chat, server.alerts, server.status = [], [], [], 200
        server.taken = {"/hook": server.hooks, "/chat": server.chat, "/api/v2/alerts": server.alerts}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def notifying(site, receiver):
    address, settings = f"127.0.0.1:{receiver.server_port}", site.assurance.settings
    section = NotifySection(
        public_url=f"{CONSOLE}/",
        webhook=f"http://{address}/hook",
        apprise=f"json://{address}/chat",
        alertmanager=f"http://{address}",
    )
    site.assurance.reconfigure(
        replace(settings, config=settings.config.model_copy(update={"notify": section}))
    )
    return site


def silence(site, seconds=1000, **labels):
    now = site.simulation.clock.now()
    matchers = [Matcher(name=name, value=value, is_regex=value == ".+") for name, value in labels.items()]
    site.assurance.silences.put(None, matchers, None, moment(now + seconds), "testing", "me", now)


def firing(site, receiver):
    now = moment(site.simulation.clock.now()).isoformat()
    latest = receiver.alerts[-1] if receiver.alerts else []
    return {
        (each["labels"]["alertname"], each["labels"]["severity"]) for each in latest if each["endsAt"] > now
    }


def states(receiver, kind):
    return list(dict.fromkeys(each[kind]["state"] for each in receiver.hooks if each["type"] == kind))


def test_the_whole_story_is_told_in_order_despite_an_outage(operate, receiver):
    site = notifying(operate(), receiver)
    receiver.status = 503
    site.inject("link_delay", size=2, ramp=1)
    suggestion = site.suggestion()
    site.run(2)
    receiver.status = 200
    site.until(lambda: receiver.chat and ("MildVictim", "critical") in firing(site, receiver))
    told = receiver.chat[0]["title"] + receiver.chat[0]["message"]
    assert "awaits approval" in told and f"{CONSOLE}/#/incidents/{suggestion['incident_id']}" in told
    assert receiver.alerts[-1][0]["labels"]["alertname"] == "MildIncident"
    site.act(suggestion, "approve")
    site.until(lambda: "resolved" in states(receiver, "incident") and not firing(site, receiver))
    assert states(receiver, "remediation") == ["suggested", "applying", "applied"]
    site.until(lambda: "resolved" in str(receiver.chat[-1]))


@pytest.mark.parametrize("muted", [{"kind": "forecast"}, {"intent": ".+"}])
def test_a_silenced_forecast_never_hides_the_violation(operate, receiver, muted):
    site = notifying(operate(model="edge_cloud"), receiver)
    silence(site, kind="drift")
    silence(site, **muted)
    site.inject("slow_api")
    site.until(lambda: site.assurance.incidents.open)
    site.run(2)
    assert not any(each.violated_at for each in site.assurance.incidents.open.values())
    assert not (receiver.hooks or receiver.chat or receiver.alerts)
    assert "mild_alert{" not in site.client.get("/metrics").text
    site.until(lambda: receiver.chat)
    assert "violated" in receiver.chat[0]["title"] and receiver.hooks[0]["incident"]["violated_at"]
    assert ("MildIncident", "critical") in firing(site, receiver)


def test_what_a_silence_held_back_is_told_when_it_ends(operate, receiver):
    site = notifying(operate(), receiver)
    silence(site, 30, kind="violation")
    site.inject("slow_api", size=2, ramp=1)
    site.run(25)
    assert site.assurance.incidents.open and not (receiver.hooks or receiver.chat or receiver.alerts)
    site.run(10)
    assert len(receiver.hooks) == len(receiver.chat) == len(receiver.alerts) == 1


def test_lasting_drift_is_an_alert_that_pages_nobody(operate, receiver):
    site = notifying(operate(), receiver)
    site.run(100)
    site.inject("slow_api", size=0.5, ramp=20)
    site.until(lambda: firing(site, receiver))
    assert firing(site, receiver) == {("MildDrift", "info")} and not receiver.chat
    assert receiver.alerts[-1][0]["generatorURL"] == f"{CONSOLE}/#/intents/api"
    assert 'mild_intent_phase{intent="api",phase="drifting"} 1' in site.client.get("/metrics").text


def test_an_outbox_is_bounded_backs_off_and_drops_what_is_refused_for_good():
    attempts, outbox = [], Outbox()

    def refuse(items):
        attempts.append(items[0])
        raise Undelivered("no", final=len(attempts) == 8)

    outbox.name, outbox.destination = "webhook 1", Destination(refuse)
    for number in range(MAX_WAITING + 5):
        outbox.put(number)
    for now in range(124):
        outbox.flush(now)
    assert (attempts, outbox.dropped) == ([5] * 8 + [6], 6)


def test_a_storm_is_one_short_message_in_which_names_stay_text():
    cause = Cause(kind="unclear", evidence="none")
    names = ["<!channel>", "@everyone", "[pay](http://example.org)"]
    storm = [Incident(id=n, cause=cause, troubled=names, opened_at=moment(0)) for n in range(1, 101)]
    kind, title, body = compose([*storm, storm[-1].but(violated_at=moment(1))], CONSOLE)
    assert kind == "failure" and title.startswith("Incident 100:") and "And 94 more" in body
    assert not any(name in title + body for name in names)


@pytest.mark.parametrize(
    "text",
    [
        "apprise: slak://hunter2/x",
        "apprise: [{slack: hunter2}]",
        "webhook: example.org/hunter2",
        "webhook: [{url: 'http://example.org/hunter2', tokn: hunter2}]",
        "public_url: http://me:hunter2@example.org",
        "labels: {severity: hunter2}",
    ],
)
def test_a_mistake_is_placed_and_its_secret_is_not_repeated(tmp_path, text):
    (tmp_path / "mild.yaml").write_text(f"notify:\n  {text}\n")
    with pytest.raises(InputError, match=r"mild\.yaml:2") as raised:
        load_settings(tmp_path / "mild.yaml")
    assert "hunter2" not in str(raised.value)


def test_metrics_keep_odd_names_and_leave_out_what_is_unknown():
    name, ports, dpid = 'a"b\\n\n%d é', PortFamily("port", "Rates."), 2**64 - 1
    ports.text([(1, 1)], np.ones((1, 2)))
    text = family("kpi", "Values.", ("kpi",), [((name,), 0.25), (("gone",), None)])
    text += ports.text([(dpid, 7), (2, 1)], np.array([[np.nan, 4e11], [np.inf, np.nan]]))
    samples = [each[1:3] for own in text_string_to_metric_families(text) for each in own.samples]
    assert samples == [({"kpi": name}, 0.25), ({"dpid": str(dpid), "port": "7", "direction": "tx"}, 4e11)]


def test_a_log_record_is_one_line_with_its_fields(operate, caplog):
    site = operate()
    caplog.set_level(logging.INFO)
    site.inject("link_delay", size=2, ramp=1)
    suggestion = site.suggestion()
    lines = [json.loads(JsonLines().format(record)) for record in caplog.records]
    assert (suggestion["id"], "suggested") in [(line.get("remediation"), line.get("state")) for line in lines]


def test_an_incident_whose_figures_and_worst_link_waver_is_not_told_at_every_step(operate, receiver):
    def unreachable(config):
        config["intents"] = {
            "api": config["intents"]["api"] | {"objective": "path_delay < 0.5", "depends_on": []}
        }

    site = notifying(operate(edit=unreachable), receiver)
    site.run(40)
    told = [each["incident"] for each in receiver.hooks]
    assert "would break path_delay < 0.5 too" in told[-1]["advice"]
    assert len(told) <= 4  # Each of the two links, before and after its advice.


def test_a_new_cause_is_not_told_with_the_advice_of_the_old(operate, receiver):
    site = notifying(operate(model=None), receiver)
    site.inject("cross_traffic", size=1.5, ramp=60)
    site.suggestion()
    told = [each["incident"] for each in receiver.hooks if each["type"] == "incident"]
    no_link = {each["cause"]["kind"] for each in told if "no link" in (each["advice"] or "")}
    assert no_link == {"intent"} and told[-1]["cause"]["kind"] == "link"
