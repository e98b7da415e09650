"""`mild train`, `predict`, `evaluate`, `explain` and `generate`, as a user runs them."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from model.support import TRAIN_UNTIL, mild

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import load_bundle, save_bundle
from mild_runtime.forecast.features import WARM_UP
from mild_training import variants
from mild_training.dataset import load_dataset
from mild_training.evaluation import BASELINES
from mild_training.export import to_onnx
from mild_training.generator import Benchmark
from mild_training.scoring import score
from mild_training.settings import DEFAULT, PAPER, PRESETS
from mild_training.train import describe, train

LIMITS = ["api=api_latency<40", "analytics=analytics_tput>42", "telemetry=telemetry_queue<20"]


def predict(tmp_path, rows, model, *options):
    rows.to_csv(tmp_path / "in.csv", index=False)
    mild("predict", tmp_path / "in.csv", "--model", model, "--out", tmp_path / "out.csv", *options)
    return pd.read_csv(tmp_path / "out.csv")


def with_events(dataset, tmp_path, change):
    folder = shutil.copytree(dataset, tmp_path / "changed")
    path = folder / "events_by_intent.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    return folder


def test_the_default_forecasts_unseen_failures_near_its_budget(dataset, model, table, tmp_path):
    out, data = predict(tmp_path, table, model), load_dataset([dataset])
    alert = out[[f"{intent}_alert" for intent in data.intents]].to_numpy(bool)
    figures = score(
        data, alert, out["root_cause"].map(data.intents.index).to_numpy(), data.rows_from(TRAIN_UNTIL)
    )
    assert figures["detection"] > 95 and figures["root_cause"] > 85 and figures["held"] > 95
    # Four days allow 12 false steps, which is two or three episodes, so the count is only good to twice that.
    assert figures["lead"] > 18 and figures["fp_per_day"] <= 2 * 3


def test_a_forecast_depends_on_no_later_row(model, table, tmp_path):
    short, long = (predict(tmp_path, table[:rows], model) for rows in (700, 1500))
    pd.testing.assert_frame_equal(short, long[:700], atol=2e-6)


def test_a_violation_needs_three_measured_steps_in_breach(model, table, tmp_path):
    rows = table[:9].assign(api_latency=[50, 50, 50, 1, 50, None, 50, 50, 50])
    out = predict(tmp_path, rows, model, "--objective", "api = api_latency < 45")
    np.testing.assert_array_equal(out["api_violated"], [0, 0, 1, 0, 0, np.nan, 0, 0, 1])


def test_timestamps_are_kept_and_another_step_is_refused(model, table, tmp_path):
    def stamped(step):
        return table[:30].drop(columns="t").assign(time=pd.date_range("2026-01-01", periods=30, freq=step))

    assert predict(tmp_path, stamped("5s"), model).loc[2, ["t", "time"]].tolist() == [
        2,
        "2026-01-01 00:00:10",
    ]
    with pytest.raises(InputError, match="step of 60 s, but the model was trained at 5 s"):
        predict(tmp_path, stamped("60s"), model)


def test_a_name_cannot_become_a_spreadsheet_formula(model, table, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    manifest = copy / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"api"', '"=1+1"'))
    out = predict(tmp_path, table[:2000], copy)
    assert "'=1+1_risk" in out and "'=1+1" in set(out["root_cause"])


def test_predict_refuses_to_run_without_a_model_or_over_its_input(dataset, model, tmp_path):
    with pytest.raises(InputError, match="nothing to forecast"):
        mild("predict", dataset, "--out", tmp_path / "out.csv")
    with pytest.raises(InputError, match="the table itself"):
        mild("predict", dataset, "--model", model, "--out", dataset / "dataset.csv")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, ["--until", 400], "too few failures"),
        ({"web": []}, [], "intent 'web' has 0"),
        ({"api": [{"start": 50_000, "failure_time": 50_010, "end": 50_011}]}, [], "outside the table"),
        ({}, ["--horizon", "30,30"], "--horizon"),
        ({}, ["--fp-budget", "nan"], "--fp-budget"),
        ({}, ["--preset", "best"], "no preset"),
        ({}, ["--kpi", "api_latncy"], "did you mean 'api_latency'"),
    ],
)
def test_train_refuses_bad_input_and_writes_nothing(dataset, tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        mild("train", with_events(dataset, tmp_path, change), "--out", tmp_path / "model", *options)
    assert not (tmp_path / "model").exists()


def test_train_names_the_extra_that_it_needs(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("mild_runtime.learning.job.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"mild-assurance\[train\]"):
        mild("train", dataset, "--out", tmp_path)


def test_features_restart_with_each_run(dataset, tmp_path):
    once, twice = load_dataset([dataset], 900), load_dataset([dataset, dataset], 900)
    np.testing.assert_array_equal(twice.features("multiscale-1")[-900:], once.features("multiscale-1"))
    assert twice.usable.sum() == 2 * once.usable.sum() and not twice.usable[-900 : -901 + WARM_UP].any()
    np.testing.assert_array_equal(twice.covered[-900:], once.covered)
    with pytest.raises(InputError, match="unknown intent 'web'"):
        load_dataset([dataset, with_events(dataset, tmp_path, {"web": []})])


def test_a_papers_model_repeats_and_exports_unchanged(dataset, tmp_path):
    data, settings = load_dataset([dataset], 5000), PRESETS["paper-sdn"]
    first, second = train(data, settings), train(data, settings)
    save_bundle(tmp_path, describe(first, data), to_onnx(first, len(data.kpis)))
    features = data.features("paper-1")
    for exported, trained in zip(load_bundle(tmp_path).score(features), second.scores(features), strict=True):
        np.testing.assert_allclose(exported, trained, atol=1e-4)


def test_evaluate_compares_every_baseline_and_draws(dataset, tmp_path):
    limits = [part for limit in LIMITS for part in ("--objective", limit)]
    options = ["--preset", "paper-sdn", "--until", 8000, "--split", 5000, "--compare", "baselines", *limits]
    methods = json.loads(mild("evaluate", dataset, *options, "--json", "--plots", tmp_path))["methods"]
    assert list(methods) == ["mild", *BASELINES]
    assert all(method["mean"]["detection"] > 50 for method in methods.values())
    assert methods["mild"]["mean"]["lead"] > methods["limit"]["mean"]["lead"]
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("lead.png", "codrift.png"))


def test_each_ablation_changes_something_of_its_own():
    for preset in (PAPER, DEFAULT):
        changed = [*variants.ablations(preset).values(), *variants.additions(preset).values()]
        assert len({preset, *changed}) == len(changed) + 1
    assert variants.sweeps(PAPER)["alpha 0.9"] == PAPER
    assert variants.sweeps(PAPER)["w_c 0.3"].loss == replace(PAPER.loss, cause=0.3)


def test_the_default_trains_on_the_papers_features(dataset):
    settings = variants.additions(DEFAULT)["paper's features"]
    model = train(
        load_dataset([dataset], 5000), replace(settings, regime=replace(settings.regime, steps=300))
    )
    assert model.held_out["detection"] > 50


def test_explain_blames_the_kpi_that_drifts(dataset, model, tmp_path):
    failure = next(f for f in load_dataset([dataset]).failures if f.intent == 1 and not f.victim)
    drawing = tmp_path / "why.svg"
    answer = json.loads(
        mild("explain", dataset, "--model", model, "--at", failure.failure, "--json", "--out", drawing)
    )
    assert (answer["intent"], max(answer["values"], key=answer["values"].get)) == (
        "analytics",
        "analytics_tput",
    )
    assert "analytics_tput" in drawing.read_text()
    assert "  api_latency" in mild("explain", dataset, "--model", model, "--intent", "api").splitlines()[1]


def test_the_generator_keeps_the_papers_mix():
    events = Benchmark(steps=100_000, intents=3, build_up=20, seed=0).events
    kinds = Counter(event.type for own in events.values() for event in own)
    causes = kinds.total() - kinds["codrift_victim"]
    assert [kinds[kind] / causes for kind in ("nonlinear", "codrift", "simple")] == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.05
    )
    assert kinds["codrift_victim"] == kinds["codrift"]


@pytest.mark.parametrize("intents", [1, 7])
def test_generate_takes_any_number_of_intents_and_overwrites_nothing(tmp_path, intents):
    mild("generate", "--out", tmp_path, "--steps", 5000, "--intents", intents)
    data = load_dataset([tmp_path])
    assert (len(data), len(data.intents), len(data.kpis)) == (5000, intents, 5 + intents)
    with pytest.raises(InputError, match="not an empty folder"):
        mild("generate", "--out", tmp_path)
