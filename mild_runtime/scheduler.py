"""What the runtime needs from its host in order to wait and to overlap I/O."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

Result = TypeVar("Result")


class Scheduler(Protocol):
    """Tasks are cooperative: they give way only where they sleep or wait for I/O."""

    def now(self) -> float:
        """Seconds since the epoch, never jumping."""

    def sleep(self, seconds: float) -> None: ...

    def lock(self) -> AbstractContextManager[object]:
        """A lock that its holder may take again."""

    def gather(self, tasks: Sequence[Callable[[], Result]], timeout: float) -> list[Result | None]:
        """Runs tasks at once. One that overruns is stopped and gives None."""
