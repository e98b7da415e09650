"""One incident on a real controller, as Prometheus, Alertmanager, a mail server and the log see it."""

import json
import re
import socket
import subprocess
from contextlib import ExitStack, suppress
from email import message_from_bytes, policy
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import yaml
from aiosmtpd.controller import Controller

from mild_lab.faults import Fault
from mild_lab.sim.live import simulated_lab
from mild_lab.waiting import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRET = "hunter2-do-not-tell"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Mailbox:
    def __init__(self):
        self.messages = []

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        self.messages.append(f"{message['Subject']}\n{message.get_body(('plain', 'html')).get_content()}")
        return "250 OK"


def serve(stack, program, port, flags):
    arguments = [f"--{flag}={value}" for flag, value in flags.items()]
    process = stack.enter_context(
        subprocess.Popen([program, f"--web.listen-address=127.0.0.1:{port}", *arguments])
    )
    stack.callback(process.kill)

    def ready():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/-/ready").ok

    wait_for(ready, program)
    return f"http://127.0.0.1:{port}"


def prometheus_config(folder, controller_port, manager_port):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    # Under an instance of its own, so that neither way to Alertmanager inhibits the other's alerts.
    target = {"targets": [f"127.0.0.1:{controller_port}"], "labels": {"instance": "scraped"}}
    config["scrape_configs"][0]["static_configs"] = [target]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{manager_port}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    return folder / "prometheus.yml"


def start(stack, folder, refusing_port):
    mailbox, port, manager_port = Mailbox(), free_port(), free_port()
    mail = Controller(mailbox, "127.0.0.1", free_port(), ready_timeout=30)
    mail.start()
    stack.callback(mail.stop)
    flags = {"config.file": DEPLOY / "alertmanager/alertmanager.yml", "storage.path": folder / "alerts"}
    manager = serve(stack, "prometheus-alertmanager", manager_port, flags | {"cluster.listen-address": ""})
    flags = {"config.file": prometheus_config(folder, port, manager_port), "storage.tsdb.path": folder / "db"}
    prometheus = serve(stack, "prometheus", free_port(), flags)
    refusing = f"me:{SECRET}@127.0.0.1:{refusing_port}/{SECRET}"
    mailto = f"mailto://127.0.0.1:{mail.port}?from=mild@example.org&to=ops@example.org"
    notify = {
        "alertmanager": {"url": manager, "token": SECRET},
        "apprise": [mailto, f"json://{refusing}"],
        "webhook": f"http://{refusing}",
        "labels": {"site": "lab"},
    }
    lab = stack.enter_context(simulated_lab("edge_cloud", folder / "lab", {"notify": notify}, port))
    return SimpleNamespace(lab=lab, manager=manager, prometheus=prometheus, mail=mailbox.messages)


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        yield start(stack, tmp_path, refusing.getsockname()[1])


def alerts(site, instance):
    found = requests.get(f"{site.manager}/api/v2/alerts", {"filter": f'instance="{instance}"'}).json()
    return [
        each["labels"] | each["status"] | each["annotations"] | {"id": each["fingerprint"]} for each in found
    ]


def inhibited_victim(site, instance):
    found = {each["id"]: each for each in alerts(site, instance)}
    for victim in found.values():
        if victim["alertname"] == "MildVictim" and (cause := found.get("".join(victim["inhibitedBy"]))):
            return victim, cause
    return None


def dashboard_queries():
    dashboard = json.loads((DEPLOY / "grafana/mild.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        queries.append(f'label_replace({series}, "found", "$1", "{label}", "(.+)")')
    return [re.sub(r"\$(instance|intent)", ".*", each).replace("$__rate_interval", "1m") for each in queries]


def query(site, expression):
    answer = requests.get(f"{site.prometheus}/api/v1/query", {"query": expression}).json()
    assert answer["status"] == "success", (expression, answer)
    return answer["data"]["result"]


def test_an_incident_reaches_every_tool_and_no_secret_does(site):
    lab = site.lab
    wait_for(lambda: query(site, "mild_intent_risk"), "a forecast", timeout=90, every=0.2)
    lab.faults.inject(Fault("link_delay", size=2, ramp=1))
    suggestion = wait_for(lambda: lab.rest.items("remediations?state=suggested"), "a plan", 90, 0.2)[0]
    link = f"{lab.rest.url}/#/incidents/{suggestion['incident_id']}"

    def both_ways():
        found = [inhibited_victim(site, each) for each in (lab.rest.url.removeprefix("http://"), "scraped")]
        return all(pair and pair[1]["cause_kind"] == "link" for pair in found) and found

    for victim, cause in wait_for(both_ways, "inhibited victims", 90, 0.2):
        assert (victim["state"], cause["state"]) == ("suppressed", "active")
        assert (cause["cause"], cause["console"]) == (suggestion["cause"]["name"], link)
        assert cause.get("site") == (None if cause["instance"] == "scraped" else "lab")

    assert link in wait_for(lambda: [each for each in site.mail if "awaits approval" in each], "mail")[0]
    for expression in dashboard_queries():
        wait_for(lambda expression=expression: query(site, expression), expression)

    metrics = requests.get(f"{lab.rest.url}/metrics").text
    lint = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, capture_output=True)
    # Networks are measured in bits, which is a matter of style to promtool.
    assert lint.stderr.splitlines() == ['mild_port_bits_per_second use base unit "bytes" instead of "bits"']
    rules = "".join(path.read_text() for path in DEPLOY.glob("prometheus/*.rules.yml"))
    assert set(re.findall(r"mild_\w+", rules)) <= set(re.findall(r"^mild_\w+", metrics, re.M))
    wait_for(lambda: lab.log.read_text().count("cannot notify") == 2, "both refusals in the log")
    replies = [lab.rest.get(path) for path in ("audit", "config", f"remediations/{suggestion['id']}/inputs")]
    assert SECRET not in "".join([lab.log.read_text(), metrics, json.dumps(replies), *site.mail])


def test_every_line_of_the_log_can_be_json(build):
    site = build("switches: {s1: {dpid: 1}}")
    site.start(env={"MILD_LOG_FORMAT": "json"})
    lines = [json.loads(line) for line in site.controller.output().splitlines()]
    assert ("info", "switch 1 connected") in [(line["level"], line["message"]) for line in lines]
    assert site.rest.token_file.read_text().strip() not in site.controller.output()
