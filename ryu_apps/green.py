"""The runtime's scheduler, on eventlet."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import eventlet
from eventlet.semaphore import Semaphore
from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.scheduler import Result
from mild_runtime.store.engines import why_failed

LOG = logging.getLogger(__name__)

_REMIND_S = 60


class _ReentrantLock:
    def __init__(self) -> None:
        self._semaphore = Semaphore()
        self._holder = None
        self._depth = 0

    def __enter__(self) -> None:
        if self._holder is not eventlet.getcurrent():
            self._semaphore.acquire()
            self._holder = eventlet.getcurrent()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._holder = None
            self._semaphore.release()


class GreenScheduler:
    def __init__(self) -> None:
        self._epoch = time.time() - time.monotonic()
        self._quiet_until = 0.0

    def now(self) -> float:
        return self._epoch + time.monotonic()

    def sleep(self, seconds: float) -> None:
        eventlet.sleep(seconds)

    def lock(self) -> AbstractContextManager[object]:
        return _ReentrantLock()

    def gather(self, tasks: Sequence[Callable[[], Result]], timeout: float) -> list[Result | None]:
        def run(task: Callable[[], Result]) -> Result | None:
            with eventlet.Timeout(timeout, False):
                return task()
            return None

        return [thread.wait() for thread in [eventlet.spawn(run, task) for task in tasks]]

    def repeat(self, task: Callable[[], None], interval: float) -> None:
        """Forever, on a fixed beat. A beat that is missed is skipped, not made up for."""
        due = self.now()
        while True:
            try:
                task()
            except SQLAlchemyError as error:
                if self.now() >= self._quiet_until:
                    self._quiet_until = self.now() + _REMIND_S
                    LOG.error("the database cannot be used: %s", why_failed(error))
            except Exception:
                LOG.exception("a periodic task failed, and will run again")
            due += interval * (1 + max(0, (self.now() - due) // interval))
            self.sleep(due - self.now())
