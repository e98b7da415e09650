"""Small networks on real Open vSwitch, with the controller attached."""

import json
import re
import signal
import sys
from pathlib import Path

import requests

from mild_lab.rest import Rest
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for

APP = Path(__file__).parents[2] / "ryu_apps" / "mild_assurance.py"
PACKETS = Path(__file__).with_name("packets.py")
DETOURS = "cookie=0x4d494c4404000000/0xffffffffff000000"

# Two ways from s1 to s3, of which the one through s2 is the cheaper.
SQUARE = """
switches: {s1: {dpid: 1}, s2: {dpid: 2}, s3: {dpid: 3}, s4: {dpid: 4}}
links:
  - {ends: ["s1:1", "s2:1"]}
  - {ends: ["s2:2", "s3:1"]}
  - {ends: ["s1:2", "s4:1"], cost: 2}
  - {ends: ["s4:2", "s3:2"], cost: 2}
hosts:
  h1: {at: "s1:3", ip: 10.0.0.1}
  h2: {at: "s3:3", ip: 10.0.0.2}
  h3: {at: "s1:4", ip: 10.0.0.3}
"""
LINE = """
switches: {s1: {dpid: 1}, s2: {dpid: 2}, s3: {dpid: 3}}
links:
  - {ends: ["s1:1", "s2:1"], capacity: 2Mbit/s}
  - {ends: ["s2:2", "s3:1"]}
hosts:
  h1: {at: "s1:3", ip: 10.0.0.1}
  h2: {at: "s3:3", ip: 10.0.0.2}
  h3: {at: "s1:4", ip: 10.0.0.3}
"""


class Site:
    def __init__(self, bed: Testbed):
        self.bed = bed
        self.rest = Rest(bed.url, bed.folder / "state" / "admin.token")

    def start(self, config=None, *more_apps, connect=True):
        env = {}
        if config is not None:
            env["MILD_CONFIG"] = self.bed.folder / "mild.yaml"
            env["MILD_CONFIG"].write_text(config)
        self.controller = self.bed.start_controller([APP, *more_apps], env)
        if connect:
            self.bed.connect_switches()
        wait_for(self.rest.ready, "the controller to be ready")

    def crash(self):
        self.controller.send_signal(signal.SIGKILL)
        self.controller.wait()

    def ping(self, source, target):
        address = self.bed.address(target) if target in self.bed.description.hosts else target
        wait_for(lambda: self.bed.succeeds(["ping", "-c1", "-W1", address], source), f"a ping to {target}")

    def flows(self, *filters):
        return {
            name: sorted(
                self.bed.ofctl("--no-stats", "--no-names", "dump-flows", name, *filters).splitlines()
            )
            for name in self.bed.description.switches
        }

    def metric(self, series):
        found = re.search(rf"^{re.escape(series)} (\S+)$", requests.get(f"{self.bed.url}/metrics").text, re.M)
        return found and float(found[1])

    def steps(self, count):
        """Waits while the controller takes this many steps."""
        goal = self.rest.get("kpis")["t"] + count
        wait_for(lambda: self.rest.get("kpis")["t"] >= goal, f"{count} steps")

    def intent(self, name, state):
        def reached():
            intent = self.rest.get(f"intents/{name}")
            return intent["state"] == state and intent

        return wait_for(reached, f"{name} to be {state}")

    def suggestion(self):
        return wait_for(lambda: self.rest.items("remediations?state=suggested"), "a suggestion")[0]

    def packets(self, host, *arguments):
        return self.bed.spawn([sys.executable, PACKETS, *arguments], host, name=f"{host}-{arguments[0]}")

    def listen(self, host, *arguments):
        listener = self.packets(host, *arguments)
        wait_for(lambda: "ready" in listener.output(), "a listener")
        return listener

    @staticmethod
    def result(process):
        process.send_signal(signal.SIGTERM)
        process.wait()
        return json.loads(process.output().splitlines()[-1])
