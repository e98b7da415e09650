"""MILD with one expert for all intents: an encoder, a teacher-augmented gate, the expert and its head.

A row is one intent at one step. The gate gives the odds that the intent is a cause; the runtime turns the
odds of related intents into shares, which is a softmax over any number of them.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import jax
import ndonnx
import numpy as np

from mild_runtime.forecast.signs import SIGNS
from mild_training.export import LeanOnnx
from mild_training.general.runs import HORIZONS
from mild_training.network import Layer, Parameters, dense, new_layer, relu, sigmoid, softmax

ENCODER, GATE, EXPERT = (128, 96), 32, 64
_WITHIN = np.tril(np.ones((len(HORIZONS),) * 2, np.float32))
"""Sums the chances of the spans between horizons into the chance within each."""


class Outputs(NamedTuple):
    """Logits, each [rows, 1] but `when`."""

    fails: Any
    when: Any
    """Of the spans that end at each horizon, given that it fails."""
    cause: Any
    teacher: Any


def new_network(random: np.random.Generator, teacher: Layer) -> Parameters:
    return {
        "teacher": teacher,
        "encoder": [new_layer(random, *sizes) for sizes in pairwise((SIGNS, *ENCODER))],
        "gate": new_layer(random, ENCODER[-1] + 1, GATE),
        "gate_out": new_layer(random, GATE, 1),
        "expert": new_layer(random, ENCODER[-1], EXPERT),
        "fails": new_layer(random, EXPERT, 1),
        "when": new_layer(random, EXPERT, len(HORIZONS)),
    }


def forward(xp: Any, parameters: Parameters, signs: Any) -> Outputs:
    teacher, shared = dense(xp, parameters["teacher"], signs), signs
    for layer in parameters["encoder"]:
        shared = relu(xp, dense(xp, layer, shared))
    hidden = relu(xp, dense(xp, parameters["gate"], xp.concat([shared, sigmoid(xp, teacher)], axis=-1)))
    cause = dense(xp, parameters["gate_out"], hidden)
    # The gate turns the expert up rather than on, since a victim needs a forecast too.
    expert = relu(xp, dense(xp, parameters["expert"], shared)) * (1 + sigmoid(xp, cause))
    return Outputs(
        dense(xp, parameters["fails"], expert), dense(xp, parameters["when"], expert), cause, teacher
    )


def to_onnx(parameters: Parameters) -> bytes:
    xp, signs = LeanOnnx(), ndonnx.argument(shape=("rows", SIGNS), dtype=ndonnx.float32)
    outputs = forward(xp, jax.tree.map(ndonnx.asarray, parameters), signs)
    risk = sigmoid(xp, outputs.fails) * xp.matmul(softmax(xp, outputs.when), ndonnx.asarray(_WITHIN))
    results = {"risk": xp.clip(risk, 0, 1), "gate": xp.exp(xp.clip(outputs.cause, -30, 30))}
    graph: bytes = ndonnx.build({"features": signs}, results).SerializeToString()
    return graph
