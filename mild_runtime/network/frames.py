"""The few Ethernet frames that we build or look into."""

import re
from ipaddress import IPv4Address, IPv6Address

from mild_runtime.network.description import Endpoint
from mild_runtime.network.hosts import Address, HostKey, Sighting

IPV4, ARP, IPV6, LLDP = 0x0800, 0x0806, 0x86DD, 0x88CC
ICMPV6, NEIGHBOUR_DISCOVERY = 58, (135, 136)
_VLAN_TAGS = (0x8100, 0x88A8)

NONCE_BYTES = 12
PROBE_DESTINATION = "03:4d:49:4c:44:00"
"""A group address that ordinary bridges pass on, so that a loop through one is found too."""
# Valid LLDP, which other forwarding apps know to leave alone: chassis "mild", the nonce as port, TTL 0.
_PROBE_HEAD = LLDP.to_bytes(2) + b"\x02\x05\x07mild" + bytes([4, NONCE_BYTES + 1, 7])
_PROBE_TAIL = b"\x06\x02\x00\x00\x00\x00"
_PROBE_MAC = bytes.fromhex(PROBE_DESTINATION.replace(":", ""))
_RYU_LLDP = re.compile(rb"\x88\xcc\x02\x16\x07dpid:([0-9a-f]{16})\x04\x05\x02(.{4})", re.DOTALL)


def probe_frame(nonce: bytes) -> bytes:
    """The switch fills in the source address, which differs for each port."""
    return (_PROBE_MAC + bytes(6) + _PROBE_HEAD + nonce + _PROBE_TAIL).ljust(60, b"\0")


def is_probe(frame: bytes) -> bool:
    return frame.startswith(_PROBE_MAC)


def read_probe(frame: bytes) -> tuple[bytes, bytes] | None:
    """A probe's source address and nonce."""
    if not is_probe(frame):
        return None
    start = 12 + len(_PROBE_HEAD)
    return frame[6:12], frame[start : start + NONCE_BYTES]


def read_ryu_lldp(frame: bytes) -> Endpoint | None:
    """The sender of a frame from `ryu-manager --observe-links`."""
    found = _RYU_LLDP.match(frame, 12)
    return Endpoint(int(found[1], 16), int.from_bytes(found[2])) if found else None


def read_sender(frame: bytes) -> Sighting | None:
    if len(frame) < 18 or frame[6] & 1 or not any(frame[6:12]):
        return None
    kind, vlan, body = int.from_bytes(frame[12:14]), None, frame[14:]
    if kind in _VLAN_TAGS:
        vlan, kind, body = int.from_bytes(body[:2]) & 0xFFF, int.from_bytes(body[2:4]), body[4:]
    if kind == LLDP:
        return None
    address: Address | None = None
    claimed = False
    if kind == ARP and len(body) >= 28:
        address, claimed = IPv4Address(body[14:18]), True
    elif kind == IPV4 and len(body) >= 20:
        address = IPv4Address(body[12:16])
    elif kind == IPV6 and len(body) >= 40:
        address = IPv6Address(body[8:24])
        claimed = len(body) > 40 and body[6] == ICMPV6 and body[40] in NEIGHBOUR_DISCOVERY
    if address and (address.is_unspecified or address.is_multicast):
        address = None
    return Sighting(HostKey(frame[6:12].hex(":"), vlan), address, claimed)
