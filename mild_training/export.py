"""Writes scaler, teachers and networks as one ONNX graph."""

from typing import Any

import jax
import ndonnx
import numpy as np
import spox.opset.ai.onnx.v21 as op

from mild_runtime.forecast.features import FEATURE_SPECS
from mild_training.network import predict
from mild_training.train import Model


class LeanOnnx:
    """ndonnx, less the branches that it adds for empty arrays and NaN, which slow a live step."""

    def __getattr__(self, name: str) -> Any:
        return getattr(ndonnx, name)

    def matmul(self, left: ndonnx.Array, right: ndonnx.Array) -> ndonnx.Array:
        return ndonnx.asarray(op.matmul(left.unwrap_spox(), right.unwrap_spox()))

    def maximum(self, values: ndonnx.Array, floor: float) -> ndonnx.Array:
        return ndonnx.asarray(op.clip(values.unwrap_spox(), op.const(floor, np.float32)))

    def clip(self, values: ndonnx.Array, low: float, high: float) -> ndonnx.Array:
        return ndonnx.asarray(
            op.clip(values.unwrap_spox(), op.const(low, np.float32), op.const(high, np.float32))
        )

    def softmax(self, logits: ndonnx.Array) -> ndonnx.Array:
        return ndonnx.asarray(op.softmax(logits.unwrap_spox()))

    def mean(self, values: ndonnx.Array, axis: int) -> ndonnx.Array:
        return ndonnx.asarray(op.reduce_mean(values.unwrap_spox(), op.const([axis]), keepdims=False))


def to_onnx(model: Model, kpis: int) -> bytes:
    shape = ("steps", kpis, len(FEATURE_SPECS[model.settings.feature_spec].names))
    features = ndonnx.argument(shape=shape, dtype=ndonnx.float32)
    xp = LeanOnnx()
    members = jax.tree.map(ndonnx.asarray, model.members)
    risk, gate = predict(xp, members, model.scaler.apply(xp, features), model.settings)
    graph: bytes = ndonnx.build({"features": features}, {"risk": risk, "gate": gate}).SerializeToString()
    return graph
