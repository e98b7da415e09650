"""The paper's equations, each against a small case worked out with `math`."""

from dataclasses import replace
from math import exp, log

import jax.numpy as jnp
import numpy as np
import pytest
from model.support import flat_dataset

from mild_training import loss
from mild_training.dataset import Failure
from mild_training.labels import Labels, make_labels
from mild_training.network import Outputs, forward, new_network
from mild_training.settings import PAPER
from mild_training.teacher import fit_teacher

CODRIFT = flat_dataset(10, Failure(0, 2, 6, 8, victim=False), Failure(1, 5, 7, 7, victim=True))


def sigmoid(logit):
    return 1 / (1 + exp(-logit))


def divergence(target, guess):
    return sum(p * log(p / q) for p, q in zip(target, guess, strict=True) if p)


def test_the_papers_labels():
    labels = make_labels(CODRIFT, [3], from_start=False)
    assert labels.failing[..., 0].T.tolist() == [
        [0, 0, 0, 1, 1, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 1, 1, 0, 0, 0],
    ]
    assert labels.time_to_failure.T.tolist() == [
        [0, 0, 0, 3, 2, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 3, 2, 1, 0, 0, 0],
    ]
    assert labels.cause.T.tolist() == [[0, 0, 0, 1, 1, 1, 0, 0, 0, 0], [0] * 10]
    assert labels.counted.all()


def test_the_defaults_labels_follow_the_build_up_and_skip_the_outage():
    labels = make_labels(CODRIFT, [3, 1], from_start=True)
    assert labels.failing[:, 0].T.tolist() == [[0, 0, 1, 1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1, 1, 0, 0, 0]]
    assert labels.failing[:, 1, 0].tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 0, 0]
    assert labels.counted.T.tolist() == [[1, 1, 1, 1, 1, 1, 1, 0, 0, 1], [1] * 10]


def test_the_teacher_is_a_class_balanced_logistic_regression():
    # With each class weighted equally, x = 1 holds 3/4 of the positives and 1/10 of the negatives.
    inputs = np.array([1] * 3 + [0] + [1] * 2 + [0] * 18, float)[:, None]
    weights, bias = fit_teacher(inputs, np.array([1] * 4 + [0] * 20)[:, None], c=1e6)
    assert bias[0, 0] == pytest.approx(log(0.25 / 0.9), abs=0.02)
    assert bias[0, 0] + weights[0, 0] == pytest.approx(log(0.75 / 0.1), abs=0.02)


def test_the_papers_layer_sizes():
    network = new_network(np.random.default_rng(0), (np.zeros((38, 3)), np.zeros((1, 3))), PAPER)
    layers = [*network["encoder"], network["gate"], network["gate_out"], *network["experts"], network["head"]]
    assert [w.shape for w, _ in layers] == [
        (38, 96),
        (96, 96),
        (99, 48),
        (48, 3),
        (3, 96, 64),
        (3, 64, 32),
        (3, 32, 16),
    ]


@pytest.mark.parametrize(("teacher_in_gate", "prior"), [(True, sigmoid(1)), (False, 0)])
def test_the_teacher_feeds_the_gate_and_the_gate_scales_the_experts(teacher_in_gate, prior):
    def layer(weights):
        return np.array(weights, float), 0

    network = {
        "teacher": layer([[1, 0]]),  # logits (2, 0); over T = 2, a softmax that starts with sigmoid(1)
        "encoder": [layer([[3]])],  # 6
        "gate": layer([[0.1], [1], [0]]),  # 0.6 + prior
        "gate_out": layer([[1, 0]]),
        "experts": [layer([[[1]], [[2]]])],  # 6 and 12
        "head": layer([[[1]], [[1]]]),
        "head_out": layer([[[0.5]], [[-1]]]),
    }
    outputs = forward(np, network, np.array([[2.0]]), replace(PAPER, teacher_in_gate=teacher_in_gate))
    gate = sigmoid(0.6 + prior)
    assert outputs.logits.ravel() == pytest.approx([0.5 * 6 * gate, -12 * (1 - gate)])


def test_focal_loss_weights_early_positives_most():
    p = sigmoid(0.5)
    values = loss.focal(jnp.full(3, 0.5), jnp.array([1, 1, 0]), jnp.array([1, 0.25, 0]), PAPER.loss)
    positive = -3 * (1 - p) ** 2 * log(p)
    assert values.tolist() == pytest.approx(
        [positive, positive * (0.3 + 0.7 / 4), -(p**2) * log(1 - p)], rel=1e-5
    )


def test_distillation():
    teacher, student = sigmoid(3 / 2), sigmoid(-1 / 2)
    expected = divergence([teacher, 1 - teacher], [student, 1 - student])
    assert float(loss.distillation(jnp.array(-1.0), jnp.array(3.0), 2)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("cause", "target"), [([1, 0], [1, 0]), ([1, 1], [0.5, 0.5]), ([0, 0], [0, 0])])
def test_gate_loss_masks_its_cause_term_when_there_is_no_cause(cause, target):
    gate, teacher = [0.8, 0.2], [sigmoid(-1), sigmoid(1)]
    weights = replace(PAPER.loss, cause=0.6, teacher=0.3, sparsity=0.1)
    expected = 0.6 * divergence(target, gate) + 0.3 * divergence(teacher, gate) + 0.1 * 2 * 0.8 * 0.2
    value = loss.gate_loss(
        jnp.log(jnp.array([gate])), jnp.array([[0.0, 2]]), jnp.array([cause], float), weights
    )
    assert float(value) == pytest.approx(expected, rel=1e-5)


def test_decorrelation():
    # The two heads' features have a covariance of 2, in two of the matrix's four cells.
    assert float(loss.decorrelation(jnp.array([[[1.0], [3]], [[0], [4]]]))) == pytest.approx(2 * 2**2 / 4)


def test_the_total_combines_the_four_terms():
    # Two rows and two intents with every probability at a half, but the teacher's at sigmoid(1).
    outputs = Outputs(
        jnp.zeros((2, 2, 1)), jnp.zeros((2, 2)), jnp.full((2, 2), 2.0), jnp.array([[[1.0], [3]], [[0], [4]]])
    )
    first = np.array([[1.0, 0], [1, 0]])
    labels = Labels(first[..., None], 120 * first, first, np.ones((2, 2)))
    focal = (3 + 1) * 0.25 * log(2)
    distilled = 2 * divergence([sigmoid(1), sigmoid(-1)], [0.5, 0.5])
    expected = 0.9 * focal + 0.1 * distilled + (0.7 * log(2) + 0.005 * 0.5) + 1e-4 * 2
    assert float(loss.hybrid_loss(outputs, labels, PAPER)) == pytest.approx(expected, rel=1e-5)
