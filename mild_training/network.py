"""The teacher-augmented mixture of experts (equations 6 to 10).

It is written once against the Array API: JAX trains it, numpy scores it and ndonnx exports it. Parameters
may carry a leading axis of ensemble members, which broadcasts through every product.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.forecaster import CHUNK_STEPS
from mild_training.settings import Settings

Layer = tuple[Any, Any]
Parameters = dict[str, Any]


class Outputs(NamedTuple):
    logits: Any
    """[..., intents, rows, horizons]"""
    gate_logits: Any
    """[..., rows, intents]"""
    teacher_logits: Any
    head_features: Any
    """[..., intents, rows, head]"""


def new_layer(random: np.random.Generator, *shape: int) -> tuple[Array, Array]:
    """Glorot-uniform weights [..., inputs, outputs] and a zero bias."""
    bound = np.sqrt(6 / (shape[-2] + shape[-1]))
    bias = np.zeros((*shape[:-2], 1, shape[-1]), np.float32)
    return random.uniform(-bound, bound, shape).astype(np.float32), bias


def new_network(random: np.random.Generator, teacher: Layer, settings: Settings) -> Parameters:
    columns, intents = teacher[0].shape
    layers, shared = settings.layers, settings.layers.encoder[-1]
    return {
        "teacher": teacher,
        "encoder": [new_layer(random, *sizes) for sizes in pairwise((columns, *layers.encoder))],
        "gate": new_layer(random, shared + intents, layers.gate),
        "gate_out": new_layer(random, layers.gate, intents),
        "experts": [new_layer(random, intents, *sizes) for sizes in pairwise((shared, *layers.expert))],
        "head": new_layer(random, intents, layers.expert[-1], layers.head),
        "head_out": new_layer(random, intents, layers.head, len(settings.horizons)),
    }


def dense(xp: Any, layer: Layer, inputs: Any) -> Any:
    return xp.matmul(inputs, layer[0]) + layer[1]


def relu(xp: Any, values: Any) -> Any:
    return xp.maximum(values, 0.0)


def sigmoid(xp: Any, logits: Any) -> Any:
    return 1 / (1 + xp.exp(-xp.clip(logits, -30.0, 30.0)))


def softmax(xp: Any, logits: Any) -> Any:
    if hasattr(xp, "softmax"):  # not in the Array API, but one operation in ONNX
        return xp.softmax(logits)
    powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def forward(
    xp: Any, parameters: Parameters, inputs: Any, settings: Settings, drop: Callable[[Any], Any] = lambda h: h
) -> Outputs:
    teacher_logits = dense(xp, parameters["teacher"], inputs)
    shared = inputs
    for layer in parameters["encoder"]:
        shared = drop(relu(xp, dense(xp, layer, shared)))
    prior = softmax(xp, teacher_logits / settings.loss.temperature) * float(settings.teacher_in_gate)
    hidden = relu(xp, dense(xp, parameters["gate"], xp.concat([shared, prior], axis=-1)))
    gate_logits = dense(xp, parameters["gate_out"], hidden)
    experts = xp.expand_dims(shared, axis=-3)
    for depth, layer in enumerate(parameters["experts"]):
        experts = relu(xp, dense(xp, layer, drop(experts) if depth else experts))
    gate = xp.expand_dims(xp.matrix_transpose(softmax(xp, gate_logits)), axis=-1)
    head_features = relu(xp, dense(xp, parameters["head"], experts * gate))
    return Outputs(
        dense(xp, parameters["head_out"], head_features), gate_logits, teacher_logits, head_features
    )


def predict(xp: Any, members: Parameters, inputs: Any, settings: Settings) -> tuple[Any, Any]:
    """The ensemble's risk [rows, intents, horizons] and gate [rows, intents]."""
    outputs = forward(xp, members, inputs, settings)
    risk = sigmoid(xp, xp.permute_dims(xp.mean(outputs.logits, axis=0), (1, 0, 2)))
    return risk, xp.mean(softmax(xp, outputs.gate_logits), axis=0)


def chunks(rows: Array) -> list[Array]:
    return [rows[at : at + CHUNK_STEPS] for at in range(0, len(rows), CHUNK_STEPS)]


def predict_rows(members: Parameters, inputs: Array, settings: Settings) -> tuple[Array, Array]:
    """`predict` in numpy, for any number of rows."""
    risk, gate = zip(*(predict(np, members, chunk, settings) for chunk in chunks(inputs)), strict=True)
    return np.concatenate(risk), np.concatenate(gate)
