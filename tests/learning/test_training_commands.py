"""`mild train` with no event file, and from an earlier model."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from model.support import mild

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import load_bundle
from mild_runtime.forecast.features import FEATURE_SPECS
from mild_runtime.shipped import locate
from mild_training.dataset import Dataset
from mild_training.fine_tuning import Source
from mild_training.generator import Benchmark
from mild_training.network import new_layer, new_network, predict_rows
from mild_training.settings import DEFAULT

OBJECTIVES = "--objective", "api=api_latency<45", "--objective", "telemetry=telemetry_queue<25"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    Benchmark(steps=8000, intents=3, build_up=30, seed=2).save(folder := tmp_path_factory.mktemp("recording"))
    return folder


def test_a_bare_table_fine_tunes_a_model_that_warns_of_later_failures(recording, tmp_path):
    lines = (recording / "dataset.csv").read_text().splitlines(keepends=True)
    (early := tmp_path / "early.csv").write_text("".join(lines[:4001]))
    (late := tmp_path / "late.csv").write_text("".join([lines[0], *lines[4001:]]))
    mild("train", early, "--out", tmp_path / "site", "--from", "edge_cloud", *OBJECTIVES)
    score = json.loads(mild("scorecard", late, "--model", tmp_path / "site", *OBJECTIVES, "--json"))["model"]
    assert score["warned"] >= 3 * max(score["missed"], score["false"], 2)


def test_weights_carry_over_by_name():
    source = Source(locate("edge_cloud", "models"))
    kpis, intents, horizons = source.manifest.kpis, source.manifest.intents, source.manifest.horizons
    settings, random = replace(DEFAULT, horizons=tuple(horizons)), np.random.default_rng(0)

    def scores(kpis, intents, inputs):
        network = new_network(random, new_layer(random, inputs[0].size, len(intents)), settings)
        members = jax.tree.map(lambda part: np.stack([part] * DEFAULT.regime.members), network)
        source.carry_over(members, Dataset(kpis, intents, np.empty(0), []), settings.horizons)
        return predict_rows(members, inputs.reshape(len(inputs), -1), settings)

    inputs = random.normal(size=(20, len(kpis) + 1, len(FEATURE_SPECS[DEFAULT.feature_spec].names)))
    inputs[0] = 0
    straight = scores(kpis, intents, inputs[:, :-1])
    turned = scores(["new", *kpis[::-1]], intents[::-1], inputs[:, ::-1])
    # A missing feature is a typical one, which scales to zero.
    shipped = load_bundle(source.path).score(np.full(inputs[:1, :-1].shape, np.nan, np.float32))
    for one, other, original in zip(straight, turned, shipped, strict=True):
        np.testing.assert_allclose(one, other[:, ::-1], atol=1e-4)
        np.testing.assert_allclose(one[:1], original, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--objective", "api=api_latncy<45"], "did you mean 'api_latency'"),
        (["--objective", "api=api_latency<1e9"], "too few failures"),
        (["--objective", "web=api_latency<45", "--from", "edge_cloud"], "none of its intents"),
        (["--from", "edge_cloud", "--preset", "paper"], "default preset only"),
        (["--for", 5], "goes with --objective"),
    ],
)
def test_what_cannot_be_learned_is_refused_with_the_cause(recording, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        mild("train", recording, "--out", tmp_path / "site", *options)
