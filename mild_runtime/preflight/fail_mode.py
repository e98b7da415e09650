"""What a bridge does without its controller. OpenFlow does not tell, so the local Open vSwitch is asked."""

import json
import subprocess
from collections.abc import Collection, Iterator

from mild_runtime.preflight.checks import Check, Outcome, some_of

_LIST_BRIDGES = (
    "ovs-vsctl --timeout=3 --format=json --data=bare --columns=name,datapath_id,fail_mode list Bridge"
)


def check_fail_mode(dpids: Collection[int]) -> Iterator[Check]:
    def check(outcome: Outcome, message: str) -> Check:
        return Check(outcome=outcome, subject="fail mode", message=message)

    try:
        said = subprocess.run(_LIST_BRIDGES.split(), capture_output=True, check=True).stdout
        why = "no bridge of this machine's Open vSwitch"
    except (OSError, subprocess.CalledProcessError):
        said, why = b'{"data": []}', "ovs-vsctl is missing or refuses this user"
    bridges = {int(dpid, 16): (name, mode) for name, dpid, mode in json.loads(said)["data"] if dpid}
    local = [bridges[dpid] for dpid in dpids if dpid in bridges]
    if flooding := [name for name, mode in local if mode != "secure"]:
        yield check(
            Outcome.FAILED,
            f"without the controller, {some_of(flooding)} would drop our rules and flood; "
            "run `ovs-vsctl set-fail-mode BRIDGE secure`",
        )
    elif local:
        yield check(Outcome.OK, f"secure on {len(local)} of {len(dpids)} switches")
    if others := [str(dpid) for dpid in dpids if dpid not in bridges]:
        yield check(Outcome.UNCHECKED, f"could not be checked for dpid {some_of(others)}: {why}")
