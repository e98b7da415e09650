"""The testbed, on real Open vSwitch, with Open vSwitch's own learning in place of a controller."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mild_lab.errors import LabError
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for
from mild_runtime.errors import InputError
from mild_runtime.network.description import Description

LINE = {
    "switches": {"left": {"dpid": 26}, "a-long-name-of1": {"dpid": 2}},
    "links": [{"ends": ["left:7", "a-long-name-of1:8"], "capacity": "2Mbit/s"}],
    "hosts": {
        "h1": {"at": "left:1", "ip": "10.0.0.1"},
        "h2": {"at": "a-long-name-of1:1", "ip": "10.0.0.2/24"},
    },
}


@pytest.fixture
def bed(tmp_path):
    with Testbed(Description.model_validate(LINE), tmp_path) as bed:
        for switch in bed.description.switches:
            bed.ofctl("add-flow", switch, "actions=normal")
        wait_for(lambda: reaches(bed), "the first ping")
        yield bed


def reaches(bed):
    return bed.succeeds(["ping", "-c1", "-W0.5", "10.0.0.2"], "h1")


def ping(bed, *flags):
    """Loss in percent, and the shortest and longest round trip in ms."""
    said = bed.run(["ping", "-q", "-W1", *flags, "10.0.0.2"], "h1")
    shortest, _, longest, _ = map(float, re.search(r"= (\S+) ms", said)[1].split("/"))
    return float(re.search(r"([\d.]+)% packet loss", said)[1]), shortest, longest


def test_bridges_have_the_files_dpids_and_port_numbers(bed):
    shown = bed.ofctl("show", "left")
    assert "dpid:000000000000001a" in shown
    assert " 7(left-eth7)" in shown


def test_a_link_queues_at_its_capacity(bed):
    _, _, longest = ping(bed, "-c30", "-l30", "-s1400")
    assert longest > 100  # 30 frames take 173 ms at 2 Mbit/s.


def test_a_link_delays_loses_and_goes_down(bed):
    wire = bed.wire("left:7")
    wire.set_delay(0.03)
    loss, shortest, _ = ping(bed, "-c10", "-i0.01")
    assert loss == 0
    assert shortest >= 60
    wire.set_delay(0)
    wire.set_loss(20)
    assert 20 < ping(bed, "-c200", "-i0.002")[0] < 52  # 36% of round trips.
    wire.set_loss(0)
    assert ping(bed, "-c50", "-i0.002")[0] == 0
    wire.set_up(False)
    assert not reaches(bed)
    wire.set_up(True)
    wait_for(lambda: reaches(bed), "the link to carry traffic again")


def test_a_host_moves(bed):
    bed.move_host("h2", "left:3")
    bed.wire("left:7").set_up(False)
    wait_for(lambda: bed.succeeds(["ping", "-c1", "-W0.5", "10.0.0.1"], "h2"), "a ping from the new port")
    assert " 3(left-eth3)" in bed.ofctl("show", "left")


def test_processes_take_signals_and_failures_say_why(bed):
    sleeper = bed.spawn(["sleep", "600"], "h1")
    assert sleeper.poll() is None
    sleeper.kill()
    assert sleeper.wait() == -signal.SIGKILL
    with pytest.raises(LabError, match="nowhere is not a bridge"):
        bed.ofctl("show", "nowhere")


def processes_in(pid_namespace):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/pid"):
        try:
            state = (link.parents[1] / "stat").read_text().rpartition(") ")[2][0]
            found += [link] if str(link.readlink()) == pid_namespace and state != "Z" else []
        except OSError:
            continue
    return found


def test_nothing_outlives_an_owner_that_is_killed(tmp_path):
    program = f"""
import pathlib, time
from mild_lab.testbed import Testbed
from mild_runtime.network.description import Description
with Testbed(Description.model_validate({LINE!r}), pathlib.Path({str(tmp_path)!r})) as bed:
    bed.spawn(["sleep", "600"], "h1")
    print(bed.run(["readlink", "/proc/self/ns/pid"]).strip(), flush=True)
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as owner:
        pid_namespace = owner.stdout.readline().strip()
        running = processes_in(pid_namespace)
        seen_outside = [Path("/sys/class/net/left").exists(), Path("/run/netns/h1").exists()]
        owner.kill()
    assert len(running) >= 4
    assert not any(seen_outside)
    wait_for(lambda: not processes_in(pid_namespace), "the lab's processes to end")


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ({"h1\nlink del x": {"at": "left:1", "ip": "10.0.0.1"}}, "cannot use the name"),
        ({name: {"at": "left:1", "ip": "10.0.0.1"} for name in "ab"}, "both at left:1"),
    ],
)
def test_what_linux_cannot_build_is_refused(tmp_path, hosts, cause):
    with pytest.raises(InputError, match=cause):
        Testbed(Description.model_validate(LINE | {"hosts": hosts}), tmp_path)
