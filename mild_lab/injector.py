"""Turns faults into settings of wires and hosts, twice a second."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from mild_lab.faults import KINDS, Fault, possible_kinds
from mild_lab.layout import FaultLink, Layout
from mild_lab.testbed import Testbed
from mild_lab.workload.knobs import Knobs
from mild_runtime.errors import InputError

_TICK = 0.5


@dataclass
class _Running:
    fault: Fault
    apply: Callable[[float], None]
    started: float
    fading: tuple[float, float] | None = None
    """From when, and for how long."""
    applied: float = 0

    def level(self, now: float) -> float:
        if not self.fading:
            return self.fault.level(now - self.started)
        since, seconds = self.fading
        left = max(0, 1 - (now - since) / seconds) if seconds else 0
        return self.fault.level(since - self.started) * left


class Injector:
    """Faults of different kinds, or on different links, run side by side."""

    def __init__(self, bed: Testbed, layout: Layout, knobs: Mapping[str, Knobs]) -> None:
        self._bed = bed
        self._layout = layout
        self._knobs = knobs
        self._running: dict[tuple[str, FaultLink | None], _Running] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._ticker = threading.Thread(target=self._keep_applying, daemon=True)
        self._ticker.start()

    def inject(self, fault: Fault) -> None:
        possible = possible_kinds(self._layout)
        if fault.kind not in possible:
            raise InputError(
                f"this topology has no place for {fault.kind}; it takes: {', '.join(possible) or 'none'}"
            )
        link = self._fault_link(fault.link) if KINDS[fault.kind].target == "link" else None
        with self._lock:
            # A fault that this one replaces may have left its setting high.
            running = _Running(fault, self._setter(fault, link), time.monotonic(), applied=-1)
            self._running[fault.kind, link] = running
        self._apply()

    def heal(self, fade: float = 0) -> None:
        """Lifts every fault, at once or over `fade` seconds."""
        with self._lock:
            for running in self._running.values():
                running.fading = (time.monotonic(), fade)
        self._apply()

    def set_background(self, load: float, cache_megabytes: float) -> None:
        """`load` is the share by which users are busier than usual."""
        with self._lock:
            self._knobs[self._layout.roles["client"]].turn("load", load)
            self._knobs[self._layout.roles["api"]].turn("cache", cache_megabytes)

    def close(self) -> None:
        self._closed.set()
        self._ticker.join()

    def _fault_link(self, end: str | None) -> FaultLink:
        links = self._layout.lab.fault_links
        for link in links:
            if end in (None, link.end):
                return link
        raise InputError(f"{end!r} is not one of the fault links: {', '.join(link.end for link in links)}")

    def _setter(self, fault: Fault, link: FaultLink | None) -> Callable[[float], None]:
        kind = KINDS[fault.kind]
        if link is None:
            return partial(self._knobs[self._layout.roles[kind.target]].turn, kind.setting)
        wire, capacity = self._bed.wire(link.end), self._layout.capacity(link.end) or 0
        send = partial(self._knobs[link.bulk_from].turn, self._bed.address(link.bulk_to))
        setters: dict[str, Callable[[float], None]] = {
            "loss": wire.set_loss,
            "delay": wire.set_delay,
            "bulk": lambda share: send(share * capacity),
        }
        return setters[kind.setting]

    def _keep_applying(self) -> None:
        while not self._closed.wait(_TICK):
            self._apply()

    def _apply(self) -> None:
        with self._lock:
            for key, running in list(self._running.items()):
                level = running.level(time.monotonic())
                if level != running.applied:
                    running.apply(level)
                    running.applied = level
                if running.fading and not level:
                    del self._running[key]
