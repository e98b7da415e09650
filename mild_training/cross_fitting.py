"""Trains the default's ensemble. Each member is kept from some of the rows, and then scores them."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mild_runtime.errors import InputError
from mild_runtime.forecast.features import FEATURE_SPECS, Array
from mild_training.augmentation import disturbances, overlay
from mild_training.dataset import Dataset
from mild_training.fine_tuning import Source
from mild_training.labels import Labels
from mild_training.network import Parameters, new_network, predict_rows
from mild_training.optimise import Progress, mild_loss
from mild_training.settings import CrossFitting, Settings
from mild_training.teacher import fit_teacher

_BLOCKS_PER_MEMBER = 4
_TEACHER_ROWS = 4000
_TEACHER_C = 0.05
_ROUNDS = 3
_ROWS_MINED = 30_000


def cross_fit(
    data: Dataset,
    inputs: Array,
    labels: Labels,
    settings: Settings,
    regime: CrossFitting,
    progress: Progress,
    source: Source | None = None,
) -> tuple[Parameters, Array, Array]:
    """The members, and every row's risk and gate according to the member that never saw it."""
    held_out_by = assign_members(data, regime.members)
    allowed = [data.usable & (held_out_by != index) for index in range(regime.members)]
    regime = regime.for_fine_tuning() if source else regime
    regime = regime.for_rows(int(data.usable.sum()))
    members = _fit(data, inputs, labels, allowed, settings, regime, progress, source)
    risk, gate = np.zeros_like(labels.failing), np.zeros_like(labels.cause)
    for index in np.unique(held_out_by):
        rows = held_out_by == index
        risk[rows], gate[rows] = predict_rows(_member(members, index), inputs[rows], settings)
    return members, risk, gate


def assign_members(data: Dataset, members: int) -> Array:
    """For each row, the member that must not see it. Blocks of time are cut between events, never in one."""
    spans = sorted((f.start, f.end) for f in data.failures)
    ends = np.maximum.accumulate([end for _, end in spans])
    cuts = [(end + start) // 2 + 1 for end, (start, _) in zip(ends, spans[1:], strict=False) if start > end]
    if len(cuts) < 2:
        raise InputError("the failures overlap in fewer than 3 separate spells, too few to check a model on")
    cuts = cuts[:: max(1, len(cuts) // (members * _BLOCKS_PER_MEMBER))]
    return np.searchsorted(cuts, np.arange(len(data)), side="right") % members


def _member(members: Parameters, index: int) -> Parameters:
    return jax.tree.map(lambda part: np.asarray(part)[index : index + 1], members)


def _fit(
    data: Dataset,
    inputs: Array,
    labels: Labels,
    allowed: list[Array],
    settings: Settings,
    regime: CrossFitting,
    progress: Progress,
    source: Source | None,
) -> Parameters:
    random = np.random.default_rng(settings.seed)
    odds = [_odds_of_rows(labels, rows, regime.event_share) for rows in allowed]
    networks = []
    for own in odds:
        rows = random.choice(len(data), _TEACHER_ROWS, p=own)
        teacher = fit_teacher(inputs[rows], labels.failing[rows, :, 0], _TEACHER_C)
        networks.append(new_network(random, teacher, settings))
    members = jax.tree.map(lambda *parts: np.stack(parts), *networks)
    if source:
        source.carry_over(members, data, settings.horizons)
    kept, added = disturbances(random, len(data.kpis), settings.feature_spec, regime)
    start, step = _adamw(settings, regime)
    state = start(members)
    for steps in np.array_split(np.arange(regime.steps), _ROUNDS):
        draws = []
        for index, own in enumerate(odds):
            if steps[0] and regime.mimic_share:
                mimics = _odds_of_mimics(
                    random, _member(members, index), inputs, allowed[index] & data.healthy, settings
                )
                own = own + regime.mimic_share * mimics
            draws.append(random.choice(len(data), (len(steps), regime.batch), p=own / own.sum()))
        for done, rows in zip(steps, np.stack(draws, axis=1), strict=True):
            at = random.integers(len(kept) - regime.batch)
            disturbance = kept[at : at + regime.batch], added[at : at + regime.batch]
            members, state = step(members, state, inputs[rows], labels.take(rows), *disturbance)
            progress((done + 1) / regime.steps)
    return jax.device_get(members)


def _odds_of_rows(labels: Labels, allowed: Array, event_share: float) -> Array:
    """Where build-ups are rare, they are drawn more often, to make up `event_share` of a batch."""
    building = labels.failing.max(axis=(1, 2)) > 0
    share = building[allowed].mean()
    boost = max(1, event_share / (1 - event_share) * (1 - share) / max(share, 1e-9))
    weights = np.where(building, boost, 1) * allowed
    return weights / weights.sum()


def _odds_of_mimics(
    random: np.random.Generator, member: Parameters, inputs: Array, healthy: Array, settings: Settings
) -> Array:
    """Healthy rows in proportion to the risk that the member sees in them: its false alarms to be."""
    odds, rows = np.zeros(len(inputs)), random.permutation(np.flatnonzero(healthy))[:_ROWS_MINED]
    if len(rows):
        odds[rows] = predict_rows(member, inputs[rows], settings)[0][..., 0].max(axis=1) ** 2
    return odds / max(odds.sum(), 1e-9)


@cache
def _adamw(settings: Settings, regime: CrossFitting) -> tuple[Any, Any]:
    rate = optax.warmup_cosine_decay_schedule(0, regime.learning_rate, regime.steps // 20, regime.steps)
    optimiser = optax.adamw(
        rate, weight_decay=regime.weight_decay, mask=lambda tree: {name: name != "teacher" for name in tree}
    )
    overlaid, features = int(regime.overlay * regime.batch), len(FEATURE_SPECS[settings.feature_spec].names)

    def loss(parameters: Parameters, inputs: Any, labels: Labels, kept: Any, added: Any) -> jax.Array:
        if overlaid:
            inputs, labels = overlay(inputs, labels, overlaid, features)
        # Few features matter to any one failure; the lasso stops the rest from memorising its surroundings.
        lasso = regime.lasso * jnp.abs(parameters["encoder"][0][0]).sum()
        return mild_loss(settings, parameters, inputs * kept + added, labels, lambda values: values) + lasso

    def step(members: Parameters, state: Any, *batch: Any) -> Any:
        gradients = jax.vmap(jax.grad(loss), (0, 0, 0, None, None))(members, *batch)
        updates, state = optimiser.update(gradients, state, members)
        return optax.apply_updates(members, updates), state

    return jax.jit(optimiser.init), jax.jit(step)
