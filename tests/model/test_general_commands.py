"""`mild predict` and `mild explain` with no model, and `mild general`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model.support import mild

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import load_general
from mild_runtime.forecast.watch import Watch
from mild_runtime.intents.objective import Objective
from mild_training.dataset import Dataset, Failure, load_dataset
from mild_training.general.held_out import compare, held_out_runs
from mild_training.general.outside import count_incidents, score_events
from mild_training.general.runs import NEVER, Disturbance, Run
from mild_training.scoring import score

RECORDINGS = Path(__file__).parents[2] / "recordings/edge_cloud"
LIMITS = {"api": "api_latency<42", "analytics": "analytics_tput>42", "telemetry": "telemetry_queue<20"}
OBJECTIVES = [part for name, text in LIMITS.items() for part in ("--objective", f"{name}={text}")]


def test_predict_needs_only_objectives(dataset, tmp_path):
    mild("predict", dataset, *OBJECTIVES, "--details", "--out", tmp_path / "out.csv")
    out, data = pd.read_csv(tmp_path / "out.csv"), load_dataset([dataset])
    alert = out[[f"{intent}_alert" for intent in data.intents]].to_numpy(bool)
    figures = score(data, alert, out["root_cause"].map(data.intents.index).to_numpy(), data.rows_from(3000))
    assert figures["detection"] > 90 and figures["root_cause"] > 80 and figures["lead"] > 12
    assert (out["api_ttf_low"].notna() == (out["api_alert"] == 1)).all()
    objectives = {name: Objective.parse(text) for name, text in LIMITS.items()}
    assert score_events(load_general(), data, objectives, data.rows_from(3000)) == figures


def test_the_general_model_forecasts_what_the_site_model_does_not(model, table, tmp_path):
    table[:300].to_csv(given := tmp_path / "in.csv", index=False)
    mild("predict", given, "--model", model, "--objective", "cpu=cpu_pct<90", "--out", tmp_path / "out.csv")
    out = pd.read_csv(tmp_path / "out.csv")
    assert out["cpu_risk"].any() and out["api_risk"].any() and out["root_cause"].notna().all()


def test_explain_needs_only_objectives(table, tmp_path):
    table[:3000].to_csv(given := tmp_path / "in.csv", index=False)
    explanation = json.loads(
        mild("explain", given, *OBJECTIVES, "--context", "sri", "--intent", "api", "--json")
    )
    assert max(explanation["values"], key=explanation["values"].get) == "api_latency"
    with pytest.raises(InputError, match="no column of numbers named 'cpu'"):
        mild("explain", given, *OBJECTIVES, "--context", "cpu")


def test_labels_come_from_what_was_measured():
    cause, victim = np.zeros((2, 100))
    cause[40:50] = victim[45:50] = victim[80:82] = 9
    watches = {name: Watch(Objective(name, "<", 5)) for name in "ab"}
    disturbances = [Disturbance(20, 50, ("a", "b"), None), Disturbance(70, 90, ("b",), "b")]
    wait, blamed, _ = Run({"a": cause, "b": victim}, watches, disturbances).labels()
    assert wait[:, [19, 20, 42, 49, 50, 75]].tolist() == [
        [NEVER, 22, 0, 0, NEVER, NEVER],
        [NEVER, 27, 5, 0, NEVER, NEVER],
    ]
    assert blamed[0, 20:50].all() and not blamed[1].any()


def test_an_incident_is_false_unless_labelled_or_breached():
    values = np.random.default_rng(0).normal(0, 0.01, (1000, 3))
    values[100] = 1
    values[800:840] += np.linspace(0, 1, 40)[:, None] * [1.9, 3, 0]
    values[900:940, 2] += np.linspace(0, 1.9, 40)
    data = Dataset(list("abc"), ["server"], values, [Failure(0, 930, 930, 940, False)])
    assert count_incidents(load_general(), data, range(500, 1000)) == (1, 2, 1500)


def test_it_warns_in_time_more_often_than_predict_linear_on_the_held_out_lab_runs():
    runs = held_out_runs(0, sorted(RECORDINGS.glob("held-out-*")))["recorded"]
    ours, rival = compare(load_general(), runs).values()
    assert ours["detection"] > rival["detection"] and ours["root_cause"] > 80


def test_a_small_build_gives_a_bundle_that_has_learned(tmp_path):
    mild("general", "build", RECORDINGS / "train-01", "--out", tmp_path, "--scale", 0.005)
    ours, _ = compare(
        load_general(tmp_path), held_out_runs(0, [RECORDINGS / "train-01"])["recorded"]
    ).values()
    assert ours["detection"] > 30 and ours["false_episodes_per_day"] < 50
