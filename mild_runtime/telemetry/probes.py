"""Delay, jitter and loss of one direction of a link, from probes."""

from collections import deque
from itertools import pairwise
from statistics import fmean, median

_LOSS_PROBES = 100
_DELAY_PROBES = 20
_ENOUGH = 5
_SILENT_PROBES, _SILENT_S = 10, 5.0


class ProbeHistory:
    def __init__(self, now: float) -> None:
        self.last_sent = now
        self.base_delay: float | None = None
        """The lowest typical delay seen: the link with empty queues."""
        self._outstanding: dict[bytes, float] = {}
        self._lost: deque[bool] = deque(maxlen=_LOSS_PROBES)
        self._delays: deque[float] = deque(maxlen=_DELAY_PROBES)
        self._lost_in_a_row = 0
        self._last_heard = now

    def sent(self, nonce: bytes, now: float) -> None:
        self._outstanding[nonce] = self.last_sent = now

    def answered(self, nonce: bytes, now: float, control_delay: float | None) -> bool:
        """Each probe counts once. Without `control_delay` its arrival time is not to be trusted."""
        sent_at = self._outstanding.pop(nonce, None)
        if sent_at is None:
            return False
        if self.is_silent(now):
            self._lost.clear()
        self._lost.append(False)
        self._lost_in_a_row, self._last_heard = 0, now
        if control_delay is not None:
            self._delays.append(max(0.0, now - sent_at - control_delay))
            if len(self._delays) >= _ENOUGH and (
                self.base_delay is None or self._delays[-1] < self.base_delay
            ):
                self.base_delay = min(median(self._delays), self.base_delay or float("inf"))
        return True

    def expire(self, now: float) -> None:
        # A deep queue delays probes by seconds without losing them.
        patience = 1.0 + 3 * (self._delays[-1] if self._delays else 1.0)
        for nonce, sent_at in list(self._outstanding.items()):
            if now - sent_at < patience:
                break
            del self._outstanding[nonce]
            self._lost.append(True)
            self._lost_in_a_row += 1

    def excuse(self, now: float) -> None:
        """Probes that were under way while we or a switch could not listen say nothing of the link."""
        self._outstanding.clear()
        self._last_heard = now

    def blind(self, now: float) -> None:
        """We cannot hear the switch, so the link's figures are out of date until a probe counts again."""
        self.excuse(now)
        self.last_sent = float("-inf")

    def is_silent(self, now: float) -> bool:
        return self._lost_in_a_row >= _SILENT_PROBES and now - self._last_heard >= _SILENT_S

    @property
    def is_answering(self) -> bool:
        return bool(self._lost) and self._lost_in_a_row == 0

    @property
    def loss(self) -> float | None:
        """As a share. One lost probe is no evidence of a rate, so it reads as none."""
        if len(self._lost) < _ENOUGH:
            return None
        lost = sum(self._lost)
        return lost / len(self._lost) if lost > 1 else 0.0

    @property
    def delay(self) -> float | None:
        return _trimmed_mean(list(self._delays), 0.1) if self._timed else None

    @property
    def jitter(self) -> float | None:
        """The mean change of delay from one probe to the next."""
        return _trimmed_mean([abs(a - b) for a, b in pairwise(self._delays)], 0.2) if self._timed else None

    @property
    def _timed(self) -> bool:
        return len(self._delays) >= _ENOUGH and self._lost_in_a_row < _DELAY_PROBES


def _trimmed_mean(values: list[float], share: float) -> float:
    """Without the largest few, which a busy switch or controller causes as often as the link does."""
    return fmean(sorted(values)[: len(values) - max(1, round(share * len(values)))])
