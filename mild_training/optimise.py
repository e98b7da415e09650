"""Gradient descent, for MILD and for the neural baselines."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mild_runtime.forecast.features import Array
from mild_training.labels import Labels
from mild_training.loss import hybrid_loss, squared_weights
from mild_training.network import Parameters, forward
from mild_training.settings import EarlyStopping, Settings

Dropout = Callable[[Any], Any]
Loss = Callable[[Settings, Parameters, Any, Labels, Dropout], jax.Array]
Progress = Callable[[float], None]
"""Told what share of the work is done."""
_VALIDATION_BATCH = 2048


def overall(progress: Progress, done: int, jobs: int, share: float) -> None:
    """Reports a share of one among several jobs."""
    progress((done + share) / jobs)


def mild_loss(
    settings: Settings, parameters: Parameters, inputs: Any, labels: Labels, drop: Dropout
) -> jax.Array:
    frozen = parameters | {"teacher": jax.lax.stop_gradient(parameters["teacher"])}
    loss = hybrid_loss(forward(jnp, frozen, inputs, settings, drop), labels, settings)
    return loss + settings.loss.l2 * squared_weights(parameters) if settings.loss.l2 else loss


def _dropout(key: jax.Array, rate: float) -> Dropout:
    keys = iter(jax.random.split(key, 8))
    return lambda values: values * jax.random.bernoulli(next(keys), 1 - rate, values.shape) / (1 - rate)


@cache
def _adam(loss: Loss, settings: Settings, learning_rate: float) -> tuple[Any, Any, Any]:
    """Cached, so that the folds of an evaluation compile once."""
    optimiser = optax.adam(learning_rate)

    @jax.jit
    def step(parameters: Parameters, state: Any, inputs: Any, labels: Labels, seed: int) -> Any:
        drop = _dropout(jax.random.key(seed, impl="rbg"), settings.layers.dropout)
        updates, state = optimiser.update(
            jax.grad(partial(loss, settings))(parameters, inputs, labels, drop), state
        )
        return optax.apply_updates(parameters, updates), state

    def evaluate(parameters: Parameters, inputs: Any, labels: Labels) -> jax.Array:
        return loss(settings, parameters, inputs, labels, lambda values: values)

    return optimiser.init, step, jax.jit(evaluate)


def fit_until_no_gain(
    loss: Loss,
    parameters: Parameters,
    examples: Callable[[Array], tuple[Array, Labels]],
    rows: tuple[Array, Array],
    settings: Settings,
    regime: EarlyStopping,
    progress: Progress,
) -> Parameters:
    """Adam on the first of `rows`. Returns the parameters of the epoch with the least loss on the second."""
    random = np.random.default_rng(settings.seed)
    start, step, evaluate = _adam(loss, settings, regime.learning_rate)
    state, best, least, best_epoch = start(parameters), parameters, np.inf, 0
    training, validation = rows[0], _batches(random.permutation(rows[1]), _VALIDATION_BATCH)
    for epoch in range(regime.epochs):
        for batch in _batches(random.permutation(training), regime.batch):
            parameters, state = step(parameters, state, *examples(batch), random.integers(2**31))
        value = np.mean([evaluate(parameters, *examples(batch)) for batch in validation])
        if value < least:
            best, least, best_epoch = parameters, value, epoch
        elif epoch - best_epoch >= regime.patience:
            break
        progress((epoch + 1) / regime.epochs)
    return jax.device_get(best)


def _batches(rows: Array, size: int) -> Array:
    """All of one size, so that one compilation serves: the last is filled up from the first."""
    return np.resize(rows, (-(-len(rows) // size), size))
