"""Small networks on real Open vSwitch, with the controller attached."""

import re
import signal
import sys
from pathlib import Path

import requests

from mild_lab.chaos import square
from mild_lab.rest import Rest
from mild_lab.speed.stream import stream
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for

APP = Path(__file__).parents[2] / "ryu_apps" / "mild_assurance.py"
PACKETS = Path(__file__).with_name("packets.py")
OURS = "cookie=0x4d494c4400000000/0xffffffff00000000"
DETOURS = "cookie=0x4d494c4404000000/0xffffffffff000000"

# Two ways from s1 to s3, of which the one through s2 is the cheaper.
SQUARE = square.TOPOLOGY + '  h3: {at: "s1:4", ip: 10.0.0.3}\n'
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
        bed.run(["ovs-appctl", "vlog/set", "vconn:console:dbg"])
        bed.run(["ovs-appctl", "vlog/disable-rate-limit", "vconn"])
        self.rest = Rest(bed.url, bed.folder / "state" / "admin.token")

    def start(self, config=None, *more_apps, connect=True, env=None):
        env = dict(env or {})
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

    def stream(self, source, target, rate, size=32):
        return stream(self.bed, source, target, rate, size)

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.rest.token_file.read_text().strip()}"}
        return requests.request(method, f"{self.bed.url}/api/v1/{path}", headers=headers, **options)

    def changes_received(self):
        """By the switches' own log of what they were sent."""
        return len(re.findall(r"received: OFPT_(?:FLOW|GROUP|METER)_MOD", self.bed.vswitchd.output()))

    def quieten(self):
        """Has every host speak once and stop its IPv6 chatter, so that no rule is learned later."""
        for host in self.bed.description.hosts:
            self.bed.run(["tee", "/proc/sys/net/ipv6/conf/eth0/disable_ipv6"], host, stdin="1")
            self.ping(host, "h1" if host == "h2" else "h2")
        self.steps(2)
