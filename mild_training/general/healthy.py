"""Random healthy KPIs of many characters. Higher is worse, and the scale is about one."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from mild_runtime.forecast.features import Array


def spread(draw: Generator, low: float, high: float) -> float:
    """Each order of magnitude is as likely as the next."""
    return float(np.exp(draw.uniform(np.log(low), np.log(high))))


def wander(draw: Generator, steps: int, memory: float) -> Array:
    """Gaussian, with a standard deviation of one and a memory of about that many steps."""
    keep = np.exp(-1 / memory)
    return np.asarray(
        lfilter([np.sqrt(1 - keep**2)], [1, -keep], draw.normal(size=steps), zi=[draw.normal()])[0]
    )


def healthy(draw: Generator, steps: int, day: float) -> Array:
    """`day` is the length of the cycle that the KPIs of one world share."""
    return list(CHARACTERS)[draw.choice(len(CHARACTERS), p=list(CHARACTERS.values()))](draw, steps, day)


def _plain(draw: Generator, steps: int, day: float) -> Array:
    """Noise, on a smooth cycle or none."""
    cycle = np.sin(2 * np.pi * (np.arange(steps) / day + draw.random())) * (draw.random() < 0.75)
    noise = wander(draw, steps, 0.1 if draw.random() < 0.7 else spread(draw, 0.5, 5))
    return np.asarray(cycle + spread(draw, 0.05, 1.5) * noise)


def _served(draw: Generator, steps: int, day: float) -> Array:
    """A server's day: rush hours, quiet days, noise that grows with load, jobs and changes of level."""
    days = np.arange(steps) / day + draw.random()
    load = np.zeros(steps)
    for _ in range(draw.integers(1, 5)):
        sharpness = spread(draw, 0.7, 60)
        load += draw.uniform(0.3, 1) * np.exp(sharpness * (np.cos(2 * np.pi * (days - draw.random())) - 1))
    count = int(days[-1]) + 2
    busy = draw.lognormal(0, spread(draw, 0.02, 0.35), count) * np.where(draw.random(count) < 0.2, 0.6, 1)
    load *= np.interp(days, np.arange(count), busy) * np.exp(
        spread(draw, 0.01, 0.2) * wander(draw, steps, 20)
    )
    rough = np.expm1(spread(draw, 0.01, 0.6) * wander(draw, steps, spread(draw, 0.2, 3)))
    load += (load + draw.uniform(0, 0.5)) * rough
    if draw.random() < 0.5:
        load += spread(draw, 0.1, 2) * _bursts(draw, steps)
    if draw.random() < 0.4:
        load += spread(draw, 0.03, 0.4) * _stairs(draw, steps)
    return load


def _spiky(draw: Generator, steps: int, day: float) -> Array:
    floor = np.exp(spread(draw, 0.2, 1.3) * wander(draw, steps, spread(draw, 0.2, 4)))
    rush = 1 + draw.random() * np.sin(2 * np.pi * np.arange(steps) / day)
    return np.asarray(rush * (spread(draw, 0.005, 0.5) * floor + _bursts(draw, steps)))


def _counted(draw: Generator, steps: int, day: float) -> Array:
    rate = spread(draw, 0.003, 20) * np.exp(draw.uniform(0, 1) * wander(draw, steps, spread(draw, 1, day)))
    return np.asarray(draw.poisson(rate) / max(np.sqrt(rate.mean()), 1))


def _oscillating(draw: Generator, steps: int, day: float) -> Array:
    """Batches, garbage collection and control loops: a wave of a few steps or some dozens."""
    period = spread(draw, 6, 100)
    phase = np.cumsum(np.exp(spread(draw, 0.005, 0.25) * wander(draw, steps, period)) / period) % 1
    if draw.random() < 0.3:
        wave = 2 * np.interp(phase, [0, draw.choice([0.02, 0.5, 0.98]), 1], [0, 1, 0])
    else:
        wave = np.tanh(spread(draw, 0.5, 5) * (np.sin(2 * np.pi * phase) + draw.uniform(-0.6, 0.6)))
    wave = (wave - draw.choice([wave.min(), wave.max()])) / np.ptp(wave) * 2
    wave *= np.exp(spread(draw, 0.01, 0.25) * wander(draw, steps, period))
    return np.asarray(wave + spread(draw, 0.01, 0.3) * wander(draw, steps, spread(draw, 0.3, period)))


def _wandering(draw: Generator, steps: int, day: float) -> Array:
    slow = wander(draw, steps, spread(draw, 5, 600)) if draw.random() < 0.6 else _stairs(draw, steps)
    return np.asarray(slow + spread(draw, 0.005, 0.7) * draw.standard_t(draw.uniform(3, 20), steps))


def _constant(draw: Generator, steps: int, day: float) -> Array:
    return np.zeros(steps)


def _bursts(draw: Generator, steps: int) -> Array:
    """Heavy-tailed in size. Each is a spike that dies away, or a short block."""
    starts = draw.lognormal(-0.5, draw.uniform(0.2, 1), steps) * (
        draw.random(steps) < spread(draw, 0.001, 0.06)
    )
    if draw.random() < 0.6:
        return np.asarray(lfilter([1], [1, -draw.uniform(0, 0.85)], starts))
    return np.convolve(starts, np.ones(round(spread(draw, 1, 14))))[:steps]


def _stairs(draw: Generator, steps: int) -> Array:
    return draw.normal(size=steps + 1)[np.cumsum(draw.random(steps) < spread(draw, 0.001, 0.03))]


CHARACTERS: dict[Callable[[Generator, int, float], Array], float] = {
    _plain: 0.25,
    _served: 0.25,
    _spiky: 0.13,
    _counted: 0.07,
    _oscillating: 0.17,
    _wandering: 0.1,
    _constant: 0.03,
}
