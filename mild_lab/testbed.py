"""Any topology file as real Open vSwitch bridges, links and hosts, in namespaces of their own.

    with Testbed(load_description(path), folder) as bed:
        controller = bed.start_controller(env={"MILD_STATE_DIR": folder / "state"})
        bed.connect_switches()
        requests.get(f"{bed.url}/readyz")
        bed.run(["ping", "-c1", bed.address("h2")], host="h1")
        bed.wire("s1:2").set_loss(20)       # also set_delay(seconds) and set_up(False)
        bed.move_host("h2", "s3:9")
        print(bed.ofctl("dump-flows", "s1"))

The caller stays in its own namespace, and may have several testbeds at once. Nothing outlives the
`with` block or the calling process, even one that is killed; only the logs in `folder` remain.
Each host has `eth0`, with IPv6 on and every destination on-link.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import requests

from mild_lab.errors import LabError
from mild_lab.machine.namespace import OVS_FOLDER, Argv, Process, private_namespace, require_programs
from mild_lab.machine.wires import Wire
from mild_lab.waiting import wait_for
from mild_runtime.errors import InputError
from mild_runtime.network.description import Description, Endpoint

CONTROLLER = "tcp:127.0.0.1:6653"
PROGRAMS = {
    "ovs-vswitchd": "openvswitch-switch",
    "ip": "iproute2",
    "nft": "nftables",
    "ethtool": "ethtool",
    "unshare": "util-linux",
}
_MAX_INTERFACE_NAME = 15
_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{_MAX_INTERFACE_NAME - 1}}}")
_BRIDGE = [
    "datapath_type=netdev",
    "fail_mode=secure",
    "protocols=OpenFlow13",
    "other-config:disable-in-band=true",
]


class Testbed:
    """`controller_host` names a host whose `eth0` stays in the controller's own network namespace,
    which gives the controller a route through the switches. `port` is the port of `url`."""

    __test__ = False  # Not a test class, whatever pytest makes of the name.

    def __init__(
        self, description: Description, folder: Path, controller_host: str | None = None, port: int = 0
    ) -> None:
        _refuse_unbuildable(description)
        self.description = description
        self.folder = folder.absolute()
        self._controller_host = controller_host
        self._port = port
        self._switch_names = {switch.dpid: name for name, switch in description.switches.items()}
        self._host_places = {name: description.endpoint(host.at) for name, host in description.hosts.items()}
        self._wires: dict[Endpoint, Wire] = {}

    def __enter__(self) -> Self:
        require_programs(PROGRAMS)
        with ExitStack() as stack:
            self.namespace = stack.enter_context(private_namespace(self.folder, self._port))
            self.url = self.namespace.url
            self._start_open_vswitch()
            self._lay_cables()
            self._add_bridges()
            self._shape_links()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def run(self, argv: Argv, host: str | None = None, *, stdin: str = "", timeout: float = 60) -> str:
        """The output of a command that must succeed. Without `host`, it runs beside the controller."""
        return self.namespace.run(argv, self.netns(host), stdin=stdin, timeout=timeout).stdout

    def succeeds(self, argv: Argv, host: str | None = None) -> bool:
        return self.namespace.run(argv, self.netns(host), check=False).returncode == 0

    def spawn(
        self, argv: Argv, host: str | None = None, env: Mapping[str, object] | None = None, name: str = ""
    ) -> Process:
        """`env` adds to the caller's environment; `name` names the log."""
        return self.namespace.spawn(argv, self.netns(host), env, name)

    def ofctl(self, *arguments: object) -> str:
        return self.run(["ovs-ofctl", "-O", "OpenFlow13", *arguments])

    def vsctl(self, *arguments: object) -> str:
        return self.run(["ovs-vsctl", "--timeout=30", *arguments])

    def address(self, host: str) -> str:
        return str(self.description.hosts[host].ip.ip)

    def mac(self, host: str) -> str:
        number = list(self.description.hosts).index(host) + 1
        return f"02:00:00:00:{number >> 8:02x}:{number & 255:02x}"

    def netns(self, host: str | None) -> str | None:
        return None if host == self._controller_host else host

    def wire(self, end: str) -> Wire:
        """The link that ends at `switch:port`."""
        return self._wires[self.description.endpoint(end)]

    def interface(self, endpoint: Endpoint) -> str:
        """The name of a switch port beside the controller, for tcpdump and the like."""
        name = f"{self._switch_names[endpoint.dpid]}-eth{endpoint.port}"
        brief = f"_{list(self._switch_names).index(endpoint.dpid)}-{endpoint.port:x}"
        return name if len(name) <= _MAX_INTERFACE_NAME else brief

    def start_controller(
        self,
        apps: Sequence[object] = ("ryu_apps.mild_assurance",),
        env: Mapping[str, object] | None = None,
        executable: str | Path = "ryu-manager",
    ) -> Process:
        """Returns once `url` answers. `apps` may hold flags too. State goes under `folder` by default."""
        variables = {"MILD_STATE_DIR": self.folder / "state", **(env or {})}
        controller = self.spawn([executable, *apps], env=variables, name="controller")

        def answers() -> bool:
            if controller.poll() is not None:
                raise LabError(f"the controller ended at once:\n{controller.output()}")
            try:
                requests.get(f"{self.url}/healthz", timeout=10)
            except requests.ConnectionError:
                return False
            return True

        wait_for(answers, f"the controller to answer; see {controller.log}", timeout=90, every=0.1)
        return controller

    def connect_switches(self, target: str = CONTROLLER, switches: Sequence[str] = ()) -> None:
        """All of them by default. Open vSwitch flushes a bridge's flows when it gets its first controller."""
        commands: list[str] = []
        for name in switches or self.description.switches:
            commands += ["--", "set-controller", name, target]
            commands += ["--", "set", "controller", name, "max_backoff=1000"]
        self.vsctl(*commands)

    def move_host(self, host: str, to: str) -> None:
        """Replugs a host at `switch:port`. It keeps its addresses, and stays silent."""
        old, new = self._host_places[host], self.description.endpoint(to)
        self.vsctl("del-port", self.interface(old))
        self.ip(
            f"link set dev {self.interface(old)} down",
            f"link set dev {self.interface(old)} name {self.interface(new)}",
            f"link set dev {self.interface(new)} up",
        )
        self.vsctl(*self._add_port(new))
        self._host_places[host] = new

    def ip(self, *commands: str, host: str | None = None) -> None:
        self.run(["ip", "-batch", "-"], host, stdin="".join(f"{command}\n" for command in commands))

    def _start_open_vswitch(self) -> None:
        # Switch ports must not speak for themselves.
        self.run(["tee", "/proc/sys/net/ipv6/conf/default/disable_ipv6"], stdin="1")
        self.run(["mkdir", OVS_FOLDER])
        self.run(["ovsdb-tool", "create"])
        self.spawn(["ovsdb-server", f"--remote=punix:{OVS_FOLDER}/db.sock", "--pidfile"])
        wait_for(lambda: self.succeeds(["ovs-vsctl", "--no-wait", "init"]), "ovsdb-server", every=0.02)
        self.vswitchd = self.spawn(["ovs-vswitchd", "--disable-system", "--pidfile"])

    def _link_ends(self) -> list[tuple[Endpoint, Endpoint]]:
        endpoint = self.description.endpoint
        return [(endpoint(link.ends[0]), endpoint(link.ends[1])) for link in self.description.links]

    def _ports(self) -> list[Endpoint]:
        return [*(end for ends in self._link_ends() for end in ends), *self._host_places.values()]

    def _lay_cables(self) -> None:
        commands = [
            f"link add name {self.interface(near)} type veth peer name {self.interface(far)}"
            for near, far in self._link_ends()
        ]
        for host, place in self._host_places.items():
            cable = f"link add name {self.interface(place)} type veth peer name eth0 address {self.mac(host)}"
            commands += [f"netns add {host}", f"{cable} netns {host}"] if self.netns(host) else [cable]
        self.ip(*commands, *(f"link set dev {self.interface(port)} arp off up" for port in self._ports()))
        for name, host_description in self.description.hosts.items():
            version = host_description.ip.version
            # The userspace datapath does not fill in checksums that a host leaves to its card.
            self.run(["ethtool", "-K", "eth0", "tx", "off"], name)
            self.ip(
                "link set dev lo up",
                "link set dev eth0 up",
                f"address add {host_description.ip} dev eth0{' nodad' if version == 6 else ''}",
                f"route add {'::/0' if version == 6 else '0.0.0.0/0'} dev eth0",
                host=name,
            )

    def _add_port(self, endpoint: Endpoint) -> list[str]:
        interface = self.interface(endpoint)
        numbered = ["--", "set", "interface", interface, f"ofport_request={endpoint.port}"]
        return ["--", "add-port", self._switch_names[endpoint.dpid], interface, *numbered]

    def _add_bridges(self) -> None:
        commands: list[str] = []
        for dpid, name in self._switch_names.items():
            commands += ["--", "add-br", name]
            commands += ["--", "set", "bridge", name, *_BRIDGE, f"other-config:datapath-id={dpid:016x}"]
        self.vsctl("init", *commands, *(word for port in self._ports() for word in self._add_port(port)))

    def _shape_links(self) -> None:
        """After `add-port`, which wipes a port's queueing discipline."""
        for number, (link, ends) in enumerate(zip(self.description.links, self._link_ends(), strict=True)):
            interfaces = (self.interface(ends[0]), self.interface(ends[1]))
            wire = Wire(self.namespace, f"wire{number}", interfaces, link.delay or 0)
            self._wires |= dict.fromkeys(ends, wire)
            if link.capacity:
                wire.shape(link.capacity)
            if link.delay:
                wire.set_delay(0)


def _refuse_unbuildable(description: Description) -> None:
    for name in [*description.switches, *description.hosts]:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"the lab cannot use the name {name!r}: Linux takes up to {_MAX_INTERFACE_NAME} "
                "letters, digits, dots, dashes and underscores"
            )
    for name, switch in description.switches.items():
        if switch.dpid == 0:
            raise InputError(f"switch {name!r}: Open vSwitch does not take 0 as a dpid")
    plugged: dict[Endpoint, str] = {}
    for name, host in description.hosts.items():
        if (other := plugged.setdefault(description.endpoint(host.at), name)) != name:
            raise InputError(f"hosts {other!r} and {name!r} are both at {host.at}; the lab needs a port each")
