"""From nothing but seeds and the lab's recordings to the bundle."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mild_runtime.forecast.bundle import save_bundle
from mild_runtime.forecast.manifest import GeneralManifest, ThresholdRule
from mild_training.general.examples import Examples, examples_of
from mild_training.general.fit import fit
from mild_training.general.generated import generate
from mild_training.general.network import to_onnx
from mild_training.general.runs import HORIZONS, Run
from mild_training.general.services import read_recording, variations
from mild_training.general.simulated import Recording, simulate
from mild_training.optimise import Progress

THRESHOLDS = ThresholdRule(share=0.02, margin=2, new=0.6, lowest=0.15, highest=0.9, release=0.5)
_KEPT = {"generated": 0.2, "simulated": 0.3, "recorded": 0.5}
_USES_OF_A_RECORDING = 4
_SHARE_OF_WORK = 0.75
"""That goes into the examples, for the progress bar."""


class Recipe(NamedTuple):
    """Worlds and simulations are numbered from zero. Those that are scored start at a million."""

    worlds: int = 2000
    simulations: int = 200
    batches: int = 40_000
    seed: int = 0


def build(
    out: Path,
    recordings: Sequence[Path],
    recipe: Recipe,
    progress: Progress,
    simulator: Callable[[int], Recording] = simulate,
) -> GeneralManifest:
    draw, parts = np.random.default_rng(recipe.seed), []
    recorded = [read_recording(folder) for folder in recordings]
    steps = dict.fromkeys(_KEPT, 0)

    def sources() -> Iterator[tuple[str, int, Iterator[Run]]]:
        for seed in range(recipe.worlds):
            yield "generated", len(run := generate(seed)), iter([run])
        for recording in map(simulator, range(recipe.simulations)):
            yield "simulated", len(recording.columns["api_latency"]), variations(recording, draw)
        for recording in recorded:
            runs = (run for _ in range(_USES_OF_A_RECORDING) for run in variations(recording, draw))
            yield "recorded", len(recording.columns["api_latency"]), runs

    for done, (kind, length, runs) in enumerate(sources()):
        steps[kind] += length
        parts += [examples_of(run, _KEPT[kind], draw) for run in runs]
        progress(_SHARE_OF_WORK * done / (recipe.worlds + recipe.simulations + len(recorded)))
    examples = Examples.joined(parts)
    parts.clear()
    parameters = fit(
        examples, recipe.batches, recipe.seed, lambda done: progress(1 - (1 - _SHARE_OF_WORK) * (1 - done))
    )
    provenance = recipe._asdict() | {
        "recordings": len(recorded),
        "steps": steps,
        "examples": len(examples.signs),
    }
    manifest = GeneralManifest(horizons=list(HORIZONS), thresholds=THRESHOLDS, provenance=provenance)
    save_bundle(out, manifest, to_onnx(parameters))
    return manifest
