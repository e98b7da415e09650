"""Brings features to a common scale. It runs inside the exported graph."""

import re
from typing import Any, NamedTuple

import numpy as np

from mild_runtime.forecast.features import FEATURE_SPECS, Array
from mild_training.dataset import Dataset

_ROWS_SAMPLED = 20_000
_CLIP = 1e6


class Scaler(NamedTuple):
    columns: Array
    """The features in use, as indexes into the flattened [KPIs, features]."""
    centre: Array
    unit: Array
    compress: bool
    offset: Array
    gain: Array

    def apply(self, xp: Any, features: Any) -> Any:
        """[rows, KPIs, features] -> [rows, columns] in the array library `xp`. Missing becomes typical."""
        flat = xp.reshape(features, (-1, features.shape[1] * features.shape[2]))
        if len(self.columns) < flat.shape[1]:
            flat = xp.take(flat, xp.asarray(self.columns), axis=1)
        scaled = xp.clip((flat - xp.asarray(self.centre)) / xp.asarray(self.unit), -_CLIP, _CLIP)
        if self.compress:
            # Linear near zero and logarithmic beyond, so that one spike cannot swamp the rest.
            scaled = xp.sign(scaled) * xp.log(1 + xp.abs(scaled))
        return xp.where(xp.isnan(flat), 0.0, (scaled - xp.asarray(self.offset)) * xp.asarray(self.gain))


def fit_scaler(data: Dataset, features: Array, spec_name: str, every_column: bool = False) -> Scaler:
    names = FEATURE_SPECS[spec_name].names
    if spec_name == "paper-1":
        columns = np.arange(features[0].size) if every_column else _paper_columns(data.kpis, names)
        return _standard(features[data.usable], columns)
    magnitudes = np.tile([name.startswith("noise") for name in names], len(data.kpis))
    scaler = _robust(_sample(features, data.healthy), _sample(features, data.usable), magnitudes)
    # A KPI that never varied taught nothing, so it must not move the risk later.
    varied = np.fmax.reduce(data.history) > np.fmin.reduce(data.history)
    return scaler._replace(gain=scaler.gain * np.repeat(varied, len(names)))


def _paper_columns(kpis: list[str], names: tuple[str, ...]) -> Array:
    """Differences only of CPU and sri, and no rolling statistics of the disk: 38 for the paper's KPIs."""

    def used(kpi: str, feature: str) -> bool:
        words = set(re.findall("[a-z]+", kpi.lower()))
        if feature == "delta":
            return bool(words & {"cpu", "sri"})
        return feature == "value" or not words & {"disk", "storage"}

    return np.flatnonzero([used(kpi, feature) for kpi in kpis for feature in names])


def _standard(features: Array, columns: Array) -> Scaler:
    chosen = np.ma.masked_invalid(features.reshape(len(features), -1)[:, columns].astype(float))
    mean, deviation = chosen.mean(axis=0).filled(0), chosen.std(axis=0).filled(0)
    unit = np.where(deviation > 0, deviation, 1).astype(np.float32)
    return Scaler(columns, mean.astype(np.float32), unit, False, np.zeros_like(unit), np.ones_like(unit))


def _sample(features: Array, chosen: Array) -> Array:
    rows = np.flatnonzero(chosen)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _ROWS_SAMPLED), replace=False)
    sample = features[rows].reshape(len(rows), -1).astype(float)
    sample[:, np.isnan(sample).all(axis=0)] = 0
    return sample


def _robust(healthy: Array, everything: Array, magnitudes: Array) -> Scaler:
    """Measures each feature in its healthy spread, and compresses the tails."""
    typical = np.nanmedian(healthy, axis=0)
    spread = np.nanmedian(np.abs(healthy - typical), axis=0)
    # A KPI that is flat while healthy has no spread, so its excursions set the unit.
    spread = np.maximum(spread, 0.02 * np.nanmean(np.abs(everything - typical), axis=0))
    varies = spread > 1e-20
    # Noise that vanishes says as much as noise that grows, so it is measured from zero, in ratios.
    centre = np.where(magnitudes, 0, typical).astype(np.float32)
    unit = np.where(varies, np.where(magnitudes, 0.2 * np.maximum(typical, spread), 1.5 * spread), 1)
    zero = np.zeros_like(centre)
    plain = Scaler(np.arange(len(centre)), centre, unit.astype(np.float32), True, zero, zero + 1)
    plain = plain._replace(offset=plain.apply(np, typical[None, None])[0].astype(np.float32))
    deviation = plain.apply(np, everything[:, None]).std(axis=0)
    return plain._replace(gain=np.where(varies, 1 / np.maximum(deviation, 0.3), 0).astype(np.float32))
