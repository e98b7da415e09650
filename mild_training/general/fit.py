"""Fits the teacher, and then the network under a hybrid loss."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from optax.losses import sigmoid_binary_cross_entropy as cross_entropy

from mild_training.general.examples import Examples
from mild_training.general.network import forward, new_network
from mild_training.general.runs import HORIZONS
from mild_training.loss import distillation
from mild_training.network import Parameters
from mild_training.optimise import Progress
from mild_training.teacher import fit_teacher

BATCH, _BATCHES_A_CALL = 512, 100
_TEACHER_ROWS = 40_000
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_WHEN, _GATE, _DISTILLATION, _TEMPERATURE = 0.3, 0.7, 0.01, 2.0


def fit(examples: Examples, batches: int, progress: Progress) -> Parameters:
    draw = np.random.default_rng(0)
    few = draw.integers(len(examples.signs), size=_TEACHER_ROWS)
    teacher = fit_teacher(examples.signs[few], examples.time_to_failure[few, None] <= HORIZONS[0], c=0.01)
    parameters = new_network(draw, teacher)
    del parameters["teacher"]
    schedule = optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, batches // 30, batches)
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=_WEIGHT_DECAY))

    def step(carried: Any, batch: Examples) -> Any:
        parameters, state = carried
        gradient = jax.grad(lambda learnt: _loss(learnt | {"teacher": teacher}, batch))(parameters)
        updates, state = optimiser.update(gradient, state, parameters)
        return (optax.apply_updates(parameters, updates), state), None

    run = jax.jit(lambda carried, stack: jax.lax.scan(step, carried, stack)[0])
    carried = parameters, optimiser.init(parameters)
    for done in range(0, batches, _BATCHES_A_CALL):
        rows = draw.integers(len(examples.signs), size=(_BATCHES_A_CALL, BATCH))
        carried = jax.block_until_ready(run(carried, Examples(*(part[rows] for part in examples))))
        progress(done / batches)
    return {"teacher": teacher, **jax.device_get(carried[0])}


def _loss(parameters: Parameters, batch: Examples) -> jax.Array:
    """Plain cross-entropy stands in for the paper's focal loss, so that a risk reads as a chance."""
    outputs = forward(jnp, parameters, batch.signs.astype(jnp.float32))
    span = (batch.time_to_failure[:, None] <= jnp.array(HORIZONS)).sum(axis=1) - 1
    fails = span >= 0
    when = optax.losses.softmax_cross_entropy(outputs.when, jax.nn.one_hot(span, len(HORIZONS)))
    losses = (
        cross_entropy(outputs.fails[:, 0], fails)
        + _WHEN * when
        + _GATE * cross_entropy(outputs.cause[:, 0], batch.cause)
        + _DISTILLATION * distillation(outputs.fails, outputs.teacher, _TEMPERATURE)[:, 0]
    )
    return jnp.mean(losses * batch.weight)
