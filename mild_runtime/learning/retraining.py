"""A site model's life: trained in a child process, run in shadow, compared, promoted and put back."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle, load_bundle
from mild_runtime.forecast.features import WINDOW
from mild_runtime.forecast.forecaster import Forecaster
from mild_runtime.intents.settings import Settings
from mild_runtime.learning.episodes import MODEL
from mild_runtime.learning.job import Child, Goal, gather_job, missing_train_extra
from mild_runtime.learning.journal import Journal
from mild_runtime.learning.models import Models, ModelState, SiteModel, still_fitting
from mild_runtime.learning.recorder import Recorder, kpi_series
from mild_runtime.learning.scorecard import Score, compare
from mild_runtime.learning.verdicts import Verdicts
from mild_runtime.records import moment
from mild_runtime.remediation.desk import CONTROLLER, Refused
from mild_runtime.telemetry.sample import Sample

if TYPE_CHECKING:
    from mild_runtime.assurance import Assurance

LOG = logging.getLogger(__name__)

_LONGEST_TRAINING_S = 6 * 3600


class Retraining:
    def __init__(
        self, assurance: "Assurance", models: Models, recorder: Recorder, journal: Journal, verdicts: Verdicts
    ) -> None:
        self._assurance, self._recorder, self._journal, self._verdicts = (
            assurance,
            recorder,
            journal,
            verdicts,
        )
        self.models = models
        self._configured: Bundle | None = None
        self._supplied: Bundle | None = None
        self._requested: int | None = None
        self._child: Child | None = None
        self._shadow: tuple[SiteModel, object, Forecaster | None] | None = None

    def merged(self, settings: Settings) -> Settings:
        """With the promoted model in place of the configured one."""
        if not self._supplied or settings.bundle is not self._supplied:
            self._configured = settings.bundle
        bundle = self._configured
        if (active := self.models.that_is(ModelState.ACTIVE)) and not self._outlived(active):
            bundle = still_fitting(self.models.bundle(active.id), active.goals, settings.config) or bundle
        self._supplied = None if bundle is self._configured else bundle
        return replace(settings, bundle=bundle)

    def start(self, actor: str) -> SiteModel:
        config = self._assurance.config
        if training := self.models.that_is(ModelState.TRAINING):
            raise Refused(f"model {training.id} is still training")
        if not (config.forecast and config.learning.retention):
            raise Refused("retraining needs `forecast: true`, and a `learning.retention` above zero")
        model = SiteModel(
            id=max(self.models.all, default=0) + 1, requested_by=actor, created_at=moment(self._now())
        )
        self._save(actor, model)
        self._requested = model.id
        return model

    def promote(self, number: int, actor: str, reason: str | None = None) -> SiteModel:
        model = self.models[number]
        if model.state is ModelState.ACTIVE or not model.shadow_since:
            raise Refused(f"model {number} is {model.state}, so it cannot be promoted")
        if not still_fitting(self.models.bundle(number), model.goals, self._assurance.config):
            raise Refused(f"model {number} no longer fits the objectives, the KPIs or the step")
        active = self.models.that_is(ModelState.ACTIVE)
        retired = [active.becomes(ModelState.RETIRED, f"model {number} took its place")] if active else []
        promoted = self._activated(model, reason or f"promoted by {actor}")
        self._swap(actor, promoted.but(replaced=active.id if active else None), *retired)
        return self.models[number]

    def roll_back(self, number: int, actor: str) -> SiteModel:
        model = self.models[number]
        if model.state is not ModelState.ACTIVE:
            raise Refused(f"model {number} is {model.state}; only the active one can be rolled back")
        earlier = self.models.all.get(model.replaced or 0)
        back = [self._activated(earlier, f"put back by {actor}")] if earlier else []
        # Two models that have replaced each other must not be put back in a circle.
        back = [each.but(replaced=None) if each.replaced == number else each for each in back]
        self._swap(actor, model.becomes(ModelState.RETIRED, f"rolled back by {actor}"), *back)
        return self.models[number]

    def reject(self, number: int, actor: str) -> SiteModel:
        model = self.models[number]
        if model.state not in (ModelState.TRAINING, ModelState.SHADOW):
            raise Refused(
                f"model {number} is {model.state}; only one in training or in shadow can be rejected"
            )
        self._save(actor, model.becomes(ModelState.REJECTED, f"rejected by {actor}"))
        return self.models[number]

    def shadow_alerts(self, sample: Sample, held: Collection[str]) -> dict[str, list[str]]:
        """Call once a step, before the sample is recorded. By track."""
        model, config = self.models.that_is(ModelState.SHADOW), self._assurance.config
        if not model:
            self._shadow = None
            return {}
        if not self._shadow or self._shadow[0].id != model.id or self._shadow[1] is not config:
            bundle = still_fitting(self.models.bundle(model.id), model.goals, config)
            self._shadow = model, config, self._warmed(bundle) if bundle else None
        if not (forecaster := self._shadow[2]):
            return {}
        readings = ((kpi, sample.kpis.get(kpi)) for kpi in forecaster.manifest.kpis)
        row = {kpi: each.value for kpi, each in readings if each and each.value is not None}
        forecasts = forecaster.step(row).intents
        return {model.track: [name for name, each in forecasts.items() if each.alert and name not in held]}

    def tend(self) -> None:
        if (active := self.models.that_is(ModelState.ACTIVE)) and (why := self._outlived(active)):
            self._swap(CONTROLLER, active.becomes(ModelState.RETIRED, why))
        training = self.models.that_is(ModelState.TRAINING)
        if self._child and (not training or training.id != self._child.model):
            self.close()
        if training:
            try:
                self._follow(training)
            except (InputError, OSError) as error:
                self.close()
                self._save(CONTROLLER, training.becomes(ModelState.FAILED, str(error)))
        elif self._is_due():
            self.start(CONTROLLER)

    def judge(self) -> None:
        """Both models are scored on the same steps, later than any that the new one learned from."""
        model, config = self.models.that_is(ModelState.SHADOW), self._assurance.config
        if not (model and model.shadow_since and self._shadow and self._shadow[0].id == model.id):
            return
        if not (forecaster := self._shadow[2]):
            self._save(
                CONTROLLER, model.becomes(ModelState.REJECTED, "the objectives that it learned are gone")
            )
            return
        tracks, intents = (model.track, MODEL), forecaster.manifest.intents
        if any(e.track in tracks and e.intent in intents and e.breach is None for e in self._journal.open):
            return
        tallies = self._journal.tally(tracks, model.shadow_since.timestamp(), self._now(), intents)
        result = compare(Score.of(tallies, model.track), Score.of(tallies, MODEL), config.learning.compare_on)
        if result != model.comparison:
            state = ModelState.REJECTED if result.decided and not result.better else ModelState.SHADOW
            self._save(CONTROLLER, model.becomes(state, result.reason).but(comparison=result))
        if result.better and config.learning.auto_promote:
            self.promote(model.id, CONTROLLER, result.reason)

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _now(self) -> float:
        return self._assurance.scheduler.now()

    def _follow(self, model: SiteModel) -> None:
        if model.id != self._requested:
            raise InputError("the controller restarted during training")
        if not self._child:
            if missing := missing_train_extra():
                raise InputError(missing)
            settings = self._assurance.settings
            job, values = gather_job(
                settings.config, self._now(), self._recorder, self._journal, self._verdicts
            )
            active = self.models.that_is(ModelState.ACTIVE)
            source = self.models.bundle(active.id) if active and self._supplied else settings.bundle
            self._child = Child(model.id, job, values, source)
        elif not self._child.running:
            self._enter_shadow(model, load_bundle(self._child.result()), self._child.job.goals)
            self.close()
        elif self._now() - model.created_at.timestamp() > _LONGEST_TRAINING_S:
            raise InputError(f"training was stopped after {_LONGEST_TRAINING_S // 3600} hours")

    def _enter_shadow(self, model: SiteModel, bundle: Bundle, goals: Mapping[str, Goal]) -> None:
        manifest, before = bundle.manifest, self.models.that_is(ModelState.SHADOW)
        ousted = [before.becomes(ModelState.REJECTED, f"model {model.id} took its place")] if before else []
        model = model.becomes(ModelState.SHADOW, "it is compared with the model in use").but(
            shadow_since=moment(self._now()),
            intents=manifest.intents,
            goals={name: goals[name] for name in manifest.intents},
            failures=sum(manifest.provenance["failures"].values()),
        )
        self._save(CONTROLLER, model, *ousted, bundle=bundle)

    def _is_due(self) -> bool:
        """A model in shadow is left to finish its comparison."""
        config = self._assurance.config
        every = config.learning.retrain_every
        if not (every and config.forecast and config.learning.retention) or self.models.that_is(
            ModelState.SHADOW
        ):
            return False
        last = max((each.created_at.timestamp() for each in self.models.all.values()), default=None)
        since = last or self._recorder.earliest()
        return since is not None and self._now() - since >= every

    def _outlived(self, active: SiteModel) -> str | None:
        if active.configured != self._configured_checksum:
            return "the configuration names another model now"
        return None if self.models.bundle(active.id) else "this release cannot load it"

    @property
    def _configured_checksum(self) -> str | None:
        return self._configured.manifest.model_sha256 if self._configured else None

    def _activated(self, model: SiteModel, reason: str) -> SiteModel:
        active = model.becomes(ModelState.ACTIVE, reason)
        return active.but(promoted_at=moment(self._now()), configured=self._configured_checksum)

    def _warmed(self, bundle: Bundle) -> Forecaster:
        forecaster, steps = Forecaster(bundle), self._recorder.before(self._now(), 2 * WINDOW)
        forecaster.replay(self._recorder.read(list(map(kpi_series, bundle.manifest.kpis)), steps))
        return forecaster

    def _swap(self, actor: str, *models: SiteModel) -> None:
        self._save(actor, *models)
        with self._assurance.fabric.lock:
            self._assurance.reconfigure(self._assurance.settings)

    def _save(self, actor: str, *models: SiteModel, bundle: Bundle | None = None) -> None:
        self.models.save(self._now(), actor, *models, bundle=bundle)
