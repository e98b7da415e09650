"""From nothing but seeds and the lab's recordings to the bundle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.bundle import save_bundle
from mild_runtime.forecast.manifest import GeneralManifest, ThresholdRule
from mild_training.general.examples import Examples, examples_of
from mild_training.general.fit import fit
from mild_training.general.generated import generate, generate_young
from mild_training.general.network import to_onnx
from mild_training.general.runs import HORIZONS, Run
from mild_training.general.services import read_recording, variations
from mild_training.general.simulated import Recording, simulate
from mild_training.optimise import Progress

THRESHOLDS = ThresholdRule(share=0.12, margin=2, new=0.55, lowest=0.35, highest=0.8, release=0.6)
_USES_OF_A_RECORDING = 4
Stage = Callable[[str], AbstractContextManager[Progress]]


class Recipe(NamedTuple):
    """Worlds and simulations are seeded with their numbers, from zero."""

    worlds: int = 2000
    young_worlds: int = 4000
    simulations: int = 160
    batches: int = 40_000


def build(out: Path, folders: Sequence[Path], recipe: Recipe, stage: Stage) -> GeneralManifest:
    recordings = [read_recording(folder) for folder in folders] * _USES_OF_A_RECORDING
    with stage("Generating") as progress:
        parts = _sampled(map(generate, _counted(recipe.worlds, progress)), 0.2)
        parts += _sampled(map(generate_young, _counted(recipe.young_worlds, progress)), 0.3)
    with stage("Simulating") as progress:
        parts += _recorded(map(simulate, _counted(recipe.simulations, progress)))
    examples = Examples.joined(parts + _recorded(recordings))
    parts.clear()
    with stage("Training") as progress:
        parameters = fit(examples, recipe.batches, progress)
    provenance = recipe._asdict() | {"recordings": len(folders), "examples": len(examples.signs)}
    manifest = GeneralManifest(horizons=list(HORIZONS), thresholds=THRESHOLDS, provenance=provenance)
    save_bundle(out, manifest, to_onnx(parameters))
    return manifest


def _sampled(runs: Iterable[Run], share: float) -> list[Examples]:
    draw = np.random.default_rng(0)
    return [examples_of(run, share, draw) for run in runs]


def _recorded(recordings: Iterable[Recording]) -> list[Examples]:
    draw = np.random.default_rng(0)
    return [examples_of(run, 0.5, draw) for each in recordings for run in variations(each, draw)]


def _counted(count: int, progress: Progress) -> Iterator[int]:
    for done in range(count):
        progress(done / count)
        yield done
