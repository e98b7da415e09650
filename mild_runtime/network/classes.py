"""Declared traffic as classes that a switch can tell apart."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

from mild_runtime.intents.config import Config, Prefix, Selector
from mild_runtime.network.frames import IPV4, IPV6
from mild_runtime.network.rules import Match, match

_PROTOCOLS = {"tcp": 6, "udp": 17}
_SHAPES, _LEVELS = 132, 168
"""Priorities for each specificity: one for each shape of pattern, and some to spare."""


class Pattern(NamedTuple):
    source: Prefix | None
    destination: Prefix | None
    protocol: str | None
    source_port: int | None
    destination_port: int | None

    @classmethod
    def of(cls, selector: Selector) -> "Pattern":
        protocol = "tcp" if selector.tcp_port else "udp" if selector.udp_port else None
        return cls(
            selector.source, selector.destination, protocol, None, selector.tcp_port or selector.udp_port
        )

    def reply(self) -> "Pattern":
        return Pattern(self.destination, self.source, self.protocol, self.destination_port, self.source_port)

    @property
    def specificity(self) -> int:
        """A whole address counts 128 in either family, and a port a little more."""
        return _bits(self.source) + _bits(self.destination) + (129 if self.protocol else 0)

    def matches(self) -> list[Match]:
        known = self.source or self.destination
        return [self._match(version) for version in ([known.version] if known else [4, 6])]

    def _match(self, version: int) -> Match:
        fields: dict[str, object] = {"eth_type": IPV4 if version == 4 else IPV6}
        for side, prefix, port in (
            ("src", self.source, self.source_port),
            ("dst", self.destination, self.destination_port),
        ):
            if prefix and prefix.prefixlen:
                address = str(prefix.network_address)
                whole = prefix.num_addresses == 1
                fields[f"ipv{version}_{side}"] = address if whole else (address, str(prefix.netmask))
            if self.protocol and port:
                fields |= {"ip_proto": _PROTOCOLS[self.protocol], f"{self.protocol}_{side}": port}
        return match(**fields)


@dataclass
class TrafficClass:
    """One direction of declared traffic. Intents that declare the same traffic share it."""

    id: int
    pattern: Pattern
    priority: int = 0
    """Of its rules. A packet that fits several classes belongs to the most specific."""
    intents: list[str] = field(default_factory=list)
    limitable: str | None = None

    @property
    def name(self) -> str:
        return self.limitable or ", ".join(self.intents)


class Classes:
    def __init__(self, config: Config, before: "Classes | None" = None) -> None:
        """Traffic that was also declared `before` keeps its id."""
        self._kept = {each.pattern: each.id for each in before.by_id.values()} if before else {}
        self._taken = {0, *self._kept.values()}
        self.by_id: dict[int, TrafficClass] = {}
        self.of_intent: dict[str, list[TrafficClass]] = defaultdict(list)
        """Requests first, then replies."""
        self._by_pattern: dict[Pattern, TrafficClass] = {}
        for name, intent in sorted(config.intents.items()):
            if intent.traffic:
                requests = Pattern.of(intent.traffic)
                for pattern in dict.fromkeys([requests, requests.reply()]):
                    self._class(pattern).intents.append(name)
                    self.of_intent[name].append(self._class(pattern))
        for name, limitable in config.limitable.items():
            self._class(Pattern.of(limitable)).limitable = name
        self._rank()

    def _class(self, pattern: Pattern) -> TrafficClass:
        if pattern not in self._by_pattern:
            # From the pattern alone, so that a stored plan names the same traffic after an edit.
            number = self._kept.get(pattern) or crc32(" ".join(map(str, pattern)).encode())
            while number in self._taken and pattern not in self._kept:
                number = (number + 1) % 2**32
            self._taken.add(number)
            self._by_pattern[pattern] = self.by_id[number] = TrafficClass(number, pattern)
        return self._by_pattern[pattern]

    def _rank(self) -> None:
        """OpenFlow leaves overlapping rules of one priority undefined, so such ties are broken here.

        Classes of one shape cannot overlap. A priority follows from the shape alone, so that declaring
        other traffic moves no rule; only IPv6 prefixes that end within one hex digit need a spare level.
        """
        peers: dict[tuple[int, int], dict[str, list[TrafficClass]]] = defaultdict(lambda: defaultdict(list))
        for each in self.by_id.values():
            source, destination, _, source_port, _ = each.pattern
            level = (
                (each.limitable is not None) * _SHAPES // 2 + _bits(destination) // 4 * 2 + (not source_port)
            )
            shape = repr((_bits(source), _bits(destination), source is None, destination is None))
            peers[each.pattern.specificity, level][shape].append(each)
        spares: dict[int, int] = defaultdict(int)
        for (specificity, level), shapes in sorted(peers.items()):
            for index, shape in enumerate(sorted(shapes)):
                spares[specificity] += index > 0
                own = min(_SHAPES + spares[specificity], _LEVELS - 1) if index else level
                for each in shapes[shape]:
                    each.priority = specificity * _LEVELS + own


def _bits(prefix: Prefix | None) -> int:
    return prefix.prefixlen * 128 // prefix.max_prefixlen if prefix else 0
