"""The state of one switch's control channel, from probe copies that the switch sends straight back."""

_PATIENCE_S = 0.5
_MAX_AWAITED = 100


class Echoes:
    def __init__(self) -> None:
        self.round_trip: float | None = None
        self._awaited: dict[bytes, float] = {}

    def sent(self, nonce: bytes, now: float) -> None:
        if len(self._awaited) >= _MAX_AWAITED:
            self._awaited.popitem()  # The oldest stays: it tells how long the channel has been deaf.
        self._awaited[nonce] = now

    def answered(self, nonce: bytes, now: float) -> None:
        if (sent_at := self._awaited.get(nonce)) is not None:
            self.round_trip = now - sent_at
            self._awaited = {later: time for later, time in self._awaited.items() if time > sent_at}

    def is_deaf(self, now: float) -> bool:
        """A socket takes writes long after its peer has gone. Not known of a switch that never echoes."""
        if self.round_trip is None:
            return False
        return self.round_trip > _PATIENCE_S or now - next(iter(self._awaited.values()), now) > _PATIENCE_S
