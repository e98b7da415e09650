"""Whoever watches the demo. Every wait for them has an end, because a terminal may be unattended."""

import math
import os
import select
import time
from collections.abc import Callable

START_S, DECIDE_S, STAY_S = 20, 60, 60
_POLL_S = 0.4


class Audience:
    """`terminal` is the file descriptor that they type on, if there is one."""

    def __init__(self, terminal: int | None, say: Callable[[str], None], check: Callable[[], None]) -> None:
        self._terminal = terminal
        self._say = say
        self._check = check
        self._has_typed = False
        self._decide_by: float | None = None

    def welcome(self) -> None:
        if self._terminal is not None:
            self._say(f"Open the console, then press Enter. The story starts by itself in {START_S} s.")
            self._wait(START_S)

    def consent(self) -> bool | None:
        """None while they may still answer."""
        if self._decide_by is None:
            while self._line(0) is not None:  # What was typed before the question does not answer it.
                pass
            self._decide_by = time.monotonic() + DECIDE_S
            if self._terminal is not None:
                self._say(f"Approve within {DECIDE_S} s: in the console, or here with Enter (n declines).")
        if (answer := self._line(0)) is not None:
            if answer in ("", "y", "yes", "n", "no"):
                return not answer.startswith("n")
            self._say("Enter approves, and n declines.")
        if self._terminal is not None and time.monotonic() < self._decide_by:
            return None
        self._say("Nobody answers, so the demo plays the operator.")
        return True

    def stay(self, seconds: float | None, has_used_console: Callable[[], bool]) -> None:
        """Keeps the lab up after the story: for `seconds` if they are given, else while someone is there."""
        if seconds is not None:
            self._say(f"The lab stays up for {seconds:g} s.")
            self._wait(seconds)
            return
        if self._terminal is None:
            return
        while self._line(0) is not None:
            pass
        if not (self._has_typed or has_used_console()):
            self._say(f"The lab ends in {STAY_S} s. Press Enter to keep it.")
            if not (self._wait(STAY_S) or has_used_console()):
                return
        self._say("The lab stays up for you to explore. Enter or Ctrl-C ends it.")
        self._wait(math.inf)

    def _wait(self, seconds: float) -> bool:
        """Whether Enter cut it short."""
        ends = time.monotonic() + seconds
        while (left := ends - time.monotonic()) > 0 and (self._terminal is not None or left < math.inf):
            self._check()
            if self._line(min(left, _POLL_S)) is not None:
                return True
        return False

    def _line(self, patience: float) -> str | None:
        listened = [] if self._terminal is None else [self._terminal]
        for terminal in select.select(listened, [], [], patience)[0]:
            if typed := os.read(terminal, 1024):
                self._has_typed = True
                return typed.decode(errors="replace").strip().lower()
            self._terminal = None
        return None


def own_terminal() -> int | None:
    """Standard input, if it is a terminal that we may read: a background job would be stopped for trying."""
    try:
        return 0 if os.tcgetpgrp(0) == os.getpgrp() else None
    except OSError:
        return None
