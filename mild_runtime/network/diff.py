"""The safe order of changes from observed rules to desired ones.

One diff serves apply, undo, restart and reconnect. Flows are added from the destination outwards
and deleted from the source inwards, so that after any prefix a packet only meets finished paths.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto

from mild_runtime.network.ownership import link_ports
from mild_runtime.network.rules import (
    GROUP_IDS,
    METER_IDS,
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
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
_ORDINARY = (_Stage.SET_FLOWS, _Stage.DELETE_FLOWS)


@dataclass(frozen=True)
class Phase:
    """Changes that may land in any order, confirmed by barriers before the next phase."""

    changes: dict[int, list[Change]]
    drain: bool
    """Packets in flight may still need the flows that this phase deletes or changes, so wait before it."""


def diff(desired: Mapping[int, Tables], observed: Mapping[int, Tables]) -> list[Phase]:
    """Covers the observed switches. Rules that are not ours are left alone."""
    staged: dict[tuple[_Stage, int], dict[int, list[Change]]] = defaultdict(lambda: defaultdict(list))
    for dpid, have in observed.items():
        want = desired.get(dpid, Tables())
        if want == have:
            continue
        for number, rate in want.meters.items():
            if have.meters.get(number) != rate:
                staged[_Stage.SET_METERS, 0][dpid].append(SetMeter(number, rate, number in have.meters))
        for number, group in want.groups.items():
            if have.groups.get(number) != group:
                staged[_Stage.SET_GROUPS, 0][dpid].append(SetGroup(number, group, number in have.groups))
        for key, flow in want.flows.items():
            present = have.flows.get(key)
            if present != flow and (present is None or present.ours):
                stage, _ = _STAGES_OF_KIND.get(flow.kind, _ORDINARY)
                staged[stage, flow.depth][dpid].append(SetFlow(key, flow))
        for key, flow in have.flows.items():
            if flow.ours and key not in want.flows:
                _, stage = _STAGES_OF_KIND.get(flow.kind, _ORDINARY)
                staged[stage, -flow.depth][dpid].append(DeleteFlow(key))
        for number in have.groups:
            if number in GROUP_IDS and number not in want.groups:
                staged[_Stage.DELETE_GROUPS, 0][dpid].append(DeleteGroup(number))
        for number in have.meters:
            if number in METER_IDS and number not in want.meters:
                staged[_Stage.DELETE_METERS, 0][dpid].append(DeleteMeter(number))
    order = sorted(staged)
    turning = _turning_back(desired, observed, staged)
    stages_before = [None, *(stage for stage, _ in order)]
    return [
        Phase(dict(staged[key]), drain=key in turning or _needs_drain(before, key[0]))
        for key, before in zip(order, stages_before, strict=False)
    ]


def _needs_drain(before: _Stage | None, stage: _Stage) -> bool:
    """Whether the phase before may have just taken packets off a path whose rules go now."""
    replaced = before is _Stage.SET_DETOURS and stage is _Stage.DELETE_DETOURS
    return replaced or before is _Stage.DELETE_DETOURS or stage is _Stage.DELETE_BACKUPS


def _turning_back(
    desired: Mapping[int, Tables],
    observed: Mapping[int, Tables],
    staged: Mapping[tuple[_Stage, int], Mapping[int, list[Change]]],
) -> set[tuple[_Stage, int]]:
    """Phases that may point a switch at a neighbour that was sending to it until the phase before.

    Packets still on that link would be dropped. If the switch's old link is dead they are lost anyway.
    """
    turning: set[tuple[_Stage, int]] = set()
    redirected: set[FlowKey] = set()
    for phase in sorted(staged):
        earlier = redirected.copy()
        for dpid, changes in staged[phase].items():
            for change in changes:
                if isinstance(change, SetFlow) and change.flow.kind == Kind.DESTINATION:
                    old = observed[dpid].flows.get(change.key)
                    if old and old.output != change.flow.output:
                        redirected.add(change.key)
                        if (
                            phase not in turning
                            and change.key in earlier
                            and old.output in link_ports(desired[dpid])
                        ):
                            turning.add(phase)
    return turning
