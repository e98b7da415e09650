"""The real runtime and its HTTP application on loopback, with a simulated world that moves when told to."""

import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

import yaml
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wsgi import ClosingIterator

from mild_lab.faults import Fault
from mild_lab.layout import load_layout
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.settings import load_settings
from mild_runtime.northbound.api import create_api
from mild_runtime.shipped import locate
from mild_runtime.store.database import Store

TOKEN = "the-admin-token"
EDGE_CLOUD = locate("edge_cloud", "topology")


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Served:
    """One thread at a time is in the runtime, as with the controller's green threads."""

    def __init__(self, folder, topology=EDGE_CLOUD, **keys):
        config = yaml.safe_load(locate("lab/mild.yaml", "topology").read_text()) | keys
        config["network"]["file"] = str(topology)
        (folder / "mild.yaml").write_text(yaml.safe_dump(config))
        self.world = World(load_layout(topology), seed=7)
        # A database in memory would be seen by one thread only.
        with patch("mild_lab.sim.simulation.Store", lambda _: Store(f"sqlite:///{folder / 'state.db'}")):
            self.simulation = Simulation(self.world, load_settings(folder / "mild.yaml"))
        self.requests = []
        self._turn, self._streams = threading.RLock(), threading.local()
        self._pass_time, self.simulation.clock.sleep = self.simulation.clock.sleep, self._sleep
        self._app = create_api(self.simulation.assurance, TOKEN)
        self._server = None
        self.port = 0

    def start(self):
        self._server = make_server("127.0.0.1", self.port, self._answer, True, request_handler=_Quiet)
        self.port = self._server.port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        server, self._server = self._server, None
        server.shutdown()
        server.server_close()

    def run(self, steps):
        with self._turn:
            self.simulation.run(steps)

    def inject(self, kind, **how):
        self.world.inject(Fault(kind, **how))

    def call(self, method, path, body=None):
        with self._turn:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            answer = self._app.test_client().open(
                f"/api/v1/{path}", method=method, headers=headers, json=body
            )
        assert answer.status_code < 300, answer.text
        return answer.json.get("items", answer.json) if answer.data else None

    def get(self, path):
        return self.call("GET", path)

    def until(self, condition):
        for _ in range(300):
            if found := condition():
                return found
            self.run(1)
        raise AssertionError("not within 300 steps")

    def suggestion(self):
        self.inject("cross_traffic", size=1.4, ramp=70, link="s1:1")
        return self.until(lambda: self.get("remediations?state=suggested"))[0]

    def _answer(self, environ, start_response):
        self.requests.append(f"{environ['RAW_URI']} {environ.get('HTTP_REFERER', '')}")
        with self._turn:
            body = self._app(environ, start_response)
        return ClosingIterator(self._chunks(iter(body), environ["PATH_INFO"]), body.close)

    def _chunks(self, body, path):
        self._streams.own = path.endswith("/events") and self._server
        while True:
            with self._turn:
                chunk = next(body, None)
            if chunk is None:
                return
            yield chunk

    def _sleep(self, seconds):
        """An event stream waits in real time and lets others in. Anything else moves the simulated clock."""
        if not (server := getattr(self._streams, "own", None)):
            self._pass_time(seconds)
            return
        self._turn.release()
        time.sleep(0.02)
        self._turn.acquire()
        if server is not self._server:
            raise ConnectionAbortedError


@contextmanager
def served(folder, **keys):
    site = Served(folder, **keys)
    site.start()
    try:
        yield site
    finally:
        site.stop()
