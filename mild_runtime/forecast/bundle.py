"""A trained model on disk: a folder with model.onnx and manifest.json."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime
from pydantic import ValidationError

from mild_runtime.errors import InputError
from mild_runtime.forecast.features import FEATURE_SPECS, Array
from mild_runtime.forecast.manifest import FORMAT_VERSION, BaseManifest, GeneralManifest, Manifest
from mild_runtime.forecast.signs import SPECIFICATION
from mild_runtime.shipped import shipped_folder

MODEL_FILE = "model.onnx"
MANIFEST_FILE = "manifest.json"
MAX_BYTES = 200_000_000
GENERAL = "general"
Kind = TypeVar("Kind", bound=BaseManifest)

Scorer = Callable[[Array], tuple[Array, Array]]
"""Features [steps, KPIs, features] -> risk [steps, intents, horizons] and gate [steps, intents]."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    score: Scorer
    graph: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class GeneralBundle:
    manifest: GeneralManifest
    score: Scorer
    """Signs [..., signs] -> risk [..., horizons] and the gate's odds that the intent is a cause [...]."""


@cache
def load_general(path: Path | None = None) -> GeneralBundle:
    """By default the shipped one."""
    path = path or shipped_folder("models") / GENERAL
    manifest = _read_manifest(path / MANIFEST_FILE, GeneralManifest)
    session = _open(path, manifest, _read(path / MODEL_FILE))

    def score(signs: Array) -> tuple[Array, Array]:
        risk, gate = session.run(["risk", "gate"], {"features": signs.reshape(-1, signs.shape[-1])})
        return risk.reshape(*signs.shape[:-1], -1), gate.reshape(signs.shape[:-1])

    return GeneralBundle(manifest, score)


def _open(path: Path, manifest: BaseManifest, graph: bytes) -> onnxruntime.InferenceSession:
    if hashlib.sha256(graph).hexdigest() != manifest.model_sha256:
        raise InputError(f"{path / MODEL_FILE}: damaged, or not the model that {MANIFEST_FILE} describes")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{path / MODEL_FILE}: onnxruntime cannot load it: {error}") from None


def load_bundle(path: Path) -> Bundle:
    manifest = _read_manifest(path / MANIFEST_FILE, Manifest)
    graph = _read(path / MODEL_FILE)
    session = _open(path, manifest, graph)

    def score(features: Array) -> tuple[Array, Array]:
        risk, gate = session.run(["risk", "gate"], {"features": features})
        return risk, gate

    intents, names = len(manifest.intents), FEATURE_SPECS[manifest.feature_spec].names
    try:
        shapes = [part.shape for part in score(np.zeros((1, len(manifest.kpis), len(names)), np.float32))]
    except Exception:
        shapes = []
    if shapes != [(1, intents, len(manifest.horizons)), (1, intents)]:
        raise InputError(f"{path / MANIFEST_FILE}: its KPIs, intents or horizons do not fit {MODEL_FILE}")
    return Bundle(manifest, score, graph)


def check_destination(path: Path) -> None:
    """Only a bundle or an empty folder may be written over."""
    if path.exists() and not (path.is_dir() and (_is_bundle(path) or not any(path.iterdir()))):
        raise InputError(f"{path} exists and is not a model bundle; choose another name")


def save_bundle(path: Path, manifest: BaseManifest, graph: bytes) -> None:
    """Other files in an existing bundle, such as its card, are kept."""
    check_destination(path)
    manifest = manifest.model_copy(update={"model_sha256": hashlib.sha256(graph).hexdigest()})
    files = {MODEL_FILE: graph, MANIFEST_FILE: (manifest.model_dump_json(indent=2) + "\n").encode()}
    try:
        path.mkdir(parents=True, exist_ok=True)
        # Both files are complete before either moves; the checksum exposes a stop between the two moves.
        with tempfile.TemporaryDirectory(dir=path) as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                Path(staging, name).replace(path / name)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _is_bundle(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file() and b'"feature_spec"' in _read(path / MANIFEST_FILE)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}; a model is a folder with {MODEL_FILE} and {MANIFEST_FILE}"
        ) from None


def _read_manifest(path: Path, kind: type[Kind]) -> Kind:
    content = _read(path)
    try:
        given = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    version = given.get("format_version") if isinstance(given, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: format version {version}, and this release reads {FORMAT_VERSION}; "
            "upgrade, or train again"
        )
    if kind is Manifest and given.get("feature_spec") == SPECIFICATION:
        raise InputError(f"{path.parent} is the general model, which is used without being named")
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{key}: " for key in first["loc"])
        raise InputError(f"{path}: {place}{first['msg'].removeprefix('Value error, ')}") from None
