"""The topology file: what discovery cannot find out."""

from ipaddress import IPv4Interface, IPv6Interface, ip_interface
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from mild_runtime.units import Duration, Rate
from mild_runtime.yaml_files import Misplaced, Section, YamlFile, did_you_mean

MAX_PORT = 0xFFFFFF00


class Endpoint(NamedTuple):
    dpid: int
    port: int


def _dpid(text: object) -> int:
    """Decimal, or hexadecimal with 0x or in the 16 digits that Open vSwitch prints."""
    digits = str(text).replace(":", "")
    try:
        return int(digits, 16 if len(digits) == 16 or digits.lower().startswith("0x") else 10)
    except ValueError:
        raise ValueError(f"{text!r} is not a datapath ID, such as 26, 0x1a or 000000000000001a") from None


class SwitchDescription(Section):
    dpid: Annotated[int, BeforeValidator(_dpid), Field(ge=0, lt=2**64)]


class LinkDescription(Section):
    ends: tuple[str, str]
    capacity: Rate | None = None
    delay: Duration | None = None
    cost: float = Field(1, ge=0.01, le=1000)


class HostDescription(Section):
    at: str
    ip: Annotated[IPv4Interface | IPv6Interface, PlainValidator(ip_interface)]
    """One host, or the network behind a router, such as 10.0.1.0/24."""
    capacity: Rate | None = None
    """Of its cable, towards it."""


class Description(Section):
    switches: dict[str, SwitchDescription] = Field(default_factory=dict)
    pinned: bool = False
    """Whether switches that the file does not list are turned away."""
    links: list[LinkDescription] = Field(default_factory=list)
    hosts: dict[str, HostDescription] = Field(default_factory=dict)
    lab: dict[str, Any] = Field(default_factory=dict)
    """Read by `mild lab` alone."""

    def endpoint(self, text: str) -> Endpoint:
        """From `switch:port`."""
        name, _, port = (part.strip() for part in text.rpartition(":"))
        if not name or not port.isdecimal() or not 0 < int(port) <= MAX_PORT:
            raise ValueError(f"{text!r} is not a switch and a port number, such as s1:2")
        if name not in self.switches:
            raise ValueError(f"no switch is named {name!r}{did_you_mean(name, list(self.switches))}")
        return Endpoint(self.switches[name].dpid, int(port))

    def locate(self, text: str) -> int | Endpoint:
        """A switch or a `switch:port`, where a switch that the file does not name goes by its dpid."""
        name, port = (text, None) if text in self.switches or ":" not in text else text.rsplit(":", 1)
        if name not in self.switches and not (name.isdecimal() and len(name) <= 20):
            raise ValueError(f"no switch is named {name!r}{did_you_mean(name, list(self.switches))}")
        dpid = self.switches[name].dpid if name in self.switches else int(name)
        if port is not None and not (port.isdecimal() and len(port) <= 10):
            raise ValueError(f"{text!r} is not a switch and a port number, such as s1:2")
        return dpid if port is None else Endpoint(dpid, int(port))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names: dict[int, str] = {}
        for name, switch in self.switches.items():
            if names.setdefault(switch.dpid, name) != name:
                raise Misplaced(["switches", name], f"has the same dpid as {names[switch.dpid]}")
        cabled: set[Endpoint] = set()
        for index, link in enumerate(self.links):
            for end in link.ends:
                cabled.add(self._free_endpoint(end, cabled, ["links", index, "ends"]))
        for name, host in self.hosts.items():
            self._free_endpoint(host.at, cabled, ["hosts", name, "at"])
        return self

    def _free_endpoint(self, text: str, cabled: set[Endpoint], place: list[str | int]) -> Endpoint:
        try:
            endpoint = self.endpoint(text)
        except ValueError as error:
            raise Misplaced(place, str(error)) from None
        if endpoint in cabled:
            raise Misplaced(place, f"{text} is already the end of a link")
        return endpoint


def load_description(path: Path) -> Description:
    return YamlFile(path).parse(Description)
