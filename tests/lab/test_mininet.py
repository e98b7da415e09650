"""The Mininet file, in real Mininet, with the controller carrying its traffic."""

import re
import shutil

from mild_lab.layout import load_layout
from mild_lab.testbed import Testbed
from mild_runtime.network.description import Description
from mild_runtime.shipped import locate

MININET = (
    "mn --custom /tmp/custom.py --topo edge_cloud --link tc --switch ovs,protocols=OpenFlow13,datapath=user "
    "--controller remote,ip=127.0.0.1,port=6653 --test none --post /tmp/commands"
)
COMMANDS = """client ping -c1 -w30 10.0.0.11
pingall 2
links
dump
sh tc class show dev s2-eth2
sh ovs-vsctl --format=csv --columns=name,datapath_id list bridge
"""


def test_mininet_builds_the_same_network_and_every_host_reaches_every_other(tmp_path):
    layout = load_layout(locate("edge_cloud", "topology"))
    (tmp_path / "commands").write_text(COMMANDS)
    shutil.copy(locate("edge_cloud_mininet.py", "topology"), tmp_path / "custom.py")
    # On an error Mininet kills processes by name and deletes files in /tmp and at home. So it runs among
    # the testbed's own processes, and sees the test's folder in place of both.
    script = f'mount --bind "$1" /tmp && HOME=/tmp {MININET} 2>&1'
    with Testbed(Description(), tmp_path / "bed") as bed:
        bed.start_controller()
        said = bed.run(["unshare", "--mount", "sh", "-c", script, "sh", tmp_path], timeout=120)

    def port(end):
        return end.replace(":", "-eth")

    assert "0% dropped (42/42 received)" in said, said
    cables = {frozenset(pair) for pair in re.findall(r"(\S+-eth\d+)<->(\S+)", said)}
    assert cables == {frozenset(map(port, link.ends)) for link in layout.links} | {
        frozenset([f"{name}-eth0", port(host.at)]) for name, host in layout.hosts.items()
    }
    assert dict(re.findall(r"<Host (\w+): \S+:(\S+)", said)) == {
        name: str(host.ip.ip) for name, host in layout.hosts.items()
    }
    assert {name: int(dpid, 16) for name, dpid in re.findall(r'(s\d),"+([0-9a-f]{16})', said)} == {
        name: switch.dpid for name, switch in layout.switches.items()
    }
    assert f"rate {layout.capacity('s2:2') / 1000:.0f}Kbit" in said
