"""`mild lab up`, and the commands that reach into it."""

import json

import pandas as pd
import pytest
from lab.commands import lab_up, mild_lab

from mild_lab.faults import Fault
from mild_lab.lab import running_lab
from mild_lab.recorder import KPIS, SETTINGS, Recorder
from mild_lab.schedule import Episode
from mild_lab.waiting import wait_for


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with lab_up(tmp_path_factory.mktemp("up"), "--mode", "observe") as lab:
        yield lab


def test_an_injected_fault_reaches_the_packets_and_heals(lab):
    def round_trip_ms():
        said = lab.mild("exec", "--host", "backup", "ping", "-c3", "-i0.01", "-q", "10.0.0.52").stdout
        return float(said.split("=")[-1].split("/")[0])

    assert lab.mild("inject", "link_delay", "--size", "0.5", "--ramp", "0s", "--link", "s2:2").returncode == 0
    assert round_trip_ms() >= 135
    assert lab.mild("heal").returncode == 0
    assert round_trip_ms() < 135


def test_exec_keeps_arguments_status_and_folder(lab):
    done = lab.mild("exec", "sh", "-c", 'pwd; echo "$1"; ovs-vsctl list-br; exit 7', "sh", "a; $b")
    assert done.stdout.splitlines() == [str(lab.folder), "a; $b", "s1", "s2", "s3", "s4"]
    assert done.returncode == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inject cross_trafic", "did you mean 'cross_traffic'"),
        ("inject link_loss --link s4:1", "not one of the fault links: s1:1, "),
        ("inject slow_api --link s1:1", "on a host, not on a link"),
        ("inject slow_api --size nan", "size is above 0"),
        ("inject slow_api --ramp 5", "not a duration"),
        ("exec --host apy true", "did you mean 'api'"),
        ("heal --folder elsewhere", "no lab of yours is running in elsewhere"),
        ("up", "already running"),
        ("up --folder other --topology nowhere", "nowhere does not exist"),
        ("record mild-lab", "is not empty"),
    ],
)
def test_bad_input_is_refused_with_its_cause(lab, arguments, cause):
    done = mild_lab(lab.folder, *arguments.split())
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_recording_of_the_microservices_labels_a_co_drift(tmp_path):
    choked = Episode(0, 0, quiet=1, fault=Fault("slow_ingest", 3, 1), plateau=60, linger=9, fade=0)
    with running_lab("microservices", tmp_path / "lab", SETTINGS) as lab:
        wait_for(lambda: lab.rest.get("kpis")["kpis"]["cpu_pct"]["value"], "Prometheus to have rates")
        Recorder(lab, tmp_path, print).play(choked)
    table = pd.read_csv(tmp_path / "dataset.csv.gz", index_col="t")
    events = json.loads((tmp_path / "events_by_intent.json").read_text())
    assert list(table.columns) == KPIS
    assert table.notna().any().all()
    [cause], [victim] = events["telemetry"], events["api"]
    assert (cause["type"], victim["type"]) == ("slow_ingest_cause", "slow_ingest_victim")
    queue = table.telemetry_queue
    assert queue[cause["start"]] < 100 <= queue[cause["failure_time"]]
    assert queue[cause["end"]] < 100
    assert table.api_latency[victim["failure_time"]] >= 300
