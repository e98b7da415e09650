"""From a labelled data set to a calibrated model."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from mild_runtime.forecast.features import Array
from mild_runtime.forecast.manifest import Manifest
from mild_training.calibration import Rules, apply_rules, calibrate, merit
from mild_training.cross_fitting import cross_fit
from mild_training.dataset import MIN_FAILURES, Dataset
from mild_training.fine_tuning import Source
from mild_training.labels import Labels, make_labels
from mild_training.network import Parameters, chunks, new_network, predict_rows
from mild_training.optimise import Progress, fit_until_no_gain, mild_loss, overall
from mild_training.scaler import Scaler, fit_scaler
from mild_training.scoring import Figures, score
from mild_training.settings import CrossFitting, EarlyStopping, Settings
from mild_training.teacher import fit_teacher

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Model:
    settings: Settings
    scaler: Scaler
    members: Parameters
    rules: Rules
    held_out: Figures
    """On the rows that placed the thresholds, each scored by a network that had not trained on it."""
    fine_tuned_from: str | None
    """That model's checksum."""

    def scores(self, features: Array) -> tuple[Array, Array]:
        return predict_rows(self.members, self.scaler.apply(np, features), self.settings)


def train(
    data: Dataset, settings: Settings, progress: Progress = lambda share: None, source: Source | None = None
) -> Model:
    """An unlike source does more harm than good, so it competes with a fresh start where the data allows."""
    settings = with_horizon(settings, data)
    starts = [source, None] if source and min(data.failure_counts.values()) >= MIN_FAILURES else [source]
    tried = [
        _train(data, settings, partial(overall, progress, done, len(starts)), start)
        for done, start in enumerate(starts)
    ]
    return max(tried, key=lambda each: each[0])[1]


def _train(
    data: Dataset, settings: Settings, progress: Progress, source: Source | None
) -> tuple[tuple[float, float], Model]:
    with threadpool_limits(1):
        scaler, inputs, labels = prepare(data, settings, source)
        if isinstance(settings.regime, CrossFitting):
            members, risk, gate = cross_fit(data, inputs, labels, settings, settings.regime, progress, source)
            judged = range(len(data))
        else:
            members = _fit_one(data, inputs, labels, settings, settings.regime, progress)
            risk, gate = predict_rows(members, inputs, settings)
            judged = validation_rows(data)
    budget = settings.fp_budget * _slack(settings, data)
    rules = calibrate(data, risk, judged, replace(settings, fp_budget=budget))
    figures = score(data, apply_rules(data, risk, rules)[1][..., 0], gate.argmax(axis=1), judged)
    model = Model(settings, scaler, members, rules, figures, source.manifest.model_sha256 if source else None)
    return merit(data, risk[..., 0], [own[0] for own in rules], judged, budget), model


def _slack(settings: Settings, data: Dataset) -> float:
    return settings.regime.slack(int(data.usable.sum())) if isinstance(settings.regime, CrossFitting) else 1


def with_horizon(settings: Settings, data: Dataset) -> Settings:
    """Unless one is given, the horizon is the length that nine in ten build-ups stay within."""
    if settings.horizons or not data.failures:
        return settings
    usual = np.quantile([f.failure - f.start for f in data.failures], 0.9)
    return replace(settings, horizons=(max(1, int(np.ceil(usual))),))


def prepare(data: Dataset, settings: Settings, source: Source | None = None) -> tuple[Scaler, Array, Labels]:
    features = data.features(settings.feature_spec)
    # Cross-fitting augments a KPI at a time, so each KPI must keep all of its columns.
    scaler = fit_scaler(data, features, settings.feature_spec, isinstance(settings.regime, CrossFitting))
    scaler = source.gained(scaler, data) if source else scaler
    inputs = np.concatenate([scaler.apply(np, chunk) for chunk in chunks(features)])
    return scaler, inputs, make_labels(data, settings.horizons, settings.labels_from_start)


def validation_rows(data: Dataset) -> range:
    usable = np.flatnonzero(data.usable)
    return range(usable[int(len(usable) * (1 - VALIDATION_SHARE))], len(data))


def split_rows(data: Dataset) -> tuple[Array, Array]:
    """The usable rows to train on, and those to validate on."""
    usable, boundary = np.flatnonzero(data.usable), validation_rows(data).start
    return usable[usable < boundary], usable[usable >= boundary]


def shortcomings(model: Model, data: Dataset) -> Iterator[str]:
    """What the user should hear before relying on the model."""
    budget = model.settings.fp_budget
    budget *= 1 if isinstance(model.settings.regime, CrossFitting) else len(data.intents)
    if (model.held_out["fp_per_day"] or 0) > budget * _slack(model.settings, data):
        yield (
            f"warning: the held-out rows go over the budget of {budget:g} false steps a day; "
            "look for failures that the labels lack or end too early, or record more"
        )
    if (model.held_out["detection"] or 0) < 50:
        yield "warning: the model misses most held-out failures; record more, add KPIs or raise --fp-budget"


def describe(model: Model, data: Dataset) -> Manifest:
    provenance: dict[str, Any] = {
        "release": version("mild-assurance"),
        "settings": asdict(model.settings),
        "rows": int(data.usable.sum()),
        "failures": {name: sum(f.intent == i for f in data.failures) for i, name in enumerate(data.intents)},
        "data_sha256": hashlib.sha256(data.values.tobytes() + repr(data.failures).encode()).hexdigest(),
        "fine_tuned_from": model.fine_tuned_from,
        "held_out": {name: value and round(value, 2) for name, value in model.held_out.items()},
    }
    return Manifest(
        feature_spec=model.settings.feature_spec,
        kpis=data.kpis,
        intents=data.intents,
        step_s=data.step_s,
        horizons=list(model.settings.horizons),
        thresholds=dict(zip(data.intents, model.rules, strict=True)),
        provenance=provenance,
    )


def _fit_one(
    data: Dataset,
    inputs: Array,
    labels: Labels,
    settings: Settings,
    regime: EarlyStopping,
    progress: Progress,
) -> Parameters:
    rows = split_rows(data)
    teacher = fit_teacher(inputs[rows[0]], labels.failing[rows[0], :, 0])
    network = new_network(np.random.default_rng(settings.seed), teacher, settings)
    network = fit_until_no_gain(
        mild_loss,
        network,
        lambda batch: (inputs[batch], labels.take(batch)),
        rows,
        settings,
        regime,
        progress,
    )
    return jax.tree.map(lambda part: part[None], network)
