"""What ships in deploy/, checked by the tools that read it."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.parametrize(
    "command",
    [
        "promtool check config --lint-fatal prometheus/prometheus.yml",
        "promtool test rules prometheus/rules.test.yml",
        "amtool check-config alertmanager/alertmanager.yml",
    ],
)
def test_the_tools_accept_the_files(command):
    subprocess.run(command.split(), cwd=DEPLOY, check=True)


def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/mild.service").read_text()
    (tmp_path / "mild.service").write_text(unit.replace("/opt/mild/bin", sysconfig.get_path("scripts")))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "mild.service"], capture_output=True)
    assert done.returncode == 0 and b"mild.service" not in done.stderr, done.stderr
