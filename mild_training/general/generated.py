"""Random worlds of related intents, with faults, mimics and imperfect measurement.

A world has habits: how often things go wrong, how fast, and how often they only seem to. The model has to
read them from the history, as it must at a real site.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.watch import Watch
from mild_runtime.intents.objective import Objective
from mild_training.general.healthy import healthy, spread
from mild_training.general.runs import Disturbance, Run

_FIRST_STEPS = 2000
"""An operator sets a limit from about this much history."""


@dataclass
class _Kpi:
    calm: Array
    limit: float
    harm: Array
    """In units of the usual distance to the limit."""

    @property
    def room(self) -> float:
        return self.limit - float(np.median(self.calm[:_FIRST_STEPS]))


def generate(seed: int) -> Run:
    draw = np.random.default_rng([seed, 1])
    steps = round(spread(draw, 250, 1500) if draw.random() < 0.35 else draw.uniform(3000, 7000))
    count = int(draw.choice([1, 2, 3, 4, 6, 16], p=[0.22, 0.2, 0.35, 0.12, 0.08, 0.03]))
    return _world(draw, steps, count, young=False)


def generate_young(seed: int) -> Run:
    """An intent's first steps, in which something soon happens. Its KPIs are often nearly free of noise."""
    draw = np.random.default_rng([seed, 2])
    return _world(draw, round(spread(draw, 200, 700)), int(draw.choice([1, 1, 2, 3])), young=True)


def _world(draw: Generator, steps: int, count: int, young: bool) -> Run:
    day = float(draw.choice([288, 1440, spread(draw, 90, 6000)]))
    names = [f"intent{number}" for number in range(count)]
    contexts = {
        name: [f"{name}_context{n}" for n in range(draw.choice([0, 0, 0, 0, 0, 0, 1, 1, 2, 4]))]
        for name in names
    }
    kpis = {name: _draw_kpi(draw, steps, day) for own in names for name in (own, *contexts[own])}
    for kpi in kpis.values() if young and draw.random() < 0.4 else ():
        kpi.limit += kpi.room * spread(draw, 2, 300)
    disturbances = _disturb(draw, kpis, contexts, steps, 250 if young else 3000)
    columns, watches = {}, {}
    for name, kpi in kpis.items():
        columns[name], objective = _measure(draw, name, kpi)
        if name in contexts:
            breach_steps = int(draw.choice([3, 1, 2, 5, 10, 20], p=[0.8, 0.05, 0.04, 0.06, 0.03, 0.02]))
            watches[name] = Watch(objective, breach_steps, tuple(contexts[name]))
    return Run(columns, watches, disturbances)


def _draw_kpi(draw: Generator, steps: int, day: float) -> _Kpi:
    calm = healthy(draw, max(steps, _FIRST_STEPS), day)
    usual, top = np.quantile(calm[:_FIRST_STEPS], [0.5, draw.choice([1, 1, 0.995])])
    tight, ample, vast = draw.uniform(0.9, 1.3), spread(draw, 1.3, 4), spread(draw, 4, 60)
    room = ((top - usual) or 1) * draw.choice([tight, ample, vast], p=[0.25, 0.6, 0.15])
    return _Kpi(calm[:steps], usual + room, np.zeros(steps))


def _disturb(
    draw: Generator, kpis: dict[str, _Kpi], contexts: dict[str, list[str]], steps: int, longest_gap: int
) -> list[Disturbance]:
    names, tempo = list(contexts), spread(draw, 4, 220)
    variety, spreading = draw.choice([0.2, 0.35, 0.9]), draw.choice([0, 0.25, 0.6])
    mimic_share = draw.choice([0, 0.1, draw.uniform(0.2, 0.8), 1], p=[0.27, 0.15, 0.33, 0.25])
    largest_mimic = draw.uniform(0.2, 0.85)
    gap = 1.5 * tempo + spread(draw, 30, longest_gap) / np.sqrt(len(names))
    bent = draw.choice([1, 1, spread(draw, 0.6, 3.5)], len(names))
    far = 1 + np.exp(draw.normal(-0.2, 0.8, len(names)))
    coupling = {
        name: draw.uniform(-2, 2) * (draw.random() < 0.65) for own in contexts.values() for name in own
    }
    disturbances, start = [], round(draw.uniform(10, gap + 10))
    while start < steps:
        ramp = max(round(tempo * draw.lognormal(0, variety)), 1) if draw.random() > 0.06 else 1
        cause, benign = draw.integers(len(names)), draw.random() < mimic_share
        size = draw.uniform(0.05, largest_mimic) if benign else 1 + (far[cause] - 1) * draw.lognormal(0, 0.4)
        if benign and draw.random() < 0.5:  # It grows as fast as a fault would, and so stops sooner.
            ramp = max(round(ramp * size / far[cause]), 1)
        stay = round(draw.choice([0, spread(draw, 2, 30), spread(draw, 10, 200)], p=[0.35, 0.45, 0.2]))
        fade = round(draw.choice([0, spread(draw, 2, 15), ramp], p=[0.5, 0.3, 0.2]))
        victims = [
            name for name in names if name != names[cause] and draw.random() < spreading * 2 / len(names)
        ]
        _harm(draw, kpis[names[cause]], start, ramp, stay, fade, size, bent[cause])
        for name in victims:
            late, share = round(ramp * draw.uniform(0.05, 0.6)), draw.uniform(0.4, 1.1)
            _harm(draw, kpis[name], start + late, max(ramp - late, 1), stay, fade, size * share, bent[cause])
        for name in contexts[names[cause]]:
            if draw.random() < (0.3 if benign else 0.8):
                _harm(draw, kpis[name], start, ramp, stay, fade, size * coupling[name], 1)
        disturbances.append(
            Disturbance(start, start + ramp + stay + 1, (names[cause], *victims), names[cause])
        )
        pause = round(draw.exponential(gap)) + 5
        if (harmless := contexts[names[cause]]) and draw.random() < 0.4:
            _harm(draw, kpis[harmless[0]], start + pause, ramp, stay, fade, draw.uniform(-2, 2), 1)
        start += ramp + stay + fade + pause
    return disturbances


def _harm(
    draw: Generator, kpi: _Kpi, start: int, ramp: int, stay: int, fade: int, size: float, bent: float
) -> None:
    walk = draw.gamma(draw.choice([0.3, 3, 100, 100]), size=ramp).cumsum() + 1e-9
    growth = (walk / walk[-1]) ** (bent * draw.lognormal(0, 0.12))
    if draw.random() < 0.12:
        growth = (1 - np.cos(np.pi * growth)) / 2
    course = size * np.concatenate((growth, np.ones(stay), np.linspace(1, 0, fade + 2)[1:-1]))
    touched = kpi.harm[start : start + len(course)]
    touched += course[: len(touched)]


def _measure(draw: Generator, name: str, kpi: _Kpi) -> tuple[Array, Objective]:
    calm, harm, room = kpi.calm, kpi.harm, kpi.room
    if draw.random() < 0.25:  # A fault smothers the usual movement, as it does a throughput's.
        usual = kpi.limit - room
        calm = usual + (calm - usual) * np.maximum(1 - np.abs(harm) * draw.uniform(0.3, 1), 0.1)
    values = calm + room * harm * np.exp(
        draw.choice([0, 0, spread(draw, 0.02, 0.4)]) * draw.normal(size=len(harm))
    )
    if draw.random() < 0.15:  # It starts up, or the controller does in the middle of something.
        settling = np.exp(-np.arange(len(values)) / spread(draw, 1, 8))
        values += draw.uniform(-2, 2) * room * settling
    if draw.random() < 0.25:  # A rate over a window.
        width = round(spread(draw, 2, 10))
        values = values[0] + lfilter(np.ones(width) / width, [1], values - values[0])
    if draw.random() < 0.1:  # A timeout or a full queue.
        values = np.minimum(values, kpi.limit + room * draw.uniform(0.1, 1.5))
    limit = kpi.limit
    if draw.random() < 0.2:
        grain = room / round(spread(draw, 1, 40))
        values, limit = (
            np.round(values / grain) * grain,
            (round(limit / grain) - draw.choice([0, 0.5])) * grain,
        )
    if draw.random() < 0.06:  # Scraped less often than once a step.
        every = draw.integers(2, 7)
        values = values[np.arange(len(values)) // every * every]
    if not np.ptp(kpi.calm) and draw.random() < 0.4:  # Up or down, with an objective that has no slack.
        return lose_some(draw, (values < limit).astype(float)), Objective(name, ">=", 1)
    return lose_some(draw, values), Objective(name, str(draw.choice(["<", "<="])), float(limit))


def lose_some(draw: Generator, values: Array) -> Array:
    """Single values, stretches, and the first few."""
    values = values.copy()
    if draw.random() < 0.15:
        values[draw.random(len(values)) < spread(draw, 0.003, 0.4)] = np.nan
    for _ in range(draw.poisson(3) if draw.random() < 0.12 else 0):
        start = draw.integers(len(values))
        values[start : start + round(spread(draw, 2, 300))] = np.nan
    values[: draw.integers(16) * (draw.random() < 0.3)] = np.nan
    return values
