"""Early stopping, threshold search and scoring."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from model.support import flat_dataset

from mild_runtime.forecast.urgency import UrgencyScale
from mild_training.calibration import apply_rules, calibrate
from mild_training.cross_fitting import assign_members
from mild_training.dataset import Failure
from mild_training.evaluation import blocks
from mild_training.limit_baselines import predict_linear
from mild_training.optimise import fit_until_no_gain
from mild_training.scoring import range_coverage, score
from mild_training.settings import DEFAULT, PAPER, EarlyStopping

DAY = range(1440)
TWO_FAILURES = flat_dataset(1440, Failure(0, 500, 600, 601, False), Failure(1, 900, 1000, 1001, False))


def calibrated_figures(scores, preset, budget):
    rules = calibrate(TWO_FAILURES, scores, DAY, replace(preset, horizons=(100,), fp_budget=budget))
    alert = apply_rules(TWO_FAILURES, scores, rules)[1][..., 0]
    return score(TWO_FAILURES, alert, alert.argmax(axis=1), DAY)


def ramps_and_a_mimic(height, length=10):
    scores = np.zeros((1440, 2, 1))
    scores[500:590, 0, 0] = scores[900:990, 1, 0] = np.linspace(0.8, 0.999, 90)
    scores[200 : 200 + length] = height
    return scores


@pytest.mark.parametrize("preset", [PAPER, DEFAULT])
def test_a_larger_budget_buys_lead(preset):
    tight, loose = (calibrated_figures(ramps_and_a_mimic(0.97), preset, budget) for budget in (0, 40))
    assert tight["fp_per_day"] == 0 < loose["fp_per_day"] <= 40 * (2 if preset is PAPER else 1)
    assert tight["detection"] == loose["detection"] == 100
    assert tight["lead"] < loose["lead"]


def test_one_unlabelled_failure_does_not_silence_the_default():
    figures = calibrated_figures(ramps_and_a_mimic(1, length=100), DEFAULT, budget=1)
    assert figures["detection"] == 100 and figures["fp_per_day"] > 100


def test_early_stopping_returns_the_best_epoch():
    # Adam moves the weight about 0.1 an epoch towards the training target, past the validation target.
    def loss(settings, parameters, targets, labels, drop):
        return jnp.mean((parameters["w"] - targets) ** 2)

    targets, epochs = np.array([100, 0.3], np.float32), []
    regime = EarlyStopping(epochs=50, batch=1, patience=4, learning_rate=0.1)
    rows = np.array([0]), np.array([1])
    best = fit_until_no_gain(
        loss, {"w": np.float32(0)}, lambda r: (targets[r], None), rows, PAPER, regime, epochs.append
    )
    assert best["w"] == pytest.approx(0.3, abs=0.01)
    assert len(epochs) == 6


def test_no_event_is_split_between_members():
    failures = [
        Failure(i % 2, 50 * i, 50 * i + 20, 50 * i + 25 + 40 * (i % 3 == 0), False) for i in range(30)
    ]
    members = assign_members(flat_dataset(1600, *failures), 5)
    assert set(members) == set(range(5))
    assert all(len(set(members[f.start : f.end + 1])) == 1 for f in failures)


def test_ten_folds_test_all_but_the_first_of_eleven_blocks():
    assert blocks(110, 10) == [range(start, start + 10) for start in range(10, 110, 10)]


def test_nothing_after_the_cut_is_known():
    known = TWO_FAILURES.before(950)
    assert (len(known), known.failures) == (950, TWO_FAILURES.failures[:1])
    assert known.usable[899] and not known.usable[900:].any()


def test_each_figure_on_a_small_case():
    data = flat_dataset(
        720,
        Failure(0, 100, 110, 112, False),
        Failure(1, 105, 110, 112, True),
        Failure(0, 300, 310, 310, False),
    )
    alert = np.zeros((720, 2), bool)
    alert[[102, 103, 106, 107, 108, 109], 0] = True  # 8 early, held for 6 of 8
    alert[[103, 104, 108, 109], 1] = True  # two strays, then 2 early and held
    alert[[500, 501, 600], 1] = True  # two false episodes
    assert score(data, alert, np.zeros(720), range(720)) == {
        "detection": 75,
        "lead": 5,
        "fp_per_day": 6,
        "root_cause": 50,
        "false_episodes_per_day": 4,
        "stray_per_day": 4,
        "held": 80,
    }
    level = np.zeros((720, 2), int)
    level[[300, 301, 302, 308], 0] = [1, 1, 2, 2]
    assert range_coverage(data, level, UrgencyScale([20, 5]).levels, range(720)) == 75


def test_predict_linear_extends_the_least_squares_line():
    values = np.random.default_rng(0).normal(size=30)
    values[26] = np.nan
    seen = [22, 23, 24, 25, 27, 28, 29]
    assert predict_linear(values, 8, 5)[-1] == pytest.approx(
        np.polyval(np.polyfit(seen, values[seen], 1), 34)
    )
