"""The Mininet file, in real Mininet, with the controller carrying its traffic."""

import re

from mild_lab.layout import load_layout
from mild_lab.testbed import Testbed
from mild_runtime.network.description import Description
from mild_runtime.shipped import locate


def test_mininet_builds_the_same_network_and_every_host_reaches_every_other(tmp_path):
    layout = load_layout(locate("edge_cloud", "topology"))
    custom = locate("edge_cloud_mininet.py", "topology")
    script = tmp_path / "commands"
    script.write_text(
        "client ping -c1 -w30 10.0.0.11\npingall 2\nlinks\ndump\nsh tc class show dev s2-eth2\n"
        "sh ovs-vsctl --format=csv --columns=name,datapath_id list bridge\n"
    )
    # On an error Mininet kills processes by name and deletes files in /tmp, so it gets a /tmp of its own
    # as well as the testbed's process namespace.
    private_tmp = (
        'exec 3<"$1" 4<"$2"; shift 2; mount -t tmpfs tmpfs /tmp; cat <&4 >/tmp/custom.py; "$@" <&3 2>&1'
    )
    mininet = (
        "mn --custom /tmp/custom.py --topo edge_cloud --link tc --controller remote,ip=127.0.0.1,port=6653"
    )
    switch = ["--switch", "ovs,protocols=OpenFlow13,datapath=user"]
    with Testbed(Description(), tmp_path) as bed:
        bed.start_controller()
        said = bed.run(
            [
                "env",
                "HOME=/tmp",
                "unshare",
                "--mount",
                "sh",
                "-ec",
                private_tmp,
                "sh",
                script,
                custom,
                *mininet.split(),
                *switch,
            ],
            timeout=120,
        )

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
