"""The hybrid loss (equations 11 to 15). Each term is a mean over the rows of a batch."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, log_softmax, softmax
from jax.scipy.special import xlogy

from mild_training.labels import Labels
from mild_training.network import Outputs, Parameters
from mild_training.settings import LossWeights, Settings


def focal(logits: Array, failing: Array, earliness: Array, weights: LossWeights) -> Array:
    """For each element. `earliness` is the time to failure as a share of the horizon."""
    log_right = log_sigmoid(jnp.where(failing > 0, logits, -logits))
    time_weight = weights.late + (1 - weights.late) * jnp.minimum(earliness, 1)
    focus = (-jnp.expm1(log_right)) ** weights.gamma if weights.gamma else 1
    return -jnp.where(failing > 0, weights.positive * time_weight, 1) * focus * log_right


def distillation(logits: Array, teacher_logits: Array, temperature: float) -> Array:
    """For each element: KL(teacher || student) between the softened Bernoulli distributions."""
    student, teacher = logits / temperature, teacher_logits / temperature
    belief = jax.nn.sigmoid(teacher)
    # log sigmoid(-z) = log sigmoid(z) - z
    return log_sigmoid(teacher) - log_sigmoid(student) + (1 - belief) * (student - teacher)


def gate_loss(gate_logits: Array, teacher_logits: Array, cause: Array, weights: LossWeights) -> Array:
    log_gate = log_softmax(gate_logits)
    gate = jnp.exp(log_gate)

    def divergence(target: Array) -> Array:
        return (xlogy(target, target) - target * log_gate).sum(axis=-1)

    # A row with no cause has an all-zero target, which masks the first term.
    return jnp.mean(
        weights.cause * divergence(cause / jnp.maximum(cause.sum(axis=-1, keepdims=True), 1))
        + weights.teacher * divergence(softmax(teacher_logits / weights.temperature))
        + weights.sparsity * (gate * (1 - gate)).sum(axis=-1)
    )


def decorrelation(head_features: Array) -> Array:
    """The mean squared off-diagonal covariance of the heads' features, [intents, rows, head]."""
    joined = head_features.transpose(1, 0, 2).reshape(head_features.shape[1], -1)
    centred = joined - joined.mean(axis=0)
    covariance = centred.T @ centred / len(joined)
    return jnp.mean((covariance * (1 - jnp.eye(len(covariance)))) ** 2)


def hybrid_loss(outputs: Outputs, labels: Labels, settings: Settings) -> Array:
    weights = settings.loss
    logits = outputs.logits.transpose(1, 0, 2)
    teacher_logits = jax.lax.stop_gradient(outputs.teacher_logits)
    earliness = jnp.asarray(labels.time_to_failure)[..., None] / jnp.array(settings.horizons)
    hard = focal(logits, jnp.asarray(labels.failing), earliness, weights).sum(axis=-1)
    soft = distillation(logits[..., 0], teacher_logits, weights.temperature)
    heads = ((weights.alpha * hard + (1 - weights.alpha) * soft) * labels.counted).mean(axis=0).sum()
    gate = gate_loss(outputs.gate_logits, teacher_logits, jnp.asarray(labels.cause), weights)
    return heads + weights.gate * gate + weights.decorrelation * decorrelation(outputs.head_features)


def squared_weights(parameters: Parameters) -> Array:
    """For the L2 penalty, on the encoder and the experts."""
    return jnp.sum(jnp.array([jnp.sum(w**2) for w, _ in (*parameters["encoder"], *parameters["experts"])]))
