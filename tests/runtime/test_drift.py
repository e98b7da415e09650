"""The detectors, the phases that intents get from them, and the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from mild_cli.drift_commands import bench, commands
from mild_lab.drift.comparison import tune
from mild_lab.drift.scoring import Labelled, accuracy, count, event_f1
from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.detectors import make_detector
from mild_runtime.drift.phases import Phases
from mild_runtime.intents.compliance import Compliance, State
from mild_runtime.intents.config import Config
from mild_runtime.intents.objective import Objective

RECORDINGS = Path(__file__).parents[2] / "recordings" / "drift"
DAY = 288


def noise(steps, series=8):
    return 30 + np.random.default_rng(0).normal(size=(steps, series))


def ramp(steps, start, slope):
    return slope * np.clip(np.arange(steps) - start, 0, None)[:, None]


def watcher(series, name="envelope", objective=None):
    return make_detector(DetectorName(name), [objective and Objective.parse(objective)] * series, 86400 / DAY)


def marks(rows, name="envelope", objective=None):
    return watcher(rows.shape[1], name, objective).feed(rows, 0)


@pytest.mark.parametrize("name", DetectorName)
def test_each_detector_sees_a_rise_and_gives_the_same_marks_live(name):
    rows = noise(150, 1) + ramp(150, 100, 0.6)
    rows[[70, 140], 0] = np.nan, np.inf
    whole, live = marks(rows, name), watcher(1, name)
    assert not whole[:60].any() and whole[60:100].mean() < 0.5
    assert whole[130:140].all() and not whole[[70, 140]].any()
    assert (np.vstack([live.feed(row[None], t) for t, row in enumerate(rows)]) == whole).all()


@pytest.mark.parametrize("name", DetectorName)
def test_a_flat_series_drifts_only_when_it_moves_towards_its_limit(name):
    rows = np.full((100, 2), 100.0)
    rows[78:] += [-30, 30]
    found = marks(rows, name, "rate > 10")
    assert not found[:78].any() and found[-1].tolist() == [True, False]


def test_steady_noise_is_left_alone_whatever_its_units():
    rows = noise(3000)
    assert marks(rows).mean() < 0.001
    rows += ramp(3000, 2000, 0.01)
    assert (marks(rows * 2.0**40) == marks(rows * 2.0**-40)).all()


def test_a_series_is_judged_within_sixty_steps_of_its_first_value():
    age = np.arange(120)[:, None] - np.arange(60)
    rows = np.where(age < 0, np.nan, noise(120, 60) + 30 * (age >= 60))
    assert marks(rows)[age == 60].all()


def test_a_degradation_over_weeks_is_never_learned():
    found = marks(noise(30 * DAY) + ramp(30 * DAY, 3 * DAY, 0.3 / DAY))
    assert found[14 * DAY :].all()


def test_a_daily_cycle_is_normal_and_a_rise_at_night_is_not():
    rows = noise(9 * DAY) + 15 * np.sin(2 * np.pi * np.arange(9 * DAY) / DAY)[:, None]
    night = 8 * DAY + 190
    rows[night : night + 50] += 8
    found = marks(rows)
    assert found[3 * DAY : night].mean() < 0.01
    assert found[night + 20 : night + 50].all()


def test_a_fault_that_was_repaired_is_seen_again_but_a_burst_becomes_normal():
    rows = noise(3000, 2)
    for start in (600, 1300, 2100, 2800):
        rows[start : start + 100] += np.c_[np.linspace(0, 20, 100), np.full(100, 20)]
    found = marks(rows)
    assert found[610:700, 1].all()
    assert found[2850:2900, 0].all() and not found[2800:, 1].any()


def test_what_broke_the_objective_is_not_learned():
    rows = noise(2000, 1)
    rows[600:650] += 40
    rows[1500:1550] += 15
    assert marks(rows, objective="latency < 60")[1510:1550].all()
    assert not marks(rows)[1500:].any()


def phases(**intents):
    declared = {
        name: {"objective": "path_delay < 60", "traffic": {"tcp_port": 80}, **own}
        for name, own in intents.items()
    }
    return Config.model_validate({"step": "1s", "intents": declared})


def feed(watching, names, values, start, state=State.COMPLIANT):
    for t, value in enumerate(values, start):
        of = watching.step(dict.fromkeys(names, Compliance(state, "why", 0, value)), t)
    return {name: drift.phase for name, drift in of.items()}


def test_an_intent_is_fulfilled_then_drifting_then_failed_and_keeps_its_past_over_a_reload():
    watching = Phases(phases(a={}, b={"drift": "DBSCAN"}))
    assert feed(watching, "ab", noise(78)[:, 0], 0) == {"a": "fulfilled", "b": "fulfilled"}
    watching.reconfigure(phases(c={}, b={"drift": "dbscan"}, a={"priority": 3}))
    assert feed(watching, "abc", [45] * 9, 78) == {"a": "drifting", "b": "drifting", "c": "fulfilled"}
    assert (watching.of["a"].since, watching.of["b"].detector) == (78, "dbscan")
    assert feed(watching, "abc", [None], 87, State.UNKNOWN)["a"] == "unknown"
    assert feed(watching, "abc", [70], 88, State.VIOLATED)["a"] == "failed"


def test_an_added_intent_is_warmed_from_history_without_disturbing_the_others():
    watching, aside = Phases(phases(a={}, b={})), Phases(phases(b={}))
    feed(watching, "ab", noise(17)[:, 0], 1000)
    aside.prime(["b.path_delay"], noise(305, 1), 1016)
    watching.inherit(aside)
    assert feed(watching, "ab", noise(20)[:, 1], 1017) == {"a": "fulfilled", "b": "fulfilled"}
    assert feed(watching, "ab", [45], 1037) == {"a": "fulfilled", "b": "drifting"}


def test_the_command_marks_a_table(tmp_path):
    table = pd.DataFrame(noise(200, 2) + ramp(200, 120, 1) * [1, 0], columns=["queue", "cpu"])
    table.to_csv(tmp_path / "in.csv", index_label="t")
    for options in ([], ["--detector", "K-Means"]):
        arguments = [str(tmp_path / "in.csv"), "--out", str(tmp_path / "out.csv"), *options]
        assert CliRunner().invoke(commands, arguments).exit_code == 0
        written = pd.read_csv(tmp_path / "out.csv")
        assert list(written) == ["t", "queue_drift", "cpu_drift"]
        assert written.iloc[-1].tolist() == [199, 1, 0]
    assert "choose from" in str(CliRunner().invoke(commands, [*arguments, "--detector", "x"]).exception)


def test_the_command_keeps_unnamed_times_and_names_a_kpi_without_data(tmp_path):
    times = pd.date_range("2026-03-14", periods=80, freq="min")
    pd.DataFrame({"queue": 1.0, "cpu": np.nan}, times).to_csv(tmp_path / "in.csv")
    result = CliRunner().invoke(commands, [str(tmp_path / "in.csv"), "--out", str(tmp_path / "out.csv")])
    assert "no data, so not judged: 'cpu'" in result.stderr
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["t", "time", "queue_drift", "cpu_drift"]
    assert written.iloc[-1].tolist() == [79, "2026-03-14 01:19:00", 0, 0]


def test_events_and_false_episodes_are_counted_as_documented():
    found = np.zeros((200, 1), bool)
    found[[5, 40, 52, 65, 104]] = True
    tally = count(found, Labelled(found, [[(0, 9), (100, 109), (150, 159)]], 30, None))
    assert (tally["windows"], tally["found"], tally["delay"], tally["false_episodes"]) == (2, 1, 4, 2)
    assert (event_f1(tally), accuracy(tally)) == (2 / 5, 1 - 22 / 170)


def test_tuning_never_scores_a_set_with_its_own_best_settings():
    rows = np.tile([29.0, 31.0], 48)[:, None] + 1.25 * (np.arange(96) >= 78)[:, None]
    sets = [Labelled(rows, [[(78, 95)]], 60, None), Labelled(rows, [[]], 60, None)]
    figures = tune(DetectorName.GREEDY, sets, accuracy)
    assert (figures["found"], figures["false_episodes"]) == (0, 1)


def test_the_default_halves_the_errors_of_dbscan_on_the_recorded_experiment():
    folders = [str(folder) for folder in sorted(RECORDINGS.glob("held-out-*"))]
    arguments = ["drift", *folders, "--detector", "envelope", "--detector", "dbscan", "--json"]
    figures = json.loads(CliRunner().invoke(bench, arguments).stdout)
    assert figures["envelope"]["accuracy"] >= 0.95
    assert figures["envelope"]["errors"] <= figures["dbscan"]["errors"] / 2
