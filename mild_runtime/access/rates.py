"""A leaky bucket for each caller."""

PER_SECOND = 200
BURST = 1000
SHARE_OF_TIME = 0.25
_MAX_CALLERS = 10_000


class RateLimit:
    def __init__(self) -> None:
        self._empty_at: dict[object, float] = {}

    def admits(self, caller: object, now: float) -> bool:
        empty_at = max(self._empty_at.pop(caller, now), now)
        admitted = (empty_at - now) * PER_SECOND < BURST
        self._empty_at[caller] = empty_at + admitted / PER_SECOND
        if len(self._empty_at) > _MAX_CALLERS:
            del self._empty_at[next(iter(self._empty_at))]  # The one that has been quiet the longest.
        return admitted

    def charge(self, caller: object, seconds: float) -> None:
        """For the controller's time that a request took, since a few costly ones do as much as many."""
        if caller in self._empty_at:
            self._empty_at[caller] += max(0, seconds / SHARE_OF_TIME - 1 / PER_SECOND)
