"""The paper's MLP and LSTM baselines: a shared encoder and a sigmoid head for each intent."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mild_runtime.forecast.features import Array
from mild_training.dataset import Dataset
from mild_training.labels import Labels
from mild_training.network import Parameters, dense, new_layer, relu
from mild_training.optimise import Dropout, Progress, fit_until_no_gain, overall
from mild_training.settings import PAPER, EarlyStopping, Settings
from mild_training.train import split_rows

LSTM_STEPS = 12
MLP_SIZES = (32,), PAPER.layers.encoder, (256, 128)
LSTM_SIZES = (16, 16), (32, 32), (64, 64)
"""The first of each is the LSTM's state, and the second a dense layer."""
_SMALL_DATA = 30_000
_SCORED_AT_ONCE = 4096


def _logits(parameters: Parameters, inputs: Any, drop: Dropout = lambda values: values) -> jax.Array:
    hidden = drop(_last_state(parameters["lstm"], inputs)) if "lstm" in parameters else inputs
    for layer in parameters["encoder"]:
        hidden = drop(relu(jnp, dense(jnp, layer, hidden)))
    return dense(jnp, parameters["heads"], hidden)


def _last_state(layer: Any, sequences: Any) -> jax.Array:
    def advance(state: tuple[Any, Any], inputs: Any) -> tuple[tuple[Any, Any], None]:
        hidden, cell = state
        enter, forget, show, new = jnp.split(
            dense(jnp, layer, jnp.concatenate((inputs, hidden), axis=1)), 4, axis=1
        )
        cell = jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(enter) * jnp.tanh(new)
        return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

    zeros = jnp.zeros((len(sequences), layer[0].shape[1] // 4))
    return jax.lax.scan(advance, (zeros, zeros), sequences.swapaxes(0, 1))[0][0]


def _loss(
    settings: Settings, parameters: Parameters, inputs: Any, labels: Labels, drop: Dropout
) -> jax.Array:
    losses = optax.sigmoid_binary_cross_entropy(_logits(parameters, inputs, drop), labels.failing[..., 0])
    return (losses * labels.counted).mean()


def neural_scores(
    recurrent: bool, known: Dataset, inputs: Array, labels: Labels, settings: Settings, progress: Progress
) -> Iterator[Array]:
    """For each size of network: trains on the rows of `known`, and scores every row of `inputs`."""
    candidates = LSTM_SIZES if recurrent else [(inputs.shape[1], *sizes) for sizes in MLP_SIZES]
    for done, sizes in enumerate(candidates):
        report = partial(overall, progress, done, len(candidates))
        yield _fit_and_score(recurrent, sizes, known, inputs, labels, settings, report)


def _fit_and_score(
    recurrent: bool,
    sizes: tuple[int, ...],
    known: Dataset,
    inputs: Array,
    labels: Labels,
    settings: Settings,
    progress: Progress,
) -> Array:
    random = np.random.default_rng(settings.seed)
    parameters: Parameters = {
        "encoder": [new_layer(random, *pair) for pair in pairwise(sizes)],
        "heads": new_layer(random, sizes[-1], len(known.intents)),
    }
    view: Callable[[Array], Array] = inputs.__getitem__
    if recurrent:
        parameters["lstm"] = new_layer(random, inputs.shape[1] + sizes[0], 4 * sizes[0])

        def view(rows: Array) -> Array:
            return inputs[np.maximum(rows[:, None] + np.arange(1 - LSTM_STEPS, 1), 0)]

    regime = settings.regime
    if not isinstance(regime, EarlyStopping):
        # Cross-fitting has no epochs to copy. Small data needs many small batches to converge.
        regime = EarlyStopping(100, 64) if len(known) < _SMALL_DATA else EarlyStopping(30, 512)
    parameters = fit_until_no_gain(
        _loss,
        parameters,
        lambda rows: (view(rows), labels.take(rows)),
        split_rows(known),
        settings,
        regime,
        progress,
    )
    chunks = np.split(np.arange(len(inputs)), range(_SCORED_AT_ONCE, len(inputs), _SCORED_AT_ONCE))
    return np.concatenate([_risk(parameters, view(rows)) for rows in chunks])


@jax.jit
def _risk(parameters: Parameters, inputs: Any) -> jax.Array:
    return jax.nn.sigmoid(_logits(parameters, inputs))
