"""A controller full of secrets, whose every peer fails and repeats what it was sent."""

import base64
import json
import re
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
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


def test_no_secret_reaches_a_reply_a_log_or_the_state_folder(tmp_path):
    with ExitStack() as stack:
        peer = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Parrot))
        peer.asked = set()
        threading.Thread(target=peer.serve_forever, daemon=True).start()
        stack.callback(peer.shutdown)
        config = CONFIG.replace("HOST", f"127.0.0.1:{peer.server_port}")
        served = Served(tmp_path, stack, config=config, flags=["--verbose"])
        wait_for(lambda: peer.asked == PLACES, "every peer to be called", timeout=90)

        seen = {"reload": served.call("POST", "config/reload").text}
        for path, methods in served.call("GET", "/openapi.json").json()["paths"].items():
            if "get" in methods and not path.endswith("/events"):
                seen[path] = served.call("GET", path.format(id=1, name="jobs")).text
        served.process.terminate()
        served.process.wait(30)
    assert "queue < 1 is broken" in seen["/api/v1/incidents"] and "401" in seen["/api/v1/kpis"]
    kept = (
        file
        for file in tmp_path.rglob("*")
        if file.is_file() and file.name not in ("mild.yaml", "admin.token")
    )
    seen |= {file.name: file.read_text("latin-1") for file in kept}
    leaks = [
        (place, text[max(0, at - 200) : at + 50])
        for place, text in seen.items()
        for secret in (*SPELLINGS, served.token)
        if (at := text.find(secret)) >= 0
    ]
    assert leaks == []
