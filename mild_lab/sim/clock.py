"""The runtime's scheduler on a clock that moves only when told to."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from mild_runtime.scheduler import Result

EPOCH = 1_700_000_000.0


class Clock:
    """There is one task, so nothing overlaps and nothing overruns."""

    def __init__(self) -> None:
        self.time = self.epoch = EPOCH

    def jump(self, seconds: float) -> None:
        self.time += seconds
        self.epoch += seconds

    def now(self) -> float:
        return self.time

    def sleep(self, seconds: float) -> None:
        self.time += max(0, seconds)

    def sleep_until(self, time: float) -> None:
        self.time = max(self.time, time)

    def lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    def gather(self, tasks: Sequence[Callable[[], Result]], timeout: float) -> list[Result | None]:
        return [task() for task in tasks]
