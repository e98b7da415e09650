"""The cables between switches: their capacity, loss and delay."""

from dataclasses import dataclass

from mild_lab.machine.delay_line import DELAYED_MARK
from mild_lab.machine.namespace import Namespace

QUEUE_BYTES = 68_000
"""Open vSwitch sends on all ports through one socket, whose buffer a longer queue would exhaust."""


@dataclass
class Wire:
    """A veth pair. Every setting holds in both directions."""

    namespace: Namespace
    name: str
    interfaces: tuple[str, str]
    base_delay: float = 0
    loss_percent: float = 0
    extra_delay: float = 0

    def shape(self, bits_per_second: float) -> None:
        burst = max(3000, round(bits_per_second / 8 / 100))
        bucket = ["tbf", "rate", f"{bits_per_second:.0f}bit", "burst", burst, "limit", QUEUE_BYTES]
        for interface in self.interfaces:
            self.namespace.run(["tc", "qdisc", "replace", "dev", interface, "root", *bucket])

    def set_up(self, up: bool) -> None:
        for interface in self.interfaces:
            self.namespace.run(["ip", "link", "set", "dev", interface, "up" if up else "down"])

    def set_loss(self, percent: float) -> None:
        self.loss_percent = percent
        self._write_rules()

    def set_delay(self, extra_seconds: float) -> None:
        self.extra_delay = extra_seconds
        for side, interface in enumerate(self.interfaces):
            self.namespace.init.delay(interface, self._tap(side), self.base_delay + extra_seconds)
        self._write_rules()

    def _tap(self, side: int) -> str:
        return f"_{self.name}-{side}"

    def _write_rules(self) -> None:
        # On egress, because Open vSwitch reads a frame before an ingress chain can drop it.
        script = [f"add table netdev {self.name}", f"flush table netdev {self.name}"]
        for side, interface in enumerate(self.interfaces):
            chain = f"netdev {self.name} side{side}"
            script.append(f'add chain {chain} {{ type filter hook egress device "{interface}" priority 0; }}')
            script.append(f"add rule {chain} meta mark {DELAYED_MARK} accept")
            if lost := round(self.loss_percent * 100):
                script.append(f"add rule {chain} numgen random mod 10000 <= {lost - 1} drop")
            if self.base_delay + self.extra_delay:
                script.append(f'add rule {chain} fwd to "{self._tap(side)}"')
        self.namespace.run(["nft", "-f", "-"], stdin="\n".join(script) + "\n")
