"""The closed-loop benchmark: its draws, its judgement, its figures and its commands."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from mild_cli.main import app
from mild_lab.bench.arms import KNOBS, TUNED, Arm, Trend, tuned_arms
from mild_lab.bench.cases import draw_case, judge
from mild_lab.bench.closed_loop import played_runs, simulated_runs
from mild_lab.bench.report import summarise
from mild_lab.bench.scenarios import FIXABLE, SCENARIOS
from mild_lab.bench.sites import Backbone, LabGround
from mild_lab.bench.trial import Trial, simulate, violations
from mild_lab.bench.tuning import Tuner, draw_history
from mild_lab.labels import Goal
from mild_lab.sim.abilene import load_abilene
from mild_runtime.errors import InputError
from mild_runtime.intents.objective import Objective
from mild_runtime.remediation.policy import load_policy
from mild_runtime.shipped import shipped_folder
from mild_training.dataset import load_dataset

# A triangle with a spur, in the form of the Abilene files.
LINKS = [(0, 1, 10), (1, 2, 10), (0, 2, 15), (2, 3, 10)]


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def abilene(tmp_path):
    rows = [f"0\t{a}\t{b}\t{weight}\t1000000" for *ends, weight in LINKS for a, b in (ends, ends[::-1])]
    (tmp_path / "Abilene").write_text("\n".join(["Node_num: 4\tEdge_num: 8", "Link_index\tSource", *rows]))
    np.savetxt(tmp_path / "AbileneTM.gz", np.random.default_rng(0).uniform(2e6, 4e6, (30, 16)))
    return tmp_path


def test_the_command_runs_every_arm_in_every_scenario(tmp_path):
    plot = tmp_path / "plot.png"
    report = json.loads(bench("closed-loop", "--seed", 1000, "--seeds", 1, "--json", "--plot", plot))
    arms = report["arms"]
    assert list(arms) == ["none", "reactive", "utilisation", "predict_linear", "mild"]
    assert all(list(arm["scenarios"]) == list(SCENARIOS) for arm in arms.values())
    assert arms["none"]["violation_s"] > arms["reactive"]["violation_s"] > arms["mild"]["violation_s"]
    assert arms["none"]["actions"] == arms["mild"]["scenarios"]["cpu_starvation"]["actions"] == 0
    assert arms["mild"]["scenarios"]["congestion_no_detour"]["limited_mbit"] > 0
    runs = {(run["scenario"], run["arm"]): run for run in report["runs"]}
    assert all(20 <= runs[scenario, "none"]["first_violation"] <= 90 for scenario in FIXABLE)
    assert [runs[scenario, "mild"]["approved"][0][0] for scenario in FIXABLE] == [
        "reroute",
        "limit",
        "reroute",
    ]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_episodes_that_are_played_elsewhere_are_the_same_and_judged_alike():
    arms = [Arm("none"), Arm("reactive")]
    with ThreadPoolExecutor(1) as pool:
        plan = (LabGround(), ["loss"], range(1000, 1001), arms, pool)
        runs = list(played_runs(*plan, simulate))
        assert runs[1]["actions"] == 1
        assert runs[1] == list(simulated_runs(*plan))[1]


def test_an_approval_comes_five_steps_after_the_suggestion():
    case = draw_case(LabGround(), "congestion", "test")
    third_breach = case.untouched.violation_steps[2]
    assert simulate(case.episode, Arm("reactive", {"for": 3})).actions == [("reroute", third_breach + 5)]


@pytest.mark.parametrize(
    "arm",
    [
        Arm("utilisation", {"load": 60, "hold": 1}),
        Arm("predict_linear", {"ahead": 45, "window": 20, "hold": 1, "intents": 1}),
    ],
    ids=lambda arm: arm.name,
)
def test_a_baseline_acts_before_the_breach(arm):
    case = draw_case(LabGround(), "congestion", "test")
    outcome = judge(simulate(case.episode, arm), case.untouched)
    assert (outcome.violation_s, outcome.actions, outcome.needless) == (0, 1, 0)


def test_a_trend_extends_the_line_through_the_values_in_its_window():
    trend = Trend("x", window=4, ahead=10).follower()
    rows = [{"x": 999}, {"x": 2}, {}, {"x": 6}, {"x": 8}]
    assert [trend(row) for row in rows][::4] == pytest.approx([np.nan, 28], nan_ok=True)


def test_violation_is_every_step_of_a_long_enough_run_of_breaches():
    values = [9, 9, 1, 9, None, 9, 9, 1]
    rows = {step: {"x": value} for step, value in enumerate(values)}
    assert violations(Goal(Objective.parse("x < 5"), 3), rows) == [3, 4, 5, 6]


@pytest.mark.parametrize(
    ("without", "with_action", "needless", "harmful"),
    [
        ((60, 0), (8, 0), 0, 0),
        ((3, 0), (0, 0), 0, 0),
        ((0, 0), (0, 0), 1, 0),
        ((60, 0), (57, 0), 1, 0),
        ((60, 0), (0, 20), 0, 1),
    ],
)
def test_an_action_is_judged_against_doing_nothing(without, with_action, needless, harmful):
    def trial(lengths, actions):
        return Trial({name: list(range(n)) for name, n in zip("ab", lengths, strict=True)}, actions, 0, 0)

    outcome = judge(trial(with_action, [("reroute", 5)]), trial(without, []))
    assert (outcome.needless, outcome.harmful) == (needless, harmful)


def test_figures_are_over_seeds_and_a_miss_is_reported():
    def run(seed, scenario, arm):
        seconds = {"none": 60, "reactive": 9, "mild": 2 * seed}.get(arm, 3) if scenario == "loss" else 500
        wrong = int(scenario != "loss" and arm != "none")
        figures = {
            "violation_s": seconds,
            "actions": wrong,
            "needless": wrong,
            "harmful": 0,
            "limited_mbit": 0,
        }
        return {"seed": seed, "scenario": scenario, "arm": arm, **figures}

    scenarios = ("loss", "cpu_starvation", "two_faults")
    report = summarise([run(seed, name, arm) for seed in range(3) for name in scenarios for arm in KNOBS])
    mild = report["arms"]["mild"]
    assert (mild["violation_s"], mild["ci95"]["violation_s"], mild["needless"]) == (2, [0, 4], 3)
    assert list(report["targets"].values()) == [True, True, False, False, True, False]


def test_tuning_charges_a_setting_what_the_closed_loop_would():
    past = [draw_history(None, scenario, "test") for scenario in ("congestion", "loss", "benign_mimic")]
    tuner = Tuner(past)
    eager = Arm("predict_linear", {"ahead": 300, "window": 5, "hold": 1, "intents": 3})
    for arm in (*tuned_arms()[1:], eager):
        outcomes = [judge(simulate(case.episode, arm), case.untouched) for case, _ in past]
        violation, needless = tuner.figures(arm)
        assert violation == pytest.approx(sum(each.violation_s for each in outcomes), abs=3)
        assert needless == sum(each.needless for each in outcomes)
    assert tuner.tune(Arm("utilisation"), print)["load"] < 95


def test_the_shipped_settings_are_among_those_that_tuning_tries():
    for arm, knobs in json.loads(TUNED.read_text()).items():
        assert knobs.keys() == KNOBS[arm].keys()
        assert all(value in KNOBS[arm][knob] for knob, value in knobs.items())
    assert tuned_arms()[-1].knobs.items() <= load_policy().model_dump().items()


@pytest.mark.parametrize(("scenario", "action"), [("loss", "reroute"), ("congestion_no_detour", "limit")])
def test_a_backbone_carries_its_demand_and_is_remedied(abilene, scenario, action):
    case = draw_case(Backbone(*load_abilene(abilene)), scenario, "test")
    demand = case.episode.site.demand
    # The spur carries everything that goes to its end, and is the busiest link.
    to_spur = [index for index, (_, destination) in enumerate(demand.pairs) if destination == "site-n3"]
    assert np.median(demand.bits_per_second[:, to_spur].sum(axis=1)) == pytest.approx(0.5e9, rel=0.1)
    trial = simulate(case.episode, Arm("reactive"))
    assert trial.actions[0][0] == action
    assert len(trial.violation_steps) < len(case.untouched.violation_steps)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        ("1 2 3\n", "rows have 3 numbers, not 16"),
        ("1 " * 16 + "\n" + "1 " * 15 + "\n", "row 2 has a missing"),
        ("1 " * 15 + "-1\n", "row 1 has a missing, negative"),
        ("one " * 16, "expected rows of 16 numbers"),
        ("", "expected rows of 16 numbers"),
    ],
)
def test_bad_matrices_are_refused(abilene, matrices, message):
    (abilene / "AbileneTM").write_text(matrices)
    with pytest.raises(InputError, match=f"AbileneTM: {message}"):
        bench("closed-loop", "--abilene", abilene)


def test_bad_options_are_refused(abilene):
    with pytest.raises(InputError, match="did you mean 'loss'"):
        bench("closed-loop", "--scenario", "los")
    with pytest.raises(InputError, match="at most one of"):
        bench("closed-loop", "--lab", "--abilene", abilene)
    with pytest.raises(InputError, match="no link with a way round it"):
        bench("planning", "microservices")


def test_a_model_of_another_site_is_refused(tmp_path):
    manifest = shutil.copytree(shipped_folder("models") / "edge_cloud", tmp_path / "model") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"ram_pct"', '"fan_speed"'))
    with pytest.raises(InputError, match="which has no fan_speed"):
        bench("closed-loop", "--model", tmp_path / "model")


def test_planning_is_timed():
    times = json.loads(bench("planning", "edge_cloud", "--seeds", 1))
    assert times["plan_ms"]["most"] > 0


def test_a_simulated_recording_can_be_trained_on(tmp_path):
    bench("record", tmp_path / "run", "--steps", 900)
    data = load_dataset([tmp_path / "run"])
    assert len(data) >= 900
    assert data.failures
