"""All that the controller learns on site, behind one object."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.forecast.forecaster import Forecast
from mild_runtime.intents.compliance import State
from mild_runtime.learning.episodes import LIMIT, MODEL, ROUTINE, Measured, margin_of
from mild_runtime.learning.journal import Journal
from mild_runtime.learning.models import Models
from mild_runtime.learning.recorder import Recorder
from mild_runtime.learning.retraining import Retraining
from mild_runtime.learning.routines import Routines
from mild_runtime.learning.scorecard import Scorecard
from mild_runtime.learning.verdicts import Verdicts
from mild_runtime.learning.warm_up import WarmUp
from mild_runtime.records import moment
from mild_runtime.scheduler import Scheduler
from mild_runtime.situation import Situation
from mild_runtime.store.database import Store
from mild_runtime.store.history import History
from mild_runtime.telemetry.sample import Sample

if TYPE_CHECKING:
    from mild_runtime.assurance import Assurance

LOG = logging.getLogger(__name__)

EPISODES_KEPT_S = 400 * 86_400
_TEND_S = 1.0
_JOURNAL_STEPS = 12
_PRUNE_STEPS = 720


class Learning:
    """A step only adds to memory. The timers do the writing, the backfill and the retraining."""

    def __init__(self, assurance: "Assurance", store: Store, scheduler: Scheduler, step: float) -> None:
        self._assurance = assurance
        self._history = History(store, lambda: scheduler.sleep(0))
        self.recorder = Recorder(self._history, step)
        self.journal = Journal(store, step)
        self.verdicts = Verdicts(store)
        self.routines = Routines(self.journal)
        self.retraining = Retraining(assurance, Models(store), self.recorder, self.journal, self.verdicts)
        self._warm_up = WarmUp(assurance, self._history, self.recorder)
        self._journalled_at, self._pruned_at = 0, 0

    @property
    def timers(self) -> list[tuple[Callable[[], None], float]]:
        return [(self._warm_up.tend, _TEND_S), (self._keep, _TEND_S), (self.retraining.tend, _TEND_S)]

    def without_routine(self, forecast: Forecast, sample: Sample) -> Forecast:
        alerting = [name for name, each in forecast.intents.items() if each.alert]
        held = self.routines.review(sample.time, alerting, lambda name: self._margin(name, sample))
        calm = {
            n: forecast.intents[n]._replace(alert=False, stage=None, time_to_failure=None, within=None)
            for n in held
        }
        return replace(forecast, intents=forecast.intents | calm) if held else forecast

    def observe(self, situation: Situation) -> None:
        compliance, sample, held = situation.compliance, situation.sample, self.routines.held
        breaches = {name: each.breaches for name, each in compliance.items() if each.breaches}
        violated = {name for name in breaches if compliance[name].state is State.VIOLATED}
        self.journal.observe(
            Measured(sample.time, breaches, violated, lambda name: self._margin(name, sample)),
            {MODEL: [name for name, each in compliance.items() if each.alert], ROUTINE: held}
            | self.retraining.shadow_alerts(sample, held),
        )
        incidents, remediations = self._assurance.incidents.open, self._assurance.desk.live
        self.journal.annotate(any(situation.network.drained), incidents.values(), remediations.values())
        if situation.config.learning.retention:
            self.recorder.record(situation)

    def scorecard(self, since: float, until: float, intent: str | None = None) -> Scorecard:
        tallies = self.journal.tally((MODEL, LIMIT, ROUTINE), since, until, [intent] if intent else None)
        return Scorecard.of(tallies).but(since=moment(since), until=moment(until))

    def close(self) -> None:
        self.retraining.close()
        try:
            self.recorder.flush()
            self.journal.flush()
        except SQLAlchemyError as error:
            LOG.error("the latest steps of history are lost: %s", getattr(error, "orig", error))

    def _margin(self, name: str, sample: Sample) -> float:
        config = self._assurance.config
        objective = config.intents[name].objective if name in config.intents else None
        reading = objective and sample.kpis.get(config.column(name, objective.kpi))
        return margin_of(objective, reading.value if reading else None)

    def _keep(self) -> None:
        steps, now = self._assurance.steps, self._assurance.scheduler.now()
        if steps - self._journalled_at < _JOURNAL_STEPS:
            return
        self._journalled_at = steps
        # First, so that a full disk is given room again.
        if not self._pruned_at or steps - self._pruned_at >= _PRUNE_STEPS:
            self._pruned_at, section = steps, self._assurance.config.learning
            self._history.prune(now - section.retention, section.max_history_mb * 10**6)
            self.journal.prune(now - EPISODES_KEPT_S)
        self.journal.flush()
        self.retraining.judge()
        if self.recorder.due:
            self.recorder.flush()
