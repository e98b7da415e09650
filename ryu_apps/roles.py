"""Active and standby: holding the lease, and making switches obey only its holder."""

import logging
import os
import socket
import struct
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from ryu.ofproto import ofproto_v1_3 as ofp
from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.errors import InputError
from mild_runtime.network.fabric import Fabric
from mild_runtime.network.rules import Change, Kind, Tables
from mild_runtime.scheduler import Scheduler
from mild_runtime.standby.answers import create_standby_api
from mild_runtime.standby.election import Election
from mild_runtime.store.lease import Lease
from mild_runtime.units import parse_duration
from ryu_apps.channels import Channels

LOG = logging.getLogger(__name__)

_WATCH_S, _RENEW_S = 0.05, 0.25


class Office:
    """Serves HTTP as a standby until `api` is replaced. On SQLite the lease is taken at once."""

    def __init__(self, lease: Lease, scheduler: Scheduler) -> None:
        if length := os.environ.get("MILD_LEASE"):
            lease.seconds = _lease_seconds(length)
        self.arrivals: dict[Any, Any] | None = {}
        """The event with which each connected switch came, for as long as we stand by."""
        self.api: Any = create_standby_api(lambda: len(self.arrivals or ()))
        self._lease = lease
        self._scheduler = scheduler
        self._election = Election(lease, f"process {os.getpid()} on {socket.gethostname()}")
        self.won = self._election.win(scheduler.now())

    def __call__(self, environ: Any, start_response: Any) -> Any:
        return self.api(environ, start_response)

    def hold(self, take_over: Callable[[], None]) -> None:
        """Calls `take_over` on winning, unless it had won from the start."""
        try:
            while not self.won:
                self._scheduler.sleep(_WATCH_S)
                if self._election.win(self._scheduler.now(), len(self.arrivals or ())):
                    LOG.warning("taking over, as generation %s", self._lease.generation)
                    self.won = True
                    take_over()
            while self._election.keep():
                self._scheduler.sleep(_RENEW_S)
            LOG.error("another controller has taken over, or a backup was restored; starting again")
        except Exception:
            LOG.exception("could not lead; starting again")
        # Nothing in memory can be trusted now, and a new process is the one sure way to forget it all.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

    def resign(self) -> None:
        """So that the standby need not wait for the lease to lapse."""
        if self.won:
            with suppress(SQLAlchemyError):
                self._lease.release()


class FencedChannels(Channels):
    """Becomes a switch's master before changing it. The switch then refuses every earlier generation."""

    def __init__(self, now: Callable[[], float], lease: Lease) -> None:
        super().__init__(now)
        self.fabric: Fabric | None = None
        self._lease = lease
        self._mastered: WeakSet[Any] = WeakSet()

    def change(self, changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
        faults = self._claim(changes)
        return faults | super().change({dpid: own for dpid, own in changes.items() if dpid not in faults})

    def read_tables(self, dpids: Collection[int], kind: Kind | None = None) -> dict[int, Tables]:
        # A predecessor could change a switch after we read it. One that we never wrote to keeps its master.
        if self.fabric and not self.fabric.hands_off:
            self._claim([dpid for dpid in dpids if self.fabric.network.switches[dpid].transit])
        return super().read_tables(dpids, kind)

    def _claim(self, dpids: Collection[int]) -> dict[int, str]:
        if not self._lease.shared:
            return {}
        due = {dpid: each for dpid in dpids if (each := self.datapath(dpid)) and each not in self._mastered}
        body = struct.pack(ofp.OFP_ROLE_REQUEST_PACK_STR, ofp.OFPCR_ROLE_MASTER, self._lease.generation)
        faults = self.confirm({dpid: [(ofp.OFPT_ROLE_REQUEST, body)] for dpid in due})
        faults |= {dpid: "it reconnected" for dpid, each in due.items() if self.datapath(dpid) is not each}
        self._mastered.update(each for dpid, each in due.items() if dpid not in faults)
        return {dpid: f"it did not take us for its master: {fault}" for dpid, fault in faults.items()}


def _lease_seconds(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise InputError(f"MILD_LEASE: {error}") from None
    if not 1 <= seconds <= 600:
        raise InputError(f"MILD_LEASE: {text!r} is not between 1s and 600s")
    return seconds
