"""Plays events on real Open vSwitch and a real controller, one at a time, each under a stream of packets."""

import re
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from mild_lab.chaos.bad_prometheus import WRONG
from mild_lab.chaos.events import (
    BAD_CONFIGURATIONS,
    CLOCK_JUMPS_S,
    Breach,
    Broken,
    Event,
    Outcome,
    corrupted,
    draw,
    holding,
)
from mild_lab.chaos.ledger import Ledger
from mild_lab.chaos.square import Controller, connect, introduce_hosts, rules, square
from mild_lab.errors import LabError
from mild_lab.speed.stream import stream
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for
from mild_runtime.remediation.remediation import Stage
from mild_runtime.shipped import locate

PACKETS_A_SECOND = 200
_CONFIG = """
step: 1s
model: model
network: {file: topology.yaml, forwarding: managed}
prometheus: http://127.0.0.1:9090
kpis:
  api_latency: {promql: api_latency}
  cpu_pct: &idle {promql: vector(20)}
  ram_pct: *idle
  storage_pct: *idle
  sri: *idle
  analytics_tput: *idle
  telemetry_queue: *idle
intents:
  web: {objective: path_loss < 50, traffic: {from: 10.0.0.1, to: 10.0.0.2}}
  api: {objective: api_latency < 300}
  analytics: {objective: analytics_tput > 15}
  telemetry: {objective: telemetry_queue < 100}
"""
_THEIR_FLOW = "cookie=0x1234,table=4,priority=500,dl_dst=0a:00:00:00:00:01,actions=drop"
_LONGEST_S = 5
_RECOVERY_S = 120
_MOMENTS = 7
"""Of a reroute here, where the trap counts whole switches."""


def play_round(seed: int, number: int, count: int) -> Outcome:
    """The logs of a round that breaks a promise are kept."""
    outcome, folder = Outcome(), Path(mkdtemp(prefix="mild-chaos-"))
    shutil.copytree(locate("edge_cloud", "models"), folder / "model")
    with square(folder, _CONFIG) as bed, closing(RealRound(bed, outcome.seen)) as game:
        for event in draw(seed, number, count):
            outcome.count(event)
            try:
                game.play(event)
            except (Broken, LabError) as broken:
                what = f"{broken}; the logs are in {folder}"
                outcome.breaches.append(Breach(number, event.number, event.kind, what))
                return outcome
    shutil.rmtree(folder)
    return outcome


class RealRound:
    def __init__(self, bed: Testbed, seen: Counter[str]) -> None:
        self._bed, self._seen = bed, seen
        self._mood, self._disk = bed.folder / "mood", bed.folder / "disk"
        self._mood.write_text("sound")
        bed.spawn(
            [sys.executable, "-m", "mild_lab.chaos.bad_prometheus", 9090, self._mood], name="prometheus"
        )
        self._disk.mkdir()
        bed.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", self._disk])
        self._controller = Controller(bed, 0, {"MILD_DATABASE_URL": f"sqlite:///{self._disk}/state.db"})
        self._controller.start()
        connect(bed, self._controller)
        for name, switch in bed.description.switches.items():
            # The mark lets one switch's control channel be cut.
            bed.vsctl("set", "controller", name, f"other_config:dscp={switch.dpid}")
        self._add_their_flows()
        self._controller.wait_until_ready()
        introduce_hosts(bed)
        self._ledger = Ledger(bed.folder / "copy.db", standing_rules=False)
        self._act(*self._next_step(patient=True))
        self._rerouted = rules(bed)
        self._operate()
        self._plain = rules(bed)

    def close(self) -> None:
        self._ledger.connection.close()

    def play(self, event: Event) -> None:
        """Each kind of fault is a method, which returns True if the fault itself stops packets."""
        with stream(self._bed, "h1", "h2", PACKETS_A_SECOND) as traffic:
            damaging = getattr(self, f"_{event.kind}")(event)
            self._recover()
        if not damaging:
            self._seen["packets that had to arrive"] += traffic.sent
            if traffic.lost:
                raise Broken("promise 4", f"{traffic.lost} of {traffic.sent} packets were lost")
        self._bed.run(self._sql(f"db.backup(sqlite3.connect({str(self._bed.folder / 'copy.db')!r}))"))
        self._ledger.check()
        for each in self._ledger.remediations(Stage.APPLIED):
            self._ledger.check_consent(each)
        hosts = {line.split()[3].rpartition(":")[0] for line in self._bed.run(["ss", "-Hltn"]).splitlines()}
        if hosts != {"127.0.0.1"}:
            raise Broken("promise 10", f"something listens on {hosts}")

    def _recover(self) -> None:
        """The rules, another app's among them, are then as at first, with or without the plan."""

        def settled() -> bool:
            introduce_hosts(self._bed)
            states = {each["state"] for each in self._controller.get("remediations?limit=20")["items"]}
            links = [each["state"] for each in self._controller.get("topology")["links"]]
            if links != ["up"] * 4 or states & {"applying", "rolling_back"}:
                return False
            return rules(self._bed) == (self._rerouted if "applied" in states else self._plain)

        self._controller.wait_until_ready()
        wait_for(settled, "the rules to be the old ones or the new (promises 3, 5 and 6)", _RECOVERY_S, 0.5)

    def _next_step(self, patient: bool = False) -> tuple[int | None, str]:
        for each in self._controller.get("remediations?state=applied").get("items", ()):
            return each["id"], "rollback"
        number = self._controller.plan_reroute() if patient else self._controller.try_to_plan()
        self._ledger.asked.add(number or 0)
        return number, "approve"

    def _act(self, number: int | None, verb: str) -> None:
        if number and self._controller.act(number, verb) == 200:
            self._seen["approvals"] += verb == "approve"
            self._ledger.acknowledge(number, Stage.APPLYING if verb == "approve" else Stage.ROLLING_BACK)

    def _operate(self) -> None:
        self._act(*self._next_step())

    def _kill(self, event: Event) -> None:
        number, verb = self._next_step(patient=True)
        assert number
        moment = 1 + event.variant % _MOMENTS
        self._controller.act_into_trap(number, verb, signal.SIGKILL, moment).wait()
        if self._controller.was_trapped():
            self._seen[f"kills during {verb}"] += 1
        self._start_again()

    def _restart(self, event: Event) -> None:
        since = time.monotonic()
        self._start_again()
        self._recover()
        elapsed = time.monotonic() - since
        dumps = "".join(self._bed.ofctl("dump-flows", name) for name in self._bed.description.switches)
        if min(map(float, re.findall(r"duration=([\d.]+)", dumps))) < elapsed:
            raise Broken("promise 5", "a restart with no change under way wrote a flow")
        self._seen["idle restarts"] += 1

    def _start_again(self) -> None:
        self._controller.process.kill()
        self._controller.process.wait()
        self._controller.start()

    def _clock_jump(self, event: Event) -> None:
        self._controller.set_clock_ahead(CLOCK_JUMPS_S[event.variant % len(CLOCK_JUMPS_S)])
        self._operate()
        if event.variant % 2:
            self._start_again()

    def _switch_restart(self, event: Event) -> bool:
        self._bed.vswitchd.kill()
        self._bed.vswitchd.wait()
        self._operate()
        self._bed.vswitchd = self._bed.spawn(["ovs-vswitchd", "--disable-system", "--pidfile"])
        wait_for(lambda: self._bed.succeeds(["ovs-ofctl", "-OOpenFlow13", "show", "s4"]), "the switches")
        self._add_their_flows()
        return True

    def _switch_freeze(self, event: Event) -> bool:
        """All of Open vSwitch, or only what one switch says to the controller."""
        step = self._next_step(patient=True)
        if whole := event.variant % 2 == 1:
            self._bed.vswitchd.send_signal(signal.SIGSTOP)
        else:
            chain = f"type filter hook input priority 0; tcp dport 6653 ip dscp {event.switch} drop;"
            self._bed.run(["nft", "-f", "-"], stdin=f"table ip frozen {{ chain c {{ {chain} }}; }}\n")
        self._act(*step)
        time.sleep(event.seconds)
        self._bed.vswitchd.send_signal(signal.SIGCONT)
        self._bed.run(["nft", "-f", "-"], stdin="add table ip frozen\ndelete table ip frozen\n")
        return whole

    def _link_flap(self, event: Event) -> bool:
        for up in (False, True) * (1 + event.variant % 5):
            self._bed.wire(event.link).set_up(up)
            self._operate()
        return True

    def _refused_rules(self, event: Event) -> None:
        limit = ["--id=@table", "create", "flow_table", "flow_limit=1", "overflow_policy=refuse"]
        self._bed.vsctl("--", *limit, "--", "set", "bridge", f"s{event.switch}", "flow_tables:4=@table")
        self._work(event)
        self._bed.vsctl("clear", "bridge", f"s{event.switch}", "flow_tables")

    def _deleted_rule(self, event: Event) -> bool:
        self._bed.ofctl("del-flows", f"s{event.switch}", f"table=4,dl_dst={self._bed.mac('h2')}")
        return True

    def _degradation(self, event: Event) -> bool:
        self._bed.wire("s1:1").set_loss(60)
        time.sleep(event.seconds)
        self._bed.wire("s1:1").set_loss(0)
        return True

    def _prometheus_wrong(self, event: Event, mood: str | None = None) -> None:
        for now, state in ((mood or WRONG[event.variant % len(WRONG)], "unknown"), ("sound", "compliant")):
            self._mood.write_text(now)
            self._wait_until_api_is(state)
            self._operate()

    def _wait_until_api_is(self, state: str) -> None:
        wait_for(
            lambda: self._controller.get("intents/api")["state"] == state, f"{state} (promise 7)", 30, 0.3
        )

    def _prometheus_slow(self, event: Event) -> None:
        self._prometheus_wrong(event, "slow")

    def _prometheus_down(self, event: Event) -> None:
        self._prometheus_wrong(event, "down")

    def _full_disk(self, event: Event) -> None:
        step = self._next_step(patient=True)
        # Or the log would be written over its own old pages.
        self._bed.run(self._sql("db.execute('PRAGMA wal_checkpoint(TRUNCATE)')"))
        self._bed.succeeds(["dd", "if=/dev/zero", f"of={self._disk}/filler", "bs=1M", "count=65"])
        self._act(*step)
        self._work(event)
        self._bed.run(["rm", self._disk / "filler"])

    def _locked_database(self, event: Event) -> None:
        step = self._next_step(patient=True)
        holder = self._bed.spawn(self._sql("db.execute('BEGIN IMMEDIATE'); print(1); time.sleep(99)"))
        wait_for(holder.output, "the lock")
        self._act(*step)
        self._work(event)
        holder.kill()

    def _corrupt_model(self, event: Event) -> None:
        file = self._bed.folder / "model" / ("model.onnx", "manifest.json")[event.variant % 2]
        self._reload_spoilt(file, corrupted(file.read_bytes(), event.variant))

    def _bad_configuration(self, event: Event) -> None:
        bad = BAD_CONFIGURATIONS[event.variant % len(BAD_CONFIGURATIONS)]
        self._reload_spoilt(self._bed.folder / "mild.yaml", bad)

    def _reload_spoilt(self, file: Path, content: bytes) -> None:
        with holding(file, content):
            if (status := self._controller.ask("POST", "/api/v1/config/reload")[0]) != 422:
                raise Broken("bad files change nothing", f"a spoilt {file.name} was answered with {status}")
            self._operate()
        self._controller.ask("POST", "/api/v1/config/reload")

    def _work(self, event: Event) -> None:
        self._operate()
        time.sleep(min(event.seconds, _LONGEST_S))

    def _add_their_flows(self) -> None:
        for name in self._bed.description.switches:
            self._bed.ofctl("add-flow", name, _THEIR_FLOW)

    def _sql(self, statement: str) -> list[object]:
        """A command, since the small disk is mounted inside the lab only."""
        opening = f"import sqlite3, time; db = sqlite3.connect({str(self._disk / 'state.db')!r}, timeout=30)"
        return [sys.executable, "-Suc", f"{opening}; {statement}"]
