"""Settings that differ from a preset in one respect: ablations and sensitivity sweeps (section V-H)."""

from dataclasses import replace
from typing import Any

from mild_training.settings import PAPER, CrossFitting, Settings


def _loss(settings: Settings, **changes: float) -> Settings:
    return replace(settings, loss=replace(settings.loss, **changes))


def ablations(settings: Settings) -> dict[str, Settings]:
    """The paper's five."""
    return {
        "no distillation": _loss(settings, alpha=1),
        "no gate supervision": _loss(settings, cause=0),
        "no teacher in gate": replace(settings, teacher_in_gate=False),
        "no teacher KL in gate": _loss(settings, teacher=0),
        "no decorrelation": _loss(settings, decorrelation=0),
    }


def additions(settings: Settings) -> dict[str, Settings]:
    """The default, with each thing that it adds to the paper taken away in turn."""
    regime = settings.regime
    if not isinstance(regime, CrossFitting):
        return {}

    def trained(**changes: Any) -> Settings:
        return replace(settings, regime=replace(regime, **changes))

    return {
        "paper's features": replace(settings, feature_spec=PAPER.feature_spec),
        "paper's labels": replace(settings, labels_from_start=False),
        "paper's loss weights": replace(settings, loss=PAPER.loss),
        "no overlays": trained(overlay=0),
        "no mining": trained(mimic_share=0),
        "no lasso": trained(lasso=0),
        "no input noise": trained(noise=0, level_shift=0, kpi_dropout=0),
        "no joining or holding": trained(join=1, release_odds=1),
    }


def sweeps(settings: Settings) -> dict[str, Settings]:
    return {
        **{f"alpha {alpha}": _loss(settings, alpha=alpha) for alpha in (0.3, 0.5, 0.7, 0.9, 1)},
        **{f"w_c {weight}": _loss(settings, cause=weight) for weight in (0, 0.3, 0.5, 0.7, 0.9)},
    }
