"""The paper's five baselines (section V-B). They get the preset's features and labels, as MILD does."""

from dataclasses import replace

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.manifest import AlertRule
from mild_training.calibration import apply_rules, longest_lead, merit, most_warning
from mild_training.dataset import Dataset
from mild_training.labels import Labels
from mild_training.network import dense, sigmoid
from mild_training.neural_baselines import neural_scores
from mild_training.optimise import Progress
from mild_training.scoring import Outcome
from mild_training.settings import PAPER, EarlyStopping, Settings
from mild_training.teacher import fit_teacher
from mild_training.train import prepare, split_rows, validation_rows

LEARNED_BASELINES = ("wkpi-tuned", "dist-target", "lr-ovr", "mlp", "lstm")


def run_baseline(name: str, known: Dataset, data: Dataset, settings: Settings, progress: Progress) -> Outcome:
    """Learns from `known`, then alerts over `data`, which begins with the same rows."""
    settings = replace(settings, horizons=settings.horizons[:1], layers=PAPER.layers)
    scaler, _, labels = prepare(known, settings)
    inputs = scaler.apply(np, data.features(settings.feature_spec))
    if name in ("mlp", "lstm"):
        candidates = list(neural_scores(name == "lstm", known, inputs, labels, settings, progress))
    else:
        candidates = [_simple_scores(name, known, data, inputs, labels)]
    scores, rules = _calibrate(known, candidates, settings)
    risk, alert = (part[..., 0] for part in apply_rules(data, scores[..., None], [[rule] for rule in rules]))
    # With no gate, the cause is the riskiest of the intents that alert.
    return Outcome(risk, alert, risk + alert, [rule.threshold for rule in rules])


def _calibrate(known: Dataset, candidates: list[Array], settings: Settings) -> tuple[Array, list[AlertRule]]:
    """The best on the validation rows. Beside the default, a baseline gets both threshold searches."""
    rows, budget, regime = validation_rows(known), settings.fp_budget, settings.regime
    budget *= len(known.intents) if isinstance(regime, EarlyStopping) else 1
    tried = []
    for scores in candidates:
        own = scores[: len(known)]
        searches = [longest_lead(known, own, rows, budget / len(known.intents))]
        if not isinstance(regime, EarlyStopping):
            searches.append(most_warning(known, own, rows, budget, regime))
        tried += [(merit(known, own, rules, rows, budget), scores, rules) for rules in searches]
    return max(tried, key=lambda each: each[0])[1:]


def _simple_scores(name: str, known: Dataset, data: Dataset, inputs: Array, labels: Labels) -> Array:
    rows = split_rows(known)[0]
    failing = labels.failing[rows, :, 0]
    if name == "lr-ovr":
        return sigmoid(np, dense(np, fit_teacher(inputs[rows], failing), inputs))
    # The other two read the KPIs themselves, in standard deviations from their healthy means.
    healthy = np.ma.masked_invalid(known.values[known.healthy])
    deviations = ((np.ma.masked_invalid(data.values) - healthy.mean(axis=0)) / healthy.std(axis=0)).filled(0)
    weights = fit_teacher(deviations[rows], failing)[0]
    shares = np.abs(weights) / np.maximum(np.abs(weights).sum(axis=0), 1e-12)
    if name == "wkpi-tuned":
        size = np.maximum(deviations @ (np.sign(weights) * shares), 0)
    else:
        # An intent's distance is over the KPIs that matter more than average to it.
        size = np.sqrt(deviations**2 @ (shares >= shares.mean(axis=0)))
    return size / (1 + size)
