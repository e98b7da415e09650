"""Runs `mild lab` as a user would."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mild_lab.rest import Rest

MILD = Path(sys.executable).with_name("mild")


def mild_lab(folder, *arguments, mild=MILD):
    return subprocess.run([mild, "lab", *arguments], cwd=folder, capture_output=True, text=True)


@dataclass
class RunningLab:
    folder: Path
    program: Path
    rest: Rest

    def mild(self, *arguments):
        return mild_lab(self.folder, *arguments, mild=self.program)


@contextmanager
def lab_up(folder, *arguments, mild=MILD):
    """Ends the lab with Ctrl-C, which must go quietly."""
    options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([mild, "lab", "up", *arguments], **options) as up:
        try:
            said = up.stdout.readline() + up.stdout.readline()
            found = re.fullmatch(r"REST API +(\S+)\nToken +(.+)\n", said)
            assert found, up.stderr.read()
            yield RunningLab(folder, mild, Rest(found[1], Path(found[2])))
            up.send_signal(signal.SIGINT)
            assert (up.communicate(timeout=30)[1], up.returncode) == ("", 0)
        finally:
            up.kill()
