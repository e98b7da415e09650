"""The app behind `mild cleanup`. It listens in the controller's place, and deletes our rules."""

import os
import sys
import time
from typing import Any, ClassVar

from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import MAIN_DISPATCHER, set_ev_cls
from ryu.lib import hub
from ryu.ofproto import ofproto_v1_3 as ofp

from mild_runtime.errors import InputError
from mild_runtime.network.rules import Change, DeleteGroup, DeleteMeter, Tables
from mild_runtime.store.database import Store
from mild_runtime.store.folder import StateFolder
from ryu_apps import listeners, messages
from ryu_apps.channels import Channels
from ryu_apps.connection import guard_connections
from ryu_apps.decoding import decode_used_by_others


class _NotCleaned(Exception):
    pass


class _Sweeper(Channels):
    def sweep(self, dpid: int, dry_run: bool) -> str:
        """Says what was done."""
        ours = self._ours(dpid)
        used_meters, used_groups = self._used_by_others(dpid)
        meters, groups = ours.meters.keys() - used_meters, ours.groups.keys() - used_groups
        kept = len(ours.meters) + len(ours.groups) - len(meters) - len(groups)
        counts = f"{len(ours.flows)} flows, {len(meters)} meters and {len(groups)} groups"
        counts += f"; {kept} in our ID ranges stay, as others' flows would go with them" if kept else ""
        if dry_run:
            return f"would remove {counts}"
        rest: list[Change] = [*map(DeleteGroup, groups), *map(DeleteMeter, meters)]
        if fault := (self.confirm({dpid: [messages.delete_our_flows()]}) or self.change({dpid: rest})).get(
            dpid
        ):
            raise _NotCleaned(fault)
        left = self._ours(dpid)
        if left.flows or meters & left.meters.keys() or groups & left.groups.keys():
            raise _NotCleaned("it holds rules of ours again; is another controller running?")
        return f"removed {counts}"

    def _ours(self, dpid: int) -> Tables:
        if not (tables := self.read_tables([dpid]).get(dpid)):
            raise _NotCleaned("its rules could not be read")
        return tables.ours()

    def _used_by_others(self, dpid: int) -> tuple[set[int], set[int]]:
        """Meters and groups. Deleting one deletes every flow that uses it."""
        if not (used := self._read([dpid], messages.flows_request(), decode_used_by_others).get(dpid)):
            raise _NotCleaned("its rules could not be read")
        return used


class Cleanup(app_manager.RyuApp):
    OFP_VERSIONS: ClassVar = [ofp.OFP_VERSION]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sweeper = _Sweeper(time.time)
        self._dry_run = bool(os.environ.get("MILD_CLEANUP_DRY_RUN"))
        self._wait_s = float(os.environ.get("MILD_CLEANUP_WAIT_S", 15))
        self._cleaned: dict[int, bool] = {}
        self._sweeping: set[int] = set()
        listeners.set_openflow_defaults()
        guard_connections(others_want_packets=lambda: False)
        try:
            # Holding the folder keeps the controller from starting meanwhile.
            self._folder = StateFolder(os.environ.get("MILD_STATE_DIR"))
            network = Store(os.environ.get("MILD_DATABASE_URL") or self._folder.database_url).network()
            address = listeners.claim_openflow_address()
        except InputError as error:
            print(f"cannot take the controller's place: {error}", file=sys.stderr)
            sys.exit(2)
        self._known = set(network.switches if network else ())
        print(f"Waiting up to {self._wait_s:g}s for the switches to call {address}.", flush=True)

    def start(self) -> None:
        super().start()
        hub.spawn(self._finish)

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def _arrived(self, event: Any) -> None:
        if (dpid := event.datapath.id) not in self._sweeping and not self._cleaned.get(dpid):
            self._sweeping.add(dpid)
            self._sweeper.open(event.datapath, packet_in=lambda *_: True)
            hub.spawn(self._sweep, dpid)

    def _sweep(self, dpid: int) -> None:
        self._cleaned[dpid] = False
        try:
            print(f"switch {dpid}: {self._sweeper.sweep(dpid, self._dry_run)}", flush=True)
            self._cleaned[dpid] = True
        except _NotCleaned as why:
            print(f"switch {dpid} is not clean: {why}", file=sys.stderr)
        finally:
            self._sweeping.remove(dpid)

    def _finish(self) -> None:
        deadline = time.monotonic() + self._wait_s
        while self._sweeping or not (
            time.monotonic() > deadline or (self._known and self._known <= self._cleaned.keys())
        ):
            hub.sleep(0.05)
        if absent := sorted(self._known - self._cleaned.keys()):
            print(f"These switches did not call: {', '.join(map(str, absent))}", file=sys.stderr)
        elif not self._cleaned:
            print("No switch called. Give the flags that the controller runs with.", file=sys.stderr)
        # Ryu has no way for an app to end the manager with a status.
        os._exit(0 if self._cleaned and all(self._cleaned.values()) and not absent else 1)
