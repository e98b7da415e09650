"""The script behind `make install`, on a machine where it may not install."""

import shutil
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "system-packages"


def test_it_prints_the_line_to_run(tmp_path):
    (tmp_path / "id").symlink_to(shutil.which("id"))
    lacking_apt_and_prometheus = {"PATH": str(tmp_path), "PYTHON": sys.executable}
    done = subprocess.run([SCRIPT], env=lacking_apt_and_prometheus, capture_output=True, text=True)
    assert done.returncode == 1
    line = done.stderr.splitlines()[-1].split()
    assert line[:7] == ["sudo", "apt-get", "update", "&&", "sudo", "apt-get", "install"]
    assert "prometheus" in line
    assert "mininet" not in line
