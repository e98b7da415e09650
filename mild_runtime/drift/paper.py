"""Algorithm 1 of Muonagor, Bensalem and Jukan, "Predictive Intent Maintenance with Intent Drift Detection
in Next Generation Networks" (2024): learn from stored values, then judge each batch of nine new ones."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.cluster import DBSCAN, OPTICS, AffinityPropagation, AgglomerativeClustering, KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.svm import OneClassSVM

from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.detector import WARM_UP_STEPS, Array, Detector
from mild_runtime.intents.objective import Objective

BATCH = 9
_MAX_CLUSTERS = 4
Judge = Callable[[Array], bool]
Method = Callable[..., Judge]
"""From the stored values [n, 1], standardised, and its settings, to a judge of batches."""


def _more_clusters(label: Callable[..., Array], stored: Array, **settings: Any) -> Judge:
    """Drift is a rise in the number of clusters once the batch joins the stored values."""

    def count(values: Array) -> int:
        return int(label(values, **settings).max()) + 1

    before = count(stored)
    return lambda batch: count(np.vstack([stored, batch])) > before


def _affinity(values: Array, distance: float, distinct: bool) -> Array:
    """Among many equal values, none may emerge as the exemplar."""
    model = AffinityPropagation(damping=0.8, preference=-(distance**2), random_state=0)
    return model.fit(np.unique(values)[:, None] if distinct else values).labels_


def _dbscan(values: Array, distance: float, points: int) -> Array:
    return DBSCAN(eps=distance, min_samples=points).fit(values).labels_


def _hierarchical(values: Array, distance: float, linkage: str) -> Array:
    return AgglomerativeClustering(None, distance_threshold=distance, linkage=linkage).fit(values).labels_


def _optics(values: Array, distance: float, points: int) -> Array:
    model = OPTICS(min_samples=points, metric="precomputed", cluster_method="dbscan", eps=distance)
    return model.fit(abs(values - values.T)).labels_


def _wider_gap(fit: Callable[[Array, int], tuple[Any, Array]], stored: Array, multiplier: float) -> Judge:
    """Drift is growth of the widest gap between neighbouring centres. Silhouettes choose how many."""

    def silhouette(clusters: int) -> float:
        labels = fit(stored, clusters)[0].predict(stored)
        return silhouette_score(stored, labels) if labels.min() < labels.max() else -1

    def gap(values: Array) -> float:
        return float(np.diff(np.sort(fit(values, clusters)[1].ravel())).max())

    clusters = max(range(2, _MAX_CLUSTERS + 1), key=silhouette)
    before = gap(stored)
    return lambda batch: gap(np.vstack([stored, batch])) > multiplier * max(before, 1)


def _kmeans(values: Array, clusters: int) -> tuple[Any, Array]:
    model = KMeans(clusters, n_init=1, random_state=0).fit(values)
    return model, model.cluster_centers_


def _gmm(values: Array, clusters: int) -> tuple[Any, Array]:
    model = GaussianMixture(clusters, random_state=0).fit(values)
    return model, model.means_


def _svm(stored: Array, gamma: float, outliers: int) -> Judge:
    model = OneClassSVM(nu=0.02, gamma=gamma).fit(stored)
    # Support vectors lie on the boundary, to within the solver's own tolerance.
    return lambda batch: (model.decision_function(batch) < -model.tol).sum() >= outliers


def _greedy(stored: Array, margin: float) -> Judge:
    return lambda batch: batch.max() > stored.max() + margin


METHODS: dict[DetectorName, tuple[Method, dict[str, Any]]] = {
    DetectorName.AFFINITY: (partial(_more_clusters, _affinity), {"distance": 8, "distinct": True}),
    DetectorName.DBSCAN: (partial(_more_clusters, _dbscan), {"distance": 1.5, "points": 1}),
    DetectorName.GMM: (partial(_wider_gap, _gmm), {"multiplier": 1.25}),
    DetectorName.HIERARCHICAL: (
        partial(_more_clusters, _hierarchical),
        {"distance": 3, "linkage": "single"},
    ),
    DetectorName.KMEANS: (partial(_wider_gap, _kmeans), {"multiplier": 1.5}),
    DetectorName.OPTICS: (partial(_more_clusters, _optics), {"distance": 4, "points": 2}),
    DetectorName.SVM: (_svm, {"gamma": 0.001, "outliers": 3}),
    DetectorName.GREEDY: (_greedy, {"margin": 1}),
}
"""Each with the settings that `mild bench drift --tune accuracy recordings/drift/tuning-*` finds."""


@dataclass
class _Series:
    waiting: list[float] = field(default_factory=list)
    judge: Judge | None = None
    mean: float = 0.0
    spread: float = 1.0
    drifting: bool = False


class PaperDetector(Detector):
    """A batch's verdict stands until the next batch is full."""

    def __init__(
        self,
        name: DetectorName,
        objectives: Sequence[Objective | None],
        stored_steps: int = WARM_UP_STEPS,
        **settings: Any,
    ) -> None:
        super().__init__(objectives)
        self._method, tuned = METHODS[name]
        self._settings = tuned | settings
        self._stored_steps = stored_steps
        self._series = [_Series() for _ in objectives]

    @property
    def warm(self) -> Array:
        return np.array([each.judge is not None for each in self._series])

    def inherit(self, before: Self, columns: Mapping[int, int]) -> None:
        for ours, theirs in columns.items():
            self._series[ours] = before._series[theirs]

    def feed(self, rows: Array, t: int) -> Array:
        drift, breaches = np.zeros(rows.shape, bool), self.breaches(rows)
        with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
            warnings.simplefilter("ignore")  # Flat series have fewer distinct values than clusters.
            for step, column in np.argwhere(np.isfinite(rows)).tolist():
                series = self._series[column]
                if series.judge or not breaches[step, column]:
                    self._add(series, rows[step, column], self.limits[:, column])
                drift[step, column] = series.drifting
        return drift

    def _add(self, series: _Series, value: float, limits: Array) -> None:
        # Turned so that up is the harmful way, which is the only one that the greedy method sees.
        series.waiting.append(-value if limits[0] == np.inf else value)
        if len(series.waiting) < (BATCH if series.judge else self._stored_steps):
            return
        values, series.waiting = np.array(series.waiting)[:, None], []
        if series.judge:
            batch = (values - series.mean) / series.spread
            harmless = np.isinf(limits).any() and batch.mean() < 0
            series.drifting = not harmless and bool(series.judge(batch))
            return
        series.mean = values.mean()
        series.spread = max(values.std(), 1e-3 * abs(series.mean)) or 1e-9
        # A longer history is thinned to its quantiles, since some methods cost the square of its length.
        stored = np.quantile(values, np.linspace(0, 1, WARM_UP_STEPS), axis=0)
        series.judge = self._method((stored - series.mean) / series.spread, **self._settings)
