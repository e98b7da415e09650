"""A controller full of secrets, whose every peer fails and repeats what it was sent."""

import base64
import json
import re
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from controller.served import Served

from mild_lab.waiting import wait_for

CONFIG = """
step: 200ms
prometheus: {url: "http://HOST/prometheus", token: hunter2, headers: {X-Key: hunter2}}
notify:
  webhook: http://HOST/hook/hunter2?key=hunter2
  alertmanager: http://me:hunter2@HOST/alertmanager
  apprise: json://me:hunter2@HOST/chat/hunter2
kpis:
  queue: {scrape: "http://me:hunter2@HOST/sound?key=hunter2", metric: queue}
  refused: {scrape: "http://me:hunter2@HOST/refused?key=hunter2", metric: queue}
  garbled: {scrape: "http://me:hunter2@HOST/garbled?key=hunter2", metric: queue}
  moved: {scrape: "http://me:hunter2@HOST/moved?key=hunter2", metric: queue}
  probed: {probe: "http://me:hunter2@HOST/probed?key=hunter2"}
  asked: {promql: up}
intents:
  jobs: {objective: queue < 1, context: [refused, garbled, moved, probed, asked]}
"""
PLACES = {"prometheus", "hook", "alertmanager", "chat", "sound", "refused", "garbled", "moved", "probed"}
SPELLINGS = ["hunter2", base64.b64encode(b"me:hunter2").decode()]


class Parrot(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.told += self.rfile.read(int(self.headers.get("Content-Length", 0)))
        place = re.split("[/?]", self.path)[1]
        said = f"{self.headers['Authorization']} {self.headers['X-Key']} {self.path}"
        status, body = {
            "sound": (200, "queue 5\n"),
            "garbled": (200, f"queue {said}\n"),
            "moved": (302, said),
            "prometheus": (401, json.dumps({"status": "error", "error": said})),
        }.get(place, (500, said))
        self.send_response(status)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(body.encode())
        self.server.asked.add(place)

    do_POST = do_GET

    def log_message(self, *_):
        pass


WATCH = """
import sys

def tell(event, arguments):
    if event.startswith(("open", "os.", "subprocess.", "socket.get")) and "canary" in repr(arguments):
        print("FOLLOWED", event, arguments, file=sys.stderr)

sys.addaudithook(tell)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / "watch.py").write_text(WATCH)
    with ExitStack() as stack:
        peer = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Parrot))
        peer.asked, peer.told = set(), b""
        threading.Thread(target=peer.serve_forever, daemon=True).start()
        stack.callback(peer.shutdown)
        config = CONFIG.replace("HOST", f"127.0.0.1:{peer.server_port}")
        served = Served(
            folder, stack, config=config, flags=["--verbose", "--user-flags", folder / "watch.py"]
        )
        wait_for(lambda: peer.asked == PLACES, "every peer to be called", timeout=90)
        yield served, peer, folder


def test_no_secret_reaches_a_reply_a_log_or_the_state_folder(site):
    served, _, folder = site
    seen = {"reload": served.call("POST", "config/reload").text}
    for path, methods in served.call("GET", "/openapi.json").json()["paths"].items():
        if "get" in methods and not path.endswith("/events"):
            seen[path] = served.call("GET", path.format(id=1, name="jobs")).text
    assert "queue < 1 is broken" in seen["/api/v1/incidents"] and "401" in seen["/api/v1/kpis"]
    kept = {file for file in folder.rglob("*") if file.is_file()} - {
        folder / "mild.yaml",
        folder / "admin.token",
    }
    seen |= {file.name: file.read_text("latin-1") for file in kept}
    leaks = [
        (place, text[max(0, at - 200) : at + 50])
        for place, text in seen.items()
        for secret in (*SPELLINGS, served.token)
        if (at := text.find(secret)) >= 0
    ]
    assert leaks == []


def test_no_text_from_an_admin_is_opened_run_or_called(site):
    served, peer, folder = site
    ends = "8000-01-01T00:00:00Z"
    for text in (f"{folder}/canary", f"http://127.0.0.1:{peer.server_port}/canary", "$(true canary)"):
        keys = ("objective", "cap", "drift", "model", "policy", "file", "scrape", "promql", "prometheus")
        bodies = [{"objective": "queue < 9"} | {key: text} for key in keys]
        bodies += [{"objective": f"{text} < 1"}, {"traffic": {"to": text}}]
        bodies += [{"traffic": {"to": "10.0.0.1"}, key: [text]} for key in ("context", "depends_on", "path")]
        matchers = [{"name": "cause", "value": text}]
        for path, body in (
            *(("intents", body | {"name": "new"}) for body in bodies),
            ("intents", {"name": text, "objective": "queue < 1"}),
            ("intents/new/suspend", {"reason": text}),
            ("silences", {"matchers": matchers, "endsAt": ends, "comment": text}),
            ("maintenance", {"target": text, "ends_at": ends}),
            ("remediations", {"action": "reroute", "traffic": text, "link": text}),
            ("config/reload", {"file": text}),
        ):
            assert served.call("POST", path, json=body).status_code < 500
    wait_for(lambda: b"$(true canary)" in peer.told, "a notification that names the intent")
    assert "FOLLOWED" not in served.log.read_text() and peer.asked == PLACES
    (folder / "canary.yaml").touch()
    with (folder / "mild.yaml").open("a") as config:
        config.write("policy: canary.yaml\n")
    served.call("POST", "config/reload")
    assert "FOLLOWED open" in served.log.read_text(), "the configuration, though, may name a file"
