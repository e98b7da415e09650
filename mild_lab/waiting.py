"""Waits for conditions rather than for fixed times."""

import time
from collections.abc import Callable
from typing import TypeVar

from mild_lab.errors import LabError

Found = TypeVar("Found")


def wait_for(
    condition: Callable[[], Found | None], what: str, timeout: float = 30, every: float = 0.05
) -> Found:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(every)
    return found
