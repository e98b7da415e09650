"""Writes scaler, teachers and networks as one ONNX graph."""

import jax
import ndonnx

from mild_runtime.forecast.features import FEATURE_SPECS
from mild_training.network import predict
from mild_training.train import Model


def to_onnx(model: Model, kpis: int) -> bytes:
    shape = ("steps", kpis, len(FEATURE_SPECS[model.settings.feature_spec].names))
    features = ndonnx.argument(shape=shape, dtype=ndonnx.float32)
    members = jax.tree.map(ndonnx.asarray, model.members)
    risk, gate = predict(ndonnx, members, model.scaler.apply(ndonnx, features), model.settings)
    graph: bytes = ndonnx.build({"features": features}, {"risk": risk, "gate": gate}).SerializeToString()
    return graph
