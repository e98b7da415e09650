"""Makes training rows that the recording lacks but the future will hold."""

import jax
import jax.numpy as jnp
import numpy as np

from mild_runtime.forecast.features import FEATURE_SPECS, Array
from mild_training.labels import Labels
from mild_training.settings import CrossFitting

_DISTURBANCES = 16_384


def disturbances(
    random: np.random.Generator, kpis: int, spec_name: str, regime: CrossFitting
) -> tuple[Array, Array]:
    """Factors and terms for the inputs: lost KPIs, noise, and levels that differ from the recording's."""
    names = FEATURE_SPECS[spec_name].names
    shape = (_DISTURBANCES, kpis, len(names))
    levels = np.array([name.startswith("level") for name in names])
    kept = np.broadcast_to(random.random((*shape[:2], 1)) >= regime.kpi_dropout, shape)
    added = regime.noise * random.standard_normal(shape, np.float32)
    added += regime.level_shift * random.standard_normal((*shape[:2], 1), np.float32) * levels
    return kept.reshape(len(kept), -1).astype(np.float32), added.reshape(len(added), -1)


def overlay(inputs: jax.Array, labels: Labels, rows: int, features: int) -> tuple[jax.Array, Labels]:
    """Lays the batch's last `rows` over its first, as if both had happened at once.

    Each KPI comes from the row where it is further from typical, and the failures of both remain. The
    model learns that a failure is still one when something unrelated is going on beside it.
    """
    own, other = inputs[:rows].reshape(rows, -1, features), inputs[-rows:].reshape(rows, -1, features)
    louder = (other**2).sum(axis=-1, keepdims=True) > (own**2).sum(axis=-1, keepdims=True)
    joins = jnp.maximum, jnp.maximum, jnp.maximum, jnp.minimum
    joined = (
        jnp.concatenate((join(part[:rows], part[-rows:]), part[rows:]))
        for part, join in zip(labels, joins, strict=True)
    )
    return inputs.at[:rows].set(jnp.where(louder, other, own).reshape(rows, -1)), Labels._make(joined)
