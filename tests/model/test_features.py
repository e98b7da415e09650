import numpy as np
import pandas as pd
import pytest

from mild_runtime.forecast.features import FEATURE_SPECS, WINDOW, no_history
from mild_training.dataset import Dataset
from mild_training.scaler import fit_scaler

PAPER_KPIS = [
    "cpu_pct",
    "ram_pct",
    "storage_pct",
    "snet",
    "sri",
    "api_latency",
    "analytics_tput",
    "telemetry_queue",
]


def features_of(spec_name, series):
    spec = FEATURE_SPECS[spec_name]
    history = np.concatenate((no_history(1), np.array(series, float)[:, None]))
    return pd.DataFrame(spec(history)[:, 0], columns=spec.names)


def test_the_papers_features_equal_pandas_rolling_statistics():
    series = pd.Series(np.random.default_rng(0).normal(50, 5, 80))
    series[[20, 21, 40]] = np.nan
    expected = {"value": series, "delta": series.diff()}
    for length in (5, 15):
        rolling = series.rolling(length, min_periods=1)
        expected |= {f"mean_{length}": rolling.mean(), f"std_{length}": rolling.std()}
    np.testing.assert_allclose(features_of("paper-1", series), pd.DataFrame(expected), rtol=1e-5)


def test_the_papers_kpis_give_38_standardised_features():
    data = Dataset(PAPER_KPIS, ["a"], np.random.default_rng(0).normal(9, 3, (300, 8)), [])
    features = data.features("paper-1")
    inputs = fit_scaler(data, features, "paper-1").apply(np, features)[data.usable]
    assert inputs.shape[1] == 38
    np.testing.assert_allclose(inputs.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(inputs.std(axis=0), 1, atol=1e-4)


def test_a_steady_ramp_has_trends_and_no_noise():
    last = features_of("multiscale-1", 2 * np.arange(60)).iloc[-1]
    assert last.filter(like="level").tolist() == [118, 111]
    # Twice the distance between the middles of each trend's two spans.
    assert last.filter(like="trend").tolist() == [2, 2, 2, 5, 10, 20, 4, 8, 40]
    assert last.filter(like="noise").tolist() == [0] * 5


def test_a_lost_sample_is_bridged_and_a_lost_kpi_is_masked():
    features = features_of("multiscale-1", [1, 2, 7] + [np.nan] * WINDOW)
    np.testing.assert_allclose(features["level_1"][:6], [1, 2, 7, 7, 7, np.nan])
    assert features.iloc[-1].isna().all()


def test_scaled_features_do_not_depend_on_a_kpis_unit():
    values = np.random.default_rng(0).lognormal(size=(400, 1))
    data = Dataset(["ms", "ns"], ["a"], values * [1, 1e6], [])
    features = data.features("multiscale-1")
    inputs = fit_scaler(data, features, "multiscale-1").apply(np, features)
    np.testing.assert_allclose(*np.split(inputs, 2, axis=1), atol=1e-3)


@pytest.mark.parametrize("level", [0, 0.1, 1e9])
def test_a_kpi_that_never_varied_in_training_is_ignored_later(level):
    data = Dataset(["flat"], ["a"], np.full((200, 1), level), [])
    features = data.features("multiscale-1")
    assert not fit_scaler(data, features, "multiscale-1").apply(np, features + 500).any()
