"""Everything that shapes a training run: the default, and the paper's presets."""

from dataclasses import dataclass, replace
from typing import Self

from mild_runtime.errors import InputError

PLENTY_OF_ROWS = 30_000


def _scarcity(rows: int) -> float:
    return min(max(PLENTY_OF_ROWS / rows, 1), 16)


@dataclass(frozen=True)
class Layers:
    encoder: tuple[int, ...]
    gate: int
    expert: tuple[int, ...]
    head: int
    dropout: float


@dataclass(frozen=True)
class LossWeights:
    alpha: float
    """The focal loss's share of each head's loss; the rest is distillation."""
    cause: float
    teacher: float
    sparsity: float
    """With `cause` and `teacher`, the three terms of the gate's loss."""
    gate: float = 1.0
    decorrelation: float = 1e-4
    l2: float = 1e-5
    gamma: float = 2.0
    positive: float = 3.0
    late: float = 0.3
    """The time weight at the failure; it rises to 1 a horizon earlier."""
    temperature: float = 2.0


@dataclass(frozen=True)
class EarlyStopping:
    """The paper's way: one network, stopped and tuned on the last fifth of the rows."""

    epochs: int
    batch: int
    patience: int = 8
    learning_rate: float = 1e-3


@dataclass(frozen=True)
class CrossFitting:
    """Several networks, each blind to some of the rows, so that every row has an honest score."""

    members: int = 5
    steps: int = 1500
    batch: int = 192
    learning_rate: float = 0.012
    weight_decay: float = 0.1
    lasso: float = 2e-4
    noise: float = 0.1
    level_shift: float = 0.5
    """With `noise`, in standard deviations of a feature."""
    kpi_dropout: float = 0.02
    overlay: float = 0.4
    event_share: float = 0.3
    mimic_share: float = 0.08
    """Shares of a batch: overlaid rows, build-ups, and healthy rows that look like build-ups."""
    spans: tuple[int, ...] = (1, 2, 4)
    budget_share: float = 0.8
    """Thresholds aim below the budget, because a count of rare false alarms is uncertain."""
    join: float = 0.7
    release_odds: float = 10
    """An alert ends when the odds of failure fall this many times below the threshold's."""

    def for_fine_tuning(self) -> Self:
        """Short and gentle, so that what the few local failures do not show is not forgotten."""
        return replace(self, steps=300, learning_rate=0.002, weight_decay=0, lasso=0)

    def for_rows(self, rows: int) -> Self:
        """A short recording is easily memorised, so it gets fewer steps, more noise and a stronger lasso."""
        scarcity = _scarcity(rows)
        return replace(
            self,
            steps=round(self.steps / scarcity**0.25),
            noise=self.noise * scarcity**0.25,
            lasso=self.lasso * scarcity**0.5,
        )

    def slack(self, rows: int) -> float:
        """Thresholds are placed on single members' scores, but their mean alerts, and is wrong less often.

        The fewer the rows, the more the members disagree, and the more false steps each may be allowed.
        """
        return float(min(_scarcity(rows) ** 0.5, 2))


@dataclass(frozen=True)
class Settings:
    name: str
    horizons: tuple[int, ...]
    fp_budget: float
    folds: int
    """Of `mild evaluate`."""
    feature_spec: str
    labels_from_start: bool
    layers: Layers
    loss: LossWeights
    regime: EarlyStopping | CrossFitting
    teacher_in_gate: bool = True
    seed: int = 42


DEFAULT = Settings(
    name="default",
    horizons=(),  # taken from the events
    fp_budget=1,
    folds=3,
    feature_spec="multiscale-1",
    labels_from_start=True,
    layers=Layers(encoder=(64, 48), gate=24, expert=(24,), head=12, dropout=0),
    loss=LossWeights(alpha=0.9, cause=1.5, teacher=0.02, sparsity=0, l2=0, gamma=0, positive=1, late=1),
    regime=CrossFitting(),
)
PAPER = Settings(
    name="paper",
    horizons=(120,),
    fp_budget=1,
    folds=10,
    feature_spec="paper-1",
    labels_from_start=False,
    layers=Layers(encoder=(96, 96), gate=48, expert=(64, 32), head=16, dropout=0.2),
    loss=LossWeights(alpha=0.9, cause=0.7, teacher=0.7, sparsity=0.005),
    regime=EarlyStopping(epochs=30, batch=512),
)
_TESTBED = replace(PAPER, fp_budget=3, folds=3)
PRESETS = {
    settings.name: settings
    for settings in (
        DEFAULT,
        PAPER,
        replace(
            _TESTBED,
            name="paper-microservices",
            horizons=(50,),
            loss=LossWeights(alpha=0.6, cause=0.6, teacher=0.3, sparsity=0.005),
            regime=EarlyStopping(epochs=20, batch=128),
        ),
        replace(
            _TESTBED,
            name="paper-sdn",
            horizons=(15,),
            loss=LossWeights(alpha=0.7, cause=0.6, teacher=0.3, sparsity=0.002),
            regime=EarlyStopping(epochs=20, batch=256),
        ),
    )
}


def choose(preset: str, horizons: tuple[int, ...], fp_budget: float | None, seed: int) -> Settings:
    if preset not in PRESETS:
        raise InputError(f"no preset is named {preset!r}; choose from {', '.join(PRESETS)}")
    base = PRESETS[preset]
    budget = base.fp_budget if fp_budget is None else fp_budget
    return replace(base, horizons=horizons or base.horizons, fp_budget=budget, seed=seed)
