"""Chooses what `mild evaluate` compares, and reports the results."""

import json
from collections.abc import Sequence
from pathlib import Path

from mild_cli.model_display import print_figures
from mild_cli.model_options import tell
from mild_runtime.errors import InputError
from mild_training import variants
from mild_training.baselines import LEARNED_BASELINES
from mild_training.dataset import Dataset
from mild_training.evaluation import BASELINES, MILD, Method, Result, average
from mild_training.fine_tuning import Source
from mild_training.plots import draw_codrift, draw_tradeoff
from mild_training.settings import Settings

STUDIES = {"ablations": variants.ablations, "additions": variants.additions, "sweeps": variants.sweeps}


def choose_methods(settings: Settings, compare: Sequence[str], has_objectives: bool) -> dict[str, Method]:
    methods = {MILD: Method(settings)}
    for name in (part.strip() for text in compare for part in text.split(",")):
        if name in STUDIES:
            if not (study := STUDIES[name](settings)):
                raise InputError(f"--compare {name} applies to the default preset only")
            methods |= {label: Method(variant) for label, variant in study.items()}
        elif name == "baselines":
            methods |= {
                one: Method(settings, one) for one in (BASELINES if has_objectives else LEARNED_BASELINES)
            }
        elif name in BASELINES:
            methods[name] = Method(settings, name)
        else:
            raise InputError(
                f"--compare {name!r}: choose from {', '.join(('baselines', *STUDIES, *BASELINES))}"
            )
    return methods


def transfers(settings: Settings, source: Source | None, counts: Sequence[int]) -> dict[str, Method]:
    """Training from nothing and from the source, on all the failures or on the first few."""
    starts: dict[str, Source | None] = {"from nothing": None}
    starts |= {"from the model": source} if source else {}
    sizes: Sequence[int | None] = counts or [None]
    return {
        f"{count or 'all'} failures, {name}": Method(settings, None, count, start)
        for count in sizes
        for name, start in starts.items()
        if count or start
    }


def report(results: dict[str, Result], preset: str, as_json: bool) -> None:
    if as_json:
        methods = {name: {"mean": r.mean, "spread": r.spread, "runs": r.runs} for name, r in results.items()}
        print(json.dumps({"preset": preset, "methods": methods}, indent=1))
        return
    print_figures(
        f"Preset {preset}: mean and standard deviation over {len(results[MILD].runs)} run(s)",
        {name: result.mean for name, result in results.items()},
        {name: result.spread for name, result in results.items()},
    )


def draw(data: Dataset, results: dict[str, Result], folder: Path) -> None:
    curves = {
        name: [average(point) for point in zip(*result.curves, strict=True)]
        for name, result in results.items()
        if result.curves
    }
    draw_tradeoff({name: result.mean for name, result in results.items()}, curves, folder / "lead.png")
    if not draw_codrift(data, results[MILD].outcomes, folder / "codrift.png"):
        tell(["the test rows hold no co-drift, so codrift.png was not drawn"])
