import json
import shutil

import pytest

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import load_bundle, save_bundle


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


def test_the_manifest_describes_the_model_and_names_no_path(model, dataset, bundle):
    manifest = bundle.manifest
    assert (manifest.intents, manifest.step_s, manifest.horizons) == (
        ["api", "analytics", "telemetry"],
        5,
        [40, 20, 10],
    )
    assert dataset.name not in (model / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"feature_spec": "multiscale-9"}, "does not know the features"),
        ({"kpis": ["one"]}, "do not fit"),
        ({"horizons": [40]}, "one for each horizon"),
        ({"step_s": -1}, "step_s"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(copy, change, message):
    path = copy / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_bundle(copy)


@pytest.mark.parametrize("name", ["model.onnx", "manifest.json"])
def test_a_cut_or_missing_file_is_refused_by_name(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:200])
    with pytest.raises(InputError, match=f"{name}: "):
        load_bundle(copy)
    (copy / name).unlink()
    with pytest.raises(InputError, match=f"{name}: No such file"):
        load_bundle(copy)


def test_saving_replaces_a_bundle_and_keeps_its_card(copy, bundle):
    (copy / "README.md").write_text("card")
    save_bundle(copy, bundle.manifest.model_copy(update={"step_s": 7}), (copy / "model.onnx").read_bytes())
    assert load_bundle(copy).manifest.step_s == 7
    assert sorted(path.name for path in copy.iterdir()) == ["README.md", "manifest.json", "model.onnx"]


def test_saving_spares_any_other_folder(tmp_path, bundle):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(InputError, match="not a model bundle"):
        save_bundle(tmp_path, bundle.manifest, b"")
    assert "web app" in (tmp_path / "manifest.json").read_text()
