"""The safe order of changes from observed rules to desired ones.

One diff serves apply, undo, restart and reconnect. Flows are added from the destination outwards
and deleted from the source inwards, so that after any prefix a packet only meets finished paths.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache

from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import (
    GROUP_IDS,
    METER_IDS,
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
    Flow,
    FlowKey,
    Kind,
    SetFlow,
    SetGroup,
    SetMeter,
    Tables,
)


class _Stage(IntEnum):
    SET_METERS = auto()
    SET_BACKUPS = auto()
    SET_GROUPS = auto()
    SET_FLOWS = auto()
    SET_DETOURS = auto()
    DELETE_DETOURS = auto()
    DELETE_FLOWS = auto()
    DELETE_GROUPS = auto()
    DELETE_BACKUPS = auto()
    DELETE_METERS = auto()
    """Deleting a meter or a group deletes the flows that use it, so those go first."""


_STAGES_OF_KIND: dict[int, tuple[_Stage, _Stage]] = {
    Kind.DETOUR: (_Stage.SET_DETOURS, _Stage.DELETE_DETOURS),
    Kind.BACKUP: (_Stage.SET_BACKUPS, _Stage.DELETE_BACKUPS),
}
_FLOWS_BETWEEN_PAUSES = 200_000
_ORDINARY = (_Stage.SET_FLOWS, _Stage.DELETE_FLOWS)


@dataclass(frozen=True)
class Phase:
    """Changes that may land in any order, confirmed by barriers before the next phase."""

    changes: dict[int, list[Change]]
    drain: bool
    """Packets in flight may still need the flows that this phase deletes or changes, so wait before it."""


def diff(
    desired: Mapping[int, Tables],
    observed: Mapping[int, Tables],
    far_end: Mapping[Endpoint, Endpoint] | None = None,
    pause: Callable[[], None] = lambda: None,
) -> list[Phase]:
    """Covers the observed switches, and leaves alone rules that are not ours.

    `far_end` has the live links. `pause` is called now and then in a very large network.
    """
    compared = 0
    redirected: dict[tuple[Endpoint, FlowKey], Flow] = {}
    staged: dict[tuple[_Stage, int], dict[int, list[Change]]] = defaultdict(lambda: defaultdict(list))
    for dpid, have in observed.items():
        want = desired.get(dpid, Tables())
        if want is have:
            continue
        if (compared := compared + len(want.flows)) > _FLOWS_BETWEEN_PAUSES:
            compared = 0
            pause()
        for number, rate in want.meters.items():
            if have.meters.get(number) != rate:
                staged[_Stage.SET_METERS, 0][dpid].append(SetMeter(number, rate, number in have.meters))
        for number, group in want.groups.items():
            if have.groups.get(number) != group:
                staged[_Stage.SET_GROUPS, 0][dpid].append(SetGroup(number, group, number in have.groups))
        for key, present, flow in _differences(have.flows, want.flows):
            if present and not present.ours:
                continue
            if flow:
                staged[_place(flow.cookie, True)][dpid].append(SetFlow(key, flow))
                if present and present.output not in (None, flow.output) and flow.kind == Kind.DESTINATION:
                    redirected[Endpoint(dpid, present.output or 0), key] = flow
            elif present:
                staged[_place(present.cookie, False)][dpid].append(DeleteFlow(key))
        for number in have.groups:
            if number in GROUP_IDS and number not in want.groups:
                staged[_Stage.DELETE_GROUPS, 0][dpid].append(DeleteGroup(number))
        for number in have.meters:
            if number in METER_IDS and number not in want.meters:
                staged[_Stage.DELETE_METERS, 0][dpid].append(DeleteMeter(number))
    order = sorted(staged)
    turning = _turning_back(redirected, far_end or {})
    stages_before = [None, *(stage for stage, _ in order)]
    return [
        Phase(dict(staged[key]), drain=key in turning or _needs_drain(before, key[0]))
        for key, before in zip(order, stages_before, strict=False)
    ]


def _differences(
    have: dict[FlowKey, Flow], want: dict[FlowKey, Flow]
) -> Iterator[tuple[FlowKey, Flow | None, Flow | None]]:
    """Comparing whole dictionaries is much faster than looking up each key, where few of them differ."""
    if len(want) > 2 * len(have):
        keys: Iterable[FlowKey] = want | have
    else:
        keys = {key for key, _ in have.items() ^ want.items()}
    for key in keys:
        if (present := have.get(key)) != (wanted := want.get(key)):
            yield key, present, wanted


@lru_cache(maxsize=4096)
def _place(cookie: int, setting: bool) -> tuple[_Stage, int]:
    flow = Flow(cookie)
    set_in, deleted_in = _STAGES_OF_KIND.get(flow.kind, _ORDINARY)
    return (set_in, flow.depth) if setting else (deleted_in, -flow.depth)


def _needs_drain(before: _Stage | None, stage: _Stage) -> bool:
    """Whether the phase before may have just taken packets off a path whose rules go now."""
    replaced = before is _Stage.SET_DETOURS and stage is _Stage.DELETE_DETOURS
    return replaced or before is _Stage.DELETE_DETOURS or stage is _Stage.DELETE_BACKUPS


def _turning_back(
    redirected: Mapping[tuple[Endpoint, FlowKey], Flow], far_end: Mapping[Endpoint, Endpoint]
) -> set[tuple[_Stage, int]]:
    """Phases that point a switch at a neighbour that was sending to it until an earlier phase.

    Packets still on that link would be dropped. If the switch's old link is dead they are lost anyway.
    """
    return {
        _place(flow.cookie, True)
        for (old, key), flow in redirected.items()
        if old in far_end and (far_end.get(Endpoint(old.dpid, flow.output or 0)), key) in redirected
    }
