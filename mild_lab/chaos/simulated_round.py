"""A round in the simulator: faults overlap, an operator works through them, and then all must come right."""

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import yaml
from sqlalchemy.exc import OperationalError

from mild_lab.chaos.bad_prometheus import bad_prometheus
from mild_lab.chaos.events import (
    Broken,
    Event,
    Outcome,
)
from mild_lab.chaos.fragile import Fragile
from mild_lab.chaos.witness import THEIR_COOKIE
from mild_lab.layout import load_layout
from mild_lab.sim.world import World
from mild_runtime.errors import InputError
from mild_runtime.network.graph import LinkState
from mild_runtime.network.pipeline import PROBE_KEY
from mild_runtime.network.rules import (
    Bucket,
    DeleteGroup,
    Flow,
    FlowKey,
    SetFlow,
    SetGroup,
    SetMeter,
    Table,
    match,
)
from mild_runtime.remediation.desk import Refused
from mild_runtime.remediation.remediation import Stage
from mild_runtime.shipped import locate

OPERATOR = "operator"
_RECOVERY_S = 90
_THEIR_ID = 7
_MOST_IN_FORCE = 3
_PARTS = {
    "prometheus_slow": "prometheus",
    "prometheus_down": "prometheus",
    "prometheus_wrong": "prometheus",
    "full_disk": "disk",
    "locked_database": "disk",
    "switch_restart": "switch {}",
    "switch_freeze": "switch {}",
}
"""Faults of one part take turns."""


class Round:
    def __init__(self, folder: Path, seed: str, mode: str, outcome: Outcome, stack: ExitStack) -> None:
        self.seen = outcome.seen
        self.mood = "sound"
        server = stack.enter_context(bad_prometheus(0, lambda: self.mood))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        self.prometheus = f"http://127.0.0.1:{server.server_port}"
        self.config_file = folder / "mild.yaml"
        self.model = shutil.copytree(locate("edge_cloud", "models"), folder / "model")
        self._write_config("propose" if mode == "observe" else mode)
        world = World(load_layout(locate("edge_cloud", "topology")), seed)
        self.network = world.network
        self._add_their_rules()
        self.site = stack.enter_context(closing(Fragile(world, self.config_file, self.seen)))
        self.witness, self.switches = self.site.witness, self.site.faults
        self._faults: dict[str, tuple[int, Iterator[None]]] = {}
        """By what each one holds: the event after which it ends, and the rest of its story."""
        if mode == "observe":
            self._hand_over_to_another_app()
        self.site.run(5)
        self.witness.pristine = {dpid: each.ours() for dpid, each in self.network.tables.items()}
        self.witness.intact = True

    @property
    def single_fault(self) -> bool:
        return len(self._faults) == 1

    def play(self, event: Event, story: Iterator[None], last: bool) -> None:
        part = _PARTS.get(event.kind, event.kind).format(event.switch)
        self._end(part)
        self._faults[part] = (event.number + event.outlasts, story)
        next(story, None)
        for part, (until, _) in list(self._faults.items()):
            if until <= event.number or last:
                self._end(part)
        self.site.ledger.check()
        self.witness.check_theirs()
        if not self._faults:
            self._recover()

    def _end(self, part: str) -> None:
        if part in self._faults:
            next(self._faults.pop(part)[1], None)

    def _recover(self) -> None:
        """With every fault gone, all must come right, and then stay still."""
        site = self.site
        deadline = site.world.seconds + _RECOVERY_S
        while why := self.why_not_recovered():
            if site.world.seconds >= deadline:
                raise Broken(why[0], f"{why[1]}, {_RECOVERY_S} s after the last fault")
            site.step()
        site.assurance.maintain()
        self.witness.intact, changes = True, self.witness.changes
        site.assurance.fabric.reconcile()
        if self.witness.changes != changes:
            raise Broken("promise 6", "a second reconcile sent changes")
        self.seen["recoveries"] += 1

    def why_not_recovered(self) -> tuple[str, str] | None:
        assurance = self.site.assurance
        if not all(map(assurance.fabric.in_sync, self.network.tables)):
            return "recovery", "a switch is not in sync"
        if self.witness.hands_off:
            return None
        if 2 * sum(link.state is LinkState.UP for link in assurance.network.links) != len(self.network.lanes):
            return "recovery", "a link is not up"
        if len(list(assurance.network.hosts)) != len(self.network.places):
            return "recovery", "a host is not known"
        for dpid, wanted in assurance.fabric.blueprint.rules().items():
            if wanted.flows.keys() - self.network.tables[dpid].flows.keys():
                return "recovery", f"switch {dpid} lacks a rule that the controller wants"
        return self.witness.why_unsettled()

    def work(self, event: Event) -> None:
        self.operate(event)
        self.site.run(event.seconds)

    def operate(self, event: Event, before_acting: Callable[[], None] = lambda: None) -> None:
        desk, ledger = self.site.assurance.desk, self.site.ledger
        waiting = [each.id for each in desk.live.values() if each.state is Stage.SUGGESTED]
        applied = [each.id for each in desk.live.values() if each.state is Stage.APPLIED]
        with suppress(Refused, InputError, OperationalError):
            if applied and (event.action == "rollback" or len(applied) >= _MOST_IN_FORCE):
                number = applied[event.variant % len(applied)]
                before_acting()
                desk.roll_back(number, OPERATOR)
                ledger.acknowledge(number, Stage.ROLLING_BACK)
                return
            traffic, rate = ("backup", 4e5) if event.action == "limit" else (self.intent(event), None)
            number = waiting[0] if waiting else desk.request(traffic, "s1:1", rate, OPERATOR, False).id
            ledger.asked.add(number)
            before_acting()
            desk.approve(number, OPERATOR)
            ledger.acknowledge(number, Stage.APPLYING)
            self.seen["approvals"] += 1

    def strike(self, event: Event, blow: Callable[[], None]) -> None:
        """At the event's moment in the operator's change, or in the controller's own, or else after them."""
        site = self.site
        site.on_trip = blow
        self.operate(event, lambda: site.tripwire.arm(event.moment))
        if not site.tripwire.armed:
            site.tripwire.arm(event.moment)
        site.step()
        struck = site.tripwire.moments >= event.moment
        site.tripwire.arm(None)
        if not struck:
            blow()

    def intent(self, event: Event) -> str:
        names = list(self.site.assurance.config.intents)
        return names[event.variant % len(names)]

    def _write_config(self, mode: str) -> None:
        config = yaml.safe_load(locate("lab/mild.yaml", "topology").read_text())
        config["kpis"] = {name: {"promql": name} for name in config["kpis"]}
        forwarding = "external" if mode == "observe" else "managed"
        config["network"] = {"forwarding": forwarding, "file": str(locate("edge_cloud", "topology"))}
        config |= {"mode": mode, "model": str(self.model), "prometheus": self.prometheus}
        config["learning"] = {"backfill": "0s", "retention": "10min"}
        self.config_file.write_text(yaml.safe_dump(config, sort_keys=False))

    def _add_their_rules(self) -> None:
        for dpid in self.network.tables:
            self.network.apply(dpid, SetMeter(_THEIR_ID, 1000, exists=False), 0)
            self.network.apply(dpid, SetGroup(_THEIR_ID, (Bucket(1, 1),), exists=False), 0)
            key = FlowKey(Table.FORWARD, 500, match(eth_dst="0a:00:00:00:00:01"))
            self.network.apply(dpid, SetFlow(key, Flow(THEIR_COOKIE, _THEIR_ID, group=_THEIR_ID)), 0)

    def _hand_over_to_another_app(self) -> None:
        for dpid, tables in self.network.tables.items():
            for number in tables.ours().groups:
                self.network.apply(dpid, DeleteGroup(number), 0)
            del tables.flows[PROBE_KEY]
            tables.flows = {key: flow._replace(cookie=THEIR_COOKIE) for key, flow in tables.flows.items()}
        self._write_config("observe")
        self.witness.hands_off = True
        self.witness.remember_theirs()
        self.site.restart(1)
