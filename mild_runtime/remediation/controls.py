"""The operator's standing instructions: the pause switch and maintenance windows."""

from collections.abc import Callable
from datetime import datetime

from mild_runtime.errors import InputError
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Network
from mild_runtime.records import Record, moment
from mild_runtime.store.database import NotFound, Store

MAX_WINDOWS = 1000


class Window(Record):
    id: int
    target: str
    """A switch, or a link by either end."""
    dpid: str
    port: int | None
    starts_at: datetime
    ends_at: datetime
    comment: str
    created_by: str


class _Stored(Record):
    paused: bool = False
    windows: list[Window] = []
    last_window: int = 0


def locate(target: str, field: str, network: Network) -> int | Endpoint:
    """A switch, or a link by its name or either end."""
    named = {network.link_name(link): link.a for link in network.links}
    try:
        place = named.get(target) or network.description.locate(target)
    except ValueError as error:
        raise InputError(f"{field}: {error}") from None
    if place not in {*network.link_at, *network.declared, *network.switches, *network.names}:
        raise InputError(f"{field}: no switch or link is known at {target!r}")
    return place


class Controls:
    def __init__(self, store: Store, network: Network, now: Callable[[], float]) -> None:
        self._store = store
        self._network = network
        self._now = now
        self._state = _Stored.model_validate_json(store.fact("controls") or "{}")
        self.drain()

    @property
    def paused(self) -> bool:
        return self._state.paused

    @property
    def windows(self) -> list[Window]:
        """Those under way or still to come."""
        return [each for each in self._state.windows if each.ends_at.timestamp() > self._now()]

    def set_paused(self, paused: bool, actor: str) -> None:
        if paused != self.paused:
            self._save(
                self._state.but(paused=paused), actor, "remediation", "paused" if paused else "resumed", None
            )

    def schedule(
        self, target: str, starts_at: datetime | None, ends_at: datetime, comment: str, actor: str
    ) -> Window:
        starts_at = starts_at or moment(self._now())
        if ends_at <= max(starts_at, moment(self._now())):
            raise InputError("ends_at must be in the future, and after starts_at")
        if len(self.windows) >= MAX_WINDOWS:
            raise InputError(f"there are already {MAX_WINDOWS} windows")
        place = locate(target, "target", self._network)
        window = Window(
            id=self._state.last_window + 1,
            target=target,
            dpid=str(place.dpid if isinstance(place, Endpoint) else place),
            port=place.port if isinstance(place, Endpoint) else None,
            starts_at=starts_at,
            ends_at=ends_at,
            comment=comment,
            created_by=actor,
        )
        state = self._state.but(windows=[*self.windows, window], last_window=window.id)
        self._save(
            state, actor, f"maintenance {window.id}", "scheduled", f"{target}, {starts_at} to {ends_at}"
        )
        return window

    def cancel(self, number: int, actor: str) -> None:
        kept = [each for each in self.windows if each.id != number]
        if len(kept) == len(self.windows):
            raise NotFound(f"there is no maintenance window {number}")
        self._save(self._state.but(windows=kept), actor, f"maintenance {number}", "ended", None)

    def drain(self) -> None:
        """Tells the network what is under maintenance now. Paths then use it only as a last resort."""
        active = [each for each in self.windows if each.starts_at.timestamp() <= self._now()]
        self._network.set_drained(
            frozenset(Endpoint(int(each.dpid), each.port) for each in active if each.port is not None),
            frozenset(int(each.dpid) for each in active if each.port is None),
        )

    def _save(self, state: _Stored, actor: str, subject: str, event: str, note: str | None) -> None:
        self._store.note(self._now(), actor, subject, event, note, ("controls", state.model_dump_json()))
        self._state = state
        self.drain()
