"""Starts training from an earlier site model's weights (the paper's section VI)."""

from pathlib import Path

import numpy as np
import onnx

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import MODEL_FILE, load_bundle
from mild_runtime.forecast.features import FEATURE_SPECS, Array
from mild_training.dataset import Dataset
from mild_training.network import Parameters
from mild_training.scaler import Scaler
from mild_training.settings import DEFAULT


class Source:
    """A bundle's ensemble, read back from its graph."""

    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, load_bundle(path).manifest
        graph = onnx.load(path / MODEL_FILE).graph
        constants = {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        layers = _dense_layers(graph, constants)
        if self.manifest.feature_spec != DEFAULT.feature_spec or len(layers) != 8:
            raise InputError(f"--from {path}: only a site model of the default preset can be fine-tuned")
        gain = next(n.input[1] for n in graph.node if n.op_type == "Mul" and n.input[1] in constants)
        self._gain = onnx.numpy_helper.to_array(constants[gain]).reshape(len(self.manifest.kpis), -1)
        # The order in which the graph's outputs first need them.
        names = "teacher", "gate", "gate_out", "head", "head_out"
        self._members: Parameters = {
            "encoder": layers[:2],
            "experts": layers[2:3],
            **dict(zip(names, layers[3:], strict=True)),
        }

    def check_fits(self, data: Dataset) -> None:
        for what in ("kpis", "intents"):
            if not set(known := getattr(self.manifest, what)) & set(getattr(data, what)):
                raise InputError(
                    f"--from {self.path}: names carry over, "
                    f"and the data has none of its {what}: {', '.join(known)}"
                )

    def gained(self, scaler: Scaler, data: Dataset) -> Scaler:
        """Units are the data's own. The gains have none, and stay those that the weights were fitted to."""
        ours, theirs = _common(data.kpis, self.manifest.kpis)
        gain = scaler.gain.reshape(len(data.kpis), -1).copy()
        gain[ours] = np.where(gain[ours] * self._gain[theirs] > 0, self._gain[theirs], gain[ours])
        return scaler._replace(gain=gain.ravel())

    def carry_over(self, members: Parameters, data: Dataset, horizons: tuple[int, ...]) -> None:
        """Overwrites new `members` for each KPI and intent that the source knows by name."""
        source, features = self._members, len(FEATURE_SPECS[self.manifest.feature_spec].names)
        kpis, intents = _common(data.kpis, self.manifest.kpis), _common(data.intents, self.manifest.intents)
        columns = (kpis[..., None] * features + np.arange(features)).reshape(2, -1)
        shared = DEFAULT.layers.encoder[-1]
        gate_inputs = np.concatenate((np.tile(np.arange(shared), (2, 1)), shared + intents), axis=1)
        nearest = np.abs(np.subtract.outer(horizons, self.manifest.horizons)).argmin(axis=1)
        nearest[0] = 0

        def copy(new: Array, old: Array, *axes: Array | None) -> None:
            """Each axis after the members' is matched by pairs of new and old positions, or taken whole."""
            pairs = [np.tile(np.arange(size), (2, 1)) for size in new.shape]
            pairs[1 : len(axes) + 1] = [
                whole if own is None else own for own, whole in zip(axes, pairs[1:], strict=False)
            ]
            new[np.ix_(*(pair[0] for pair in pairs))] = old[np.ix_(*(pair[1] for pair in pairs))]

        # A KPI that the source never saw starts with no say.
        members["encoder"][0][0][:] = members["teacher"][0][:, :, intents[0]] = 0
        for new, old, leading, inputs, outputs in (
            (members["teacher"], source["teacher"], (), columns, intents),
            (members["encoder"][0], source["encoder"][0], (), columns, None),
            (members["encoder"][1], source["encoder"][1], (), None, None),
            (members["gate"], source["gate"], (), gate_inputs, None),
            (members["gate_out"], source["gate_out"], (), None, intents),
            (members["experts"][0], source["experts"][0], (intents,), None, None),
            (members["head"], source["head"], (intents,), None, None),
            (
                members["head_out"],
                source["head_out"],
                (intents,),
                None,
                np.stack((np.arange(len(horizons)), nearest)),
            ),
        ):
            copy(new[0], old[0], *leading, inputs, outputs)
            copy(new[1], old[1], *leading, None, outputs)


def _common(new: list[str], old: list[str]) -> Array:
    """[2, names]: where each name that both have stands in the one, and in the other."""
    return np.array([(at, old.index(name)) for at, name in enumerate(new) if name in old]).T


def _dense_layers(
    graph: onnx.GraphProto, constants: dict[str, onnx.TensorProto]
) -> list[tuple[Array, Array]]:
    weights = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
    pairs = [(weights.get(node.input[0]), node.input[1]) for node in graph.node if node.op_type == "Add"]
    return [
        (onnx.numpy_helper.to_array(constants[weight]), onnx.numpy_helper.to_array(constants[bias]))
        for weight, bias in pairs
        if weight in constants and bias in constants
    ]
