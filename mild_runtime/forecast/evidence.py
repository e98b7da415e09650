"""What some intents' latest forecasts were worked out from, so that they can be worked out again."""

from collections.abc import Mapping, Sequence

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import GeneralBundle
from mild_runtime.forecast.general import GeneralForecaster, assess
from mild_runtime.forecast.signs import PEER_SIGNS, SPECIFICATION
from mild_runtime.forecast.thresholds import latch
from mild_runtime.forecast.tracks import Seen
from mild_runtime.forecast.watch import Groups, Watch, Watcher
from mild_runtime.records import Record

Values = list[float | None]


class Trail(Record):
    """One KPI, as the general model read it for one intent."""

    column: str
    window: Values
    """Its latest values, oldest first, with gaps filled."""
    present: list[float]
    norms: Values
    """What was usual for it."""


class Grounds(Record):
    """Of one intent's forecast by the general model."""

    objective: str
    trails: list[Trail]
    related: list[float]
    """The strongest signs of trouble among the related intents."""
    threshold: float
    was_alerting: bool


class Evidence(Record):
    specification: str = SPECIFICATION
    general: dict[str, Grounds]
    site_intents: list[str]
    site_rows: dict[str, Values]
    """The latest values of the site model's KPIs, oldest first."""


def grounds_of(general: GeneralForecaster, intents: Sequence[str]) -> dict[str, Grounds]:
    if not (latest := general.latest):
        return {}
    grounds = {}
    for name in intents:
        alone = Watcher({name: general.watches[name]})
        places = general.watcher.find(alone.series)
        seen, index = latest.seen.latest(places), places[0]
        parts = alone.turn_back(seen.window[:, 0]), seen.present[:, 0], seen.norms[:, 0]
        grounds[name] = Grounds(
            objective=str(general.watches[name].objective),
            trails=[
                Trail(column=series.column, window=window, present=present, norms=norms)
                for series, window, present, norms in zip(
                    alone.series, *(p.tolist() for p in parts), strict=True
                )
            ],
            related=latest.signs[index, -PEER_SIGNS:].tolist(),
            threshold=float(latest.thresholds[index]),
            was_alerting=bool(latest.was_on[index]),
        )
    return grounds


def alerts_from(evidence: Evidence, watches: Mapping[str, Watch], bundle: GeneralBundle) -> dict[str, bool]:
    """Of the intents that the general model forecast."""
    alerts = {}
    for name, grounds in evidence.general.items():
        if name not in watches or (evidence.specification, grounds.objective) != (
            SPECIFICATION,
            str(watches[name].objective),
        ):
            raise InputError(f"the objective of {name!r}, or the general model, has changed")
        alone = Watcher({name: watches[name]})
        if [trail.column for trail in grounds.trails] != [series.column for series in alone.series]:
            raise InputError(f"the KPIs of {name!r} have changed")
        window, present, norms = (
            np.array([getattr(trail, part) for trail in grounds.trails], float)
            for part in ("window", "present", "norms")
        )
        window, present, norms = (part[:, None].astype("f") for part in (alone.turn(window), present, norms))
        inputs = alone.inputs(Seen(window, present, norms), Groups([name], []))
        inputs.signs[..., -PEER_SIGNS:] = grounds.related
        was_on, threshold = np.array([[grounds.was_alerting]]), np.array([[grounds.threshold]], np.float32)
        risk = assess(bundle, inputs)[0][..., 0]
        alerts[name] = bool(latch(risk, was_on, threshold, bundle.manifest.thresholds.release)[0, 0])
    return alerts
