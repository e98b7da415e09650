"""What every route promises, and the webhook."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from mild_runtime.incidents.incident import Incident
from mild_runtime.northbound.webhook import Webhook


def test_every_api_route_needs_the_token_and_is_documented(operate):
    site = operate()
    documented = site.client.get("/openapi.json").json["paths"]
    rules = [rule for rule in site.client.application.url_map.iter_rules() if rule.rule.startswith("/api")]
    assert len(rules) > 10
    for rule in rules:
        (method,) = rule.methods - {"HEAD", "OPTIONS"}
        assert documented[re.sub(r"<\w+:(\w+)>", r"{\1}", rule.rule)][method.lower()]["security"]
        for header in (
            {},
            {"Authorization": "Bearer "},
            {"Authorization": "Bearer é"},
            {"Authorization": "Bearer a=b"},
        ):
            assert (
                site.client.open(re.sub("<.*?>", "1", rule.rule), method=method, headers=header).status_code
                == 401
            )
    assert [site.client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_bad_requests_name_their_fault(operate):
    site = operate()
    for path in ("incidents/9", f"remediations/{10**30}", "remediations/9/replay", "intents/nobody"):
        answer = site.call("GET", path)
        assert answer.status_code == 404 and "there is no" in answer.json["message"]
    for query in ("limit=0", "state=odd", "colour=red"):
        answer = site.call("GET", f"incidents?{query}")
        assert answer.status_code == 422 and query.split("=")[0] in answer.text


def test_lists_are_paged_newest_first(operate):
    site = operate()
    for verb in ("pause", "resume") * 3:
        site.call("POST", verb)
    assert [each["id"] for each in site.get("audit?limit=2&before=5")] == [4, 3]


def test_metrics_pass_promtool_whatever_the_names(operate):
    name = 'a "b" \\ c'
    odd = {"objective": "reachable", "traffic": {"to": "10.0.0.52"}}
    site = operate(edit=lambda config: config["intents"].update({name: odd}))
    text = site.client.get("/metrics").text
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    # The port rates' name is fixed, although promtool would rather have bytes.
    assert [line for line in checked.stderr.splitlines() if "mild_port_bits_per_second" not in line] == []
    assert 'mild_intent_state{intent="a \\"b\\" \\\\ c",state="compliant"} 1.0' in text


def test_the_webhook_hears_each_piece_of_news_once_even_after_an_outage(operate):
    heard, statuses = [], [503]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not statuses:
                heard.append(body)
            self.send_response(statuses.pop() if statuses else 204)
            self.end_headers()

    site = operate()
    site.inject("slow_api", size=3, ramp=0)
    incident = Incident.model_validate(site.until(lambda: site.incidents())[0])
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        webhook = Webhook(f"http://127.0.0.1:{server.server_port}/")
        for _ in range(3):
            webhook.send(incident)
            webhook.deliver()
        server.shutdown()
    assert [(each["type"], each["incident"]["advice"][:17]) for each in heard] == [
        ("incident", "No network action")
    ]
