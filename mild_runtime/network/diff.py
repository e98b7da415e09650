"""The safe order of changes from observed rules to desired ones.

One diff serves apply, undo, restart and reconnect. Flows are added from the destination outwards
and deleted from the source inwards, so that after any prefix a packet only meets finished paths.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from mild_runtime.network.rules import (
    METER_IDS,
    Change,
    DeleteFlow,
    DeleteMeter,
    Kind,
    SetFlow,
    SetMeter,
    Tables,
)


class _Stage(IntEnum):
    SET_METERS = 0
    SET_FLOWS = 1
    SET_DETOURS = 2
    DELETE_DETOURS = 3
    DELETE_FLOWS = 4
    DELETE_METERS = 5
    """Last, because deleting a meter deletes the flows that use it."""


@dataclass(frozen=True)
class Phase:
    """Changes that may land in any order, confirmed by barriers before the next phase."""

    changes: dict[int, list[Change]]
    drain: bool
    """Packets in flight may still need the flows that this phase deletes, so wait before it."""


def diff(desired: Mapping[int, Tables], observed: Mapping[int, Tables]) -> list[Phase]:
    """Covers the observed switches. Flows and meters that are not ours are left alone."""
    staged: dict[tuple[_Stage, int], dict[int, list[Change]]] = defaultdict(lambda: defaultdict(list))
    for dpid, have in observed.items():
        want = desired.get(dpid, Tables())
        if want == have:
            continue
        for number, rate in want.meters.items():
            if have.meters.get(number) != rate:
                staged[_Stage.SET_METERS, 0][dpid].append(SetMeter(number, rate, number in have.meters))
        for key, flow in want.flows.items():
            present = have.flows.get(key)
            if present != flow and (present is None or present.ours):
                stage = _Stage.SET_DETOURS if flow.kind == Kind.DETOUR else _Stage.SET_FLOWS
                staged[stage, flow.depth][dpid].append(SetFlow(key, flow))
        for key, flow in have.flows.items():
            if flow.ours and key not in want.flows:
                stage = _Stage.DELETE_DETOURS if flow.kind == Kind.DETOUR else _Stage.DELETE_FLOWS
                staged[stage, -flow.depth][dpid].append(DeleteFlow(key))
        for number in have.meters:
            if number in METER_IDS and number not in want.meters:
                staged[_Stage.DELETE_METERS, 0][dpid].append(DeleteMeter(number))
    order = sorted(staged)
    stages_before = [None, *(stage for stage, _ in order)]
    return [
        Phase(dict(staged[key]), drain=before is _Stage.DELETE_DETOURS)
        for key, before in zip(order, stages_before, strict=False)
    ]
