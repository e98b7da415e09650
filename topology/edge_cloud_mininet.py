"""edge_cloud.yaml for Mininet, with the same dpids, ports, addresses and capacities.

    sudo mn --custom topology/edge_cloud_mininet.py --topo edge_cloud --link tc \\
        --switch ovs,protocols=OpenFlow13 --controller remote,ip=127.0.0.1,port=6653

Add `,datapath=user` to `--switch` on a kernel without the openvswitch module.
Mininet runs on the system's Python, so this file imports nothing else.
"""

from mininet.topo import Topo

MBIT_PER_SECOND = 1.5
CABLES = [("s1", 1, "s2", 1), ("s2", 2, "s3", 1), ("s1", 2, "s4", 1), ("s4", 2, "s3", 2)]
PLUGS = {
    "client": ("s1", 3, "10.0.0.1"),
    "api": ("s3", 3, "10.0.0.11"),
    "analytics": ("s3", 4, "10.0.0.12"),
    "telemetry": ("s3", 5, "10.0.0.13"),
    "backup": ("s1", 4, "10.0.0.50"),
    "depot": ("s2", 3, "10.0.0.51"),
    "archive": ("s3", 6, "10.0.0.52"),
}


class EdgeCloud(Topo):
    def build(self) -> None:
        for dpid in range(1, 5):
            self.addSwitch(f"s{dpid}", dpid=f"{dpid:016x}")
        for near, near_port, far, far_port in CABLES:
            self.addLink(near, far, port1=near_port, port2=far_port, bw=MBIT_PER_SECOND)
        for name, (switch, port, address) in PLUGS.items():
            self.addLink(self.addHost(name, ip=f"{address}/24"), switch, port2=port)


topos = {"edge_cloud": EdgeCloud}
