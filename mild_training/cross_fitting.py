"""Trains the default's ensemble. Each member is kept from some of the rows, and then scores them."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mild_runtime.forecast.features import FEATURE_SPECS, Array
from mild_training.dataset import Dataset
from mild_training.labels import Labels
from mild_training.network import Parameters, new_network
from mild_training.optimise import Progress, mild_loss
from mild_training.settings import CrossFitting, Settings
from mild_training.teacher import fit_teacher

_BLOCKS_PER_MEMBER = 4
_TEACHER_ROWS = 4000
_TEACHER_C = 0.05
_DISTURBANCES = 16_384


def assign_members(data: Dataset, members: int) -> Array:
    """For each row, the member that must not see it. Blocks of time are cut between events, never in one."""
    spans = sorted((f.start, f.end) for f in data.failures)
    ends = np.maximum.accumulate([end for _, end in spans])
    cuts = [(end + start) // 2 + 1 for end, (start, _) in zip(ends, spans[1:], strict=False) if start > end]
    cuts = cuts[:: max(1, len(cuts) // (members * _BLOCKS_PER_MEMBER))]
    return np.searchsorted(cuts, np.arange(len(data)), side="right") % members


def fit_members(
    data: Dataset,
    inputs: Array,
    labels: Labels,
    held_out_by: Array,
    settings: Settings,
    regime: CrossFitting,
    progress: Progress,
) -> Parameters:
    random = np.random.default_rng(settings.seed)
    draws = np.stack(
        [
            _draw_rows(random, data, labels, data.usable & (held_out_by != member), regime)
            for member in range(regime.members)
        ]
    )
    networks = []
    for rows in draws[:, :_TEACHER_ROWS]:
        teacher = fit_teacher(inputs[rows], labels.failing[rows, :, 0], _TEACHER_C)
        networks.append(new_network(random, teacher, settings))
    members = jax.tree.map(lambda *parts: np.stack(parts), *networks)
    kept, added = _disturbances(random, len(data.kpis), settings, regime)
    start, step = _adamw(settings, regime)
    state = start(members)
    for done, rows in enumerate(np.split(draws, regime.steps, axis=1), 1):
        at = random.integers(len(kept) - regime.batch)
        disturbance = kept[at : at + regime.batch], added[at : at + regime.batch]
        members, state = step(members, state, inputs[rows], labels.take(rows), *disturbance)
        progress(done / regime.steps)
    return jax.device_get(members)


def _draw_rows(
    random: np.random.Generator, data: Dataset, labels: Labels, allowed: Array, regime: CrossFitting
) -> Array:
    """Every row that a member will train on, with build-ups drawn more often where they are rare."""
    building = labels.failing.max(axis=(1, 2)) > 0
    share = building[allowed].mean()
    boost = max(1, regime.event_share / (1 - regime.event_share) * (1 - share) / max(share, 1e-9))
    weights = np.where(building, boost, 1) * allowed
    return random.choice(len(data), regime.steps * regime.batch, p=weights / weights.sum())


def _disturbances(
    random: np.random.Generator, kpis: int, settings: Settings, regime: CrossFitting
) -> tuple[Array, Array]:
    """Factors and terms for the inputs: lost KPIs, noise, and levels that differ from the recording's."""
    names = FEATURE_SPECS[settings.feature_spec].names
    shape = (_DISTURBANCES, kpis, len(names))
    levels = np.array([name.startswith(("level", "value", "mean")) for name in names])
    kept = np.broadcast_to(random.random((*shape[:2], 1)) >= regime.kpi_dropout, shape)
    kept = kept & (random.random(shape, np.float32) >= regime.feature_dropout)
    added = regime.noise * random.standard_normal(shape, np.float32)
    added += regime.level_shift * random.standard_normal((*shape[:2], 1), np.float32) * levels
    return kept.reshape(len(kept), -1).astype(np.float32), added.reshape(len(added), -1)


@cache
def _adamw(settings: Settings, regime: CrossFitting) -> tuple[Any, Any]:
    rate = optax.warmup_cosine_decay_schedule(0, regime.learning_rate, regime.steps // 20, regime.steps)
    optimiser = optax.adamw(
        rate, weight_decay=regime.weight_decay, mask=lambda tree: {name: name != "teacher" for name in tree}
    )

    def loss(parameters: Parameters, inputs: Any, labels: Labels) -> jax.Array:
        first = parameters["encoder"][0][0]
        penalty = (
            regime.lasso * jnp.abs(first).sum() + regime.group * jnp.sqrt((first**2).sum(axis=1) + 1e-8).sum()
        )
        return mild_loss(settings, parameters, inputs, labels, lambda values: values) + penalty

    def step(members: Parameters, state: Any, inputs: Any, labels: Labels, kept: Any, added: Any) -> Any:
        if regime.overlay:
            inputs, labels = jax.vmap(
                lambda x, y: _overlay(
                    x, y, int(regime.overlay * regime.batch), len(FEATURE_SPECS[settings.feature_spec].names)
                )
            )(inputs, labels)
        gradients = jax.vmap(jax.grad(loss))(members, inputs * kept + added, labels)
        updates, state = optimiser.update(gradients, state, members)
        return optax.apply_updates(members, updates), state

    return jax.jit(optimiser.init), jax.jit(step)


def _overlay(inputs: jax.Array, labels: Labels, rows: int, features: int) -> tuple[jax.Array, Labels]:
    own, other = inputs[:rows].reshape(rows, -1, features), inputs[-rows:].reshape(rows, -1, features)
    louder = (other**2).sum(axis=-1, keepdims=True) > (own**2).sum(axis=-1, keepdims=True)
    mixed = inputs.at[:rows].set(jnp.where(louder, other, own).reshape(rows, -1))
    joins = (jnp.maximum, jnp.maximum, jnp.maximum, jnp.minimum)
    return mixed, Labels(
        *(part.at[:rows].set(join(part[:rows], part[-rows:])) for part, join in zip(labels, joins))
    )
