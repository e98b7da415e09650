"""The deployed model, as the controller drives it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shap
from model.support import TRAIN_UNTIL, mild

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle
from mild_runtime.forecast.features import WARM_UP, WINDOW
from mild_runtime.forecast.forecaster import Forecaster
from mild_runtime.forecast.shapley import shapley_values
from mild_training.dataset import load_dataset


@pytest.fixture(scope="module")
def data(dataset):
    return load_dataset([dataset])


@pytest.fixture(scope="module")
def failure(data):
    """An unseen failure of api alone, after a calm spell."""
    return next(
        f
        for f in data.failures
        if f.intent == 0
        and f.start > TRAIN_UNTIL
        and data.healthy[f.start - 60 : f.start].all()
        and data.covered[f.failure].sum() == 1
    )


def run(forecaster, rows):
    return [forecaster.step(row) for row in rows.to_dict("records")]


def alerts(forecast):
    return any(intent.alert for intent in forecast.intents.values())


def test_training_replay_and_live_steps_agree(bundle, model, dataset, table, tmp_path):
    rows = table[TRAIN_UNTIL : TRAIN_UNTIL + 1300].set_index("t")
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.03)
    rows.iloc[700:770] = np.nan
    rows[rows.columns[::-1]].to_csv(tmp_path / "dataset.csv")
    (tmp_path / "events_by_intent.json").write_text('{"api": []}')
    mild("predict", tmp_path, "--model", model, "--out", tmp_path / "out.csv", "--details")
    replayed, seen = pd.read_csv(tmp_path / "out.csv"), []

    def spy(features):
        seen.append(features)
        return bundle.score(features)

    live = run(Forecaster(Bundle(bundle.manifest, spy)), rows)
    in_training = load_dataset([tmp_path]).features(bundle.manifest.feature_spec)
    np.testing.assert_allclose(np.concatenate(seen), in_training, rtol=1e-6, atol=1e-9)
    assert replayed["root_cause"].tolist() == [f.intents["api"].root_cause for f in live]
    assert replayed["cause_unclear"].tolist() == [f.intents["api"].cause_unclear for f in live]
    assert replayed["blind"].tolist() == [f.intents["api"].blind is not None for f in live]
    for name in bundle.manifest.intents:
        own = [f.intents[name] for f in live]
        assert replayed[f"{name}_alert"].tolist() == [f.alert for f in own]
        assert replayed[f"{name}_stage"].fillna("").tolist() == [f.stage or "" for f in own]
        np.testing.assert_allclose(replayed[f"{name}_risk"], [f.risk for f in own], atol=1e-5)
    assert any(map(alerts, live))


def test_a_cold_start_warns_names_the_cause_and_clears(bundle, table, failure):
    start = failure.start - 30
    forecasts = dict(enumerate(run(Forecaster(bundle), table[start : failure.end + 15]), start))
    assert "warming up" in forecasts[start + WARM_UP - 2].intents["api"].blind
    assert forecasts[start + WARM_UP - 1].intents["api"].blind is None
    assert not any(alerts(forecasts[t]) for t in range(start, failure.start))
    assert all(forecasts[t].intents["api"].alert for t in range(failure.failure - 10, failure.failure))
    last = forecasts[failure.failure]
    assert (last.intents["api"].root_cause, last.intents["api"].cause_unclear) == ("api", False)
    assert (last.intents["api"].stage, last.intents["api"].time_to_failure) == ("imminent", (0, 10))
    assert not alerts(forecasts[failure.end + 14])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
def test_losing_any_one_kpi_raises_no_alert(bundle, table, failure, bad):
    for kpi in bundle.manifest.kpis:
        rows = table[failure.start - 60 : failure.start].copy()
        rows.loc[failure.start - 40 :, kpi] = bad
        forecasts = run(Forecaster(bundle), rows)
        assert forecasts[-1].intents["api"].blind is None
        assert not any(map(alerts, forecasts))


def test_a_blind_step_does_not_alert_and_good_data_recovers(bundle, table, failure):
    forecaster = Forecaster(bundle)
    before = run(forecaster, table[failure.start - 30 : failure.failure - 2])[-1]
    blind = forecaster.step({"cpu_pct": 50, "unrelated": 1})
    assert "api_latency" in (why := blind.intents["api"].blind) and "cpu_pct" not in why
    assert alerts(before) and not alerts(blind)
    assert blind.intents["api"].risk == before.intents["api"].risk
    assert alerts(run(forecaster, table[failure.failure - 1 : failure.failure])[0])
    for _ in range(WINDOW):
        forecaster.step({})
    after = run(forecaster, table[failure.start - 30 : failure.start])
    assert "warming up" in after[0].intents["api"].blind and after[-1].intents["api"].blind is None
    assert not any(map(alerts, after))


def test_explanations_equal_the_shap_packages(bundle, data, failure):
    forecaster = Forecaster(bundle)
    replay = forecaster.replay(data.values[failure.start - 60 : failure.failure])
    explanation = forecaster.explain("api")
    features = data.features(bundle.manifest.feature_spec)[failure.failure - 1]

    def risk(shown):
        return bundle.score(np.where(shown[:, :, None] > 0, features, np.nan))[0][:, 0, 0]

    expected = shap.KernelExplainer(risk, np.zeros((1, 8))).shap_values(np.ones(8), l1_reg=False)
    assert list(explanation.values.values()) == pytest.approx(expected, abs=1e-5)
    assert sum(explanation.values.values()) == pytest.approx(
        explanation.risk - explanation.baseline, abs=1e-5
    )
    assert explanation.risk == pytest.approx(replay.risk[-1, 0], abs=0.05)
    assert max(explanation.values, key=explanation.values.get) == "api_latency"
    with pytest.raises(InputError, match="no intent 'web'"):
        forecaster.explain("web")


def test_sampled_shapley_values_add_up_and_are_close():
    # Each player adds its own number, and the first three earn 3 more together: 1 each.
    own = np.linspace(0, 1, 20)
    values = shapley_values(lambda members: members @ own + 3 * members[:, :3].all(axis=1), 20)
    assert values.sum() == pytest.approx(own.sum() + 3)
    assert values == pytest.approx(own + (np.arange(20) < 3), abs=0.3)


def test_the_controllers_side_needs_neither_pandas_nor_jax():
    program = (
        "import sys, mild_runtime.forecast.forecaster; sys.exit(bool({'pandas', 'jax'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
