"""What can go wrong, drawn from a seed alone, and what a run of it found."""

import logging
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

KINDS = {
    "kill": 5,
    "restart": 1,
    "switch_restart": 1,
    "switch_freeze": 1,
    "link_flap": 1,
    "refused_rules": 1,
    "deleted_rule": 1,
    "degradation": 1,
    "prometheus_slow": 1,
    "prometheus_down": 1,
    "prometheus_wrong": 1,
    "full_disk": 1,
    "locked_database": 1,
    "clock_jump": 1,
    "corrupt_model": 1,
    "bad_configuration": 1,
}
"""With their weights. A kill has the most places to strike."""
LINKS = ("s1:1", "s2:2", "s1:2", "s4:2")
CLOCK_JUMPS_S = (-3e7, -86_400, -3600, -5, 3600, 86_400, 3e7)
BAD_CONFIGURATIONS = (
    b"intents: [",
    b"mood: auto",
    b"step: -1s",
    b"intents: {web: {objective: no_such_kpi < 1}}",
    b"network: {file: absent.yaml}",
    b"\xff\xfe\x00\xd8 not text",
    b"[" * 5000,
)


@dataclass(frozen=True)
class Event:
    number: int
    kind: str
    switch: int
    variant: int
    """Picks a link, an intent, a wrong answer or a size of jump."""
    moment: int
    """Where in a change it strikes, counting each message and both sides of each commit."""
    action: str
    """What an operator tries meanwhile: `reroute`, `limit` or `rollback`."""
    seconds: int
    outlasts: int
    """How many of the following events happen while this fault is still there."""

    @property
    def link(self) -> str:
        return LINKS[self.variant % len(LINKS)]


def draw(seed: int, round_number: int, count: int) -> list[Event]:
    """A shorter run has the same first events. Kinds come from a shuffled deck, so none is left out."""
    chance = random.Random(f"{seed} {round_number}")
    deck: list[str] = []
    events = []
    for number in range(1, count + 1):
        deck = deck or chance.sample(list(KINDS), sum(KINDS.values()), counts=list(KINDS.values()))
        events.append(
            Event(
                number,
                deck.pop(),
                switch=chance.randint(1, 4),
                variant=chance.randrange(840),
                moment=int(chance.triangular(1, 20, 1)),
                action=chance.choice(("reroute", "reroute", "limit", "rollback", "rollback")),
                seconds=chance.choice((1, 1, 2, 2, 3, 5, 12, 25)),
                outlasts=chance.choice((0, 0, 0, 0, 1, 1, 2, 4)),
            )
        )
    return events


def corrupted(content: bytes, variant: int) -> bytes:
    """Emptied, cut short, or with a stretch overwritten."""
    middle = len(content) // 2
    return (b"", content[:middle], content[:middle] + b"\xff" * 64 + content[middle + 64 :])[variant % 3]


@contextmanager
def holding(file: Path, content: bytes) -> Iterator[None]:
    before = file.read_bytes()
    file.write_bytes(content)
    try:
        yield
    finally:
        file.write_bytes(before)


class Broken(BaseException):
    """Not an Exception, which the controller would catch and log."""

    def __init__(self, promise: str, how: str) -> None:
        super().__init__(f"{promise}: {how}")
        self.promise = promise


class Breach(NamedTuple):
    round: int
    event: int
    kind: str
    what: str


@dataclass
class Outcome:
    events: Counter[str] = field(default_factory=Counter)
    seen: Counter[str] = field(default_factory=Counter)
    """What the events reached, which shows that the checks had something to check."""
    breaches: list[Breach] = field(default_factory=list)

    def count(self, event: Event) -> None:
        logging.getLogger(__name__).info("== %s", event)
        self.events[event.kind] += 1

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(self.events + other.events, self.seen + other.seen, self.breaches + other.breaches)
