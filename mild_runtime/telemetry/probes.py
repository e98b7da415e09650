"""Delay, jitter and loss of one direction of a link, from probes."""

from collections import deque
from operator import sub
from statistics import median
from typing import NamedTuple

_LOSS_PROBES = 100
_DELAY_PROBES = 20
_ENOUGH = 5
_SILENT_PROBES, _SILENT_S = 10, 5.0
EXTRA_PROBES = 7
"""In each round, on a link that has lost one. A hundred probes cannot tell 3% loss from 6%."""
CLOSE_LOOK_PROBES = 60 * EXTRA_PROBES
_QUEUEING_S = 0.01


class Figures(NamedTuple):
    """Each is None until there have been enough probes."""

    delay_ms: float | None = None
    jitter_ms: float | None = None
    """The mean change of delay from one probe to the next."""
    loss_percent: float | None = None


_OUT_OF_DATE = (None, Figures())


class ProbeHistory:
    def __init__(self, now: float, loss_probes: int = _LOSS_PROBES) -> None:
        self.last_sent = now
        self.close_look: ProbeHistory | None = None
        """What becomes of the extra probes."""
        self.base_delay: float | None = None
        """The lowest typical delay seen: the link with empty queues."""
        self._outstanding: dict[bytes, float] = {}
        self._lost: deque[bool] = deque(maxlen=loss_probes)
        self._delays: deque[float] = deque(maxlen=_DELAY_PROBES)
        self._lost_in_a_row = 0
        self._last_heard = now
        self._figures: tuple[float | None, Figures] = _OUT_OF_DATE

    def sent(self, nonce: bytes, now: float) -> None:
        self._outstanding[nonce] = self.last_sent = now

    def answered(self, nonce: bytes, now: float, control_delay: float | None) -> bool:
        """Each probe counts once. Without `control_delay` its arrival time is not to be trusted."""
        sent_at = self._outstanding.pop(nonce, None)
        self._figures = _OUT_OF_DATE
        if sent_at is None:
            return bool(self.close_look and self.close_look.answered(nonce, now, control_delay))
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
            self._figures = _OUT_OF_DATE
            self._lost_in_a_row += 1

    def excuse(self, now: float) -> None:
        """Probes that were under way while we or a switch could not listen say nothing of the link."""
        self._outstanding.clear()
        self._last_heard, self.close_look, self._figures = now, None, _OUT_OF_DATE

    def blind(self, now: float) -> None:
        """We cannot hear the switch, so the link's figures are out of date until a probe counts again."""
        self.excuse(now)
        self.last_sent = float("-inf")

    def is_silent(self, now: float) -> bool:
        return self._lost_in_a_row >= _SILENT_PROBES and now - self._last_heard >= _SILENT_S

    @property
    def is_suspect(self) -> bool:
        """Losing probes, but neither dead nor queueing: more of them would only add to a queue."""
        return (
            (True in self._lost or bool(self.close_look and self.close_look._loss_percent()))
            and len(self._delays) >= _ENOUGH
            and median(self._delays) < (self.base_delay or 0) + _QUEUEING_S
            and self._lost_in_a_row < _SILENT_PROBES
        )

    @property
    def is_answering(self) -> bool:
        return bool(self._lost) and self._lost_in_a_row == 0

    @property
    def is_overdue(self) -> bool:
        return bool(self._outstanding) or self.last_sent == float("-inf")

    def figures(self) -> Figures:
        if self._figures[0] == self.last_sent:
            return self._figures[1]
        delay = jitter = None
        look = self.close_look
        loss = (look if look and len(look._lost) >= _LOSS_PROBES else self)._loss_percent()
        if len(self._delays) >= _ENOUGH and self._lost_in_a_row < _DELAY_PROBES:
            delays = list(self._delays)
            jitter = 1e3 * _trimmed_mean(list(map(abs, map(sub, delays, delays[1:]))), 0.2)
            delay = 1e3 * _trimmed_mean(delays, 0.1)
        self._figures = (self.last_sent, Figures(delay, jitter, loss))
        return self._figures[1]

    def _loss_percent(self) -> float | None:
        """One lost probe is no evidence of a rate, so it reads as none."""
        if len(self._lost) < _ENOUGH:
            return None
        return 100 * lost / len(self._lost) if (lost := self._lost.count(True)) > 1 else 0.0


def _trimmed_mean(values: list[float], share: float) -> float:
    """Without the largest few, which a busy switch or controller causes as often as the link does."""
    values.sort()
    del values[-(round(share * len(values)) or 1) :]
    return sum(values) / len(values)
