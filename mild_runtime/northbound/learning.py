"""What the site learns: history, the scorecard, verdicts and models."""

from apiflask import APIBlueprint
from pydantic import Field

from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.learning.models import SiteModel
from mild_runtime.learning.recorder import Chart
from mild_runtime.learning.scorecard import Scorecard
from mild_runtime.northbound.guard import actor
from mild_runtime.northbound.learning_verdicts import add_verdicts
from mild_runtime.northbound.schemas import Listing, Request, Text, Time
from mild_runtime.store.database import NotFound

_HOUR_S, _MONTH_S = 3600, 30 * 86_400


class Span(Request):
    since: Time | None = None
    until: Time | None = None
    """Now, if left out."""

    def seconds(self, now: float, usual: float) -> tuple[float, float]:
        until = self.until.timestamp() if self.until else now
        since = self.since.timestamp() if self.since else max(until - usual, 0)
        if since > until:
            raise InputError("since: it is later than until")
        return since, until


class HistoryQuery(Span):
    points: int = Field(300, ge=1, le=10_000)


class ScorecardQuery(Span):
    intent: Text | None = None


class SiteModels(Listing):
    items: list[SiteModel]


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("learning", __name__)
    learning, now = assurance.learning, assurance.scheduler.now
    retraining = learning.retraining
    add_verdicts(api, assurance)

    @api.get("/intents/<path:name>/history")
    @api.input(HistoryQuery, location="query", arg_name="query")
    @api.output(Chart)
    def get_history(name: str, query: HistoryQuery) -> Chart:
        """Its KPI, risk and gate, by default over the last hour. Each point is the worst of its span."""
        if name not in assurance.config.intents:
            raise NotFound(f"no intent {name!r} is running")
        return learning.recorder.chart(assurance.config, name, *query.seconds(now(), _HOUR_S), query.points)

    @api.get("/scorecard")
    @api.input(ScorecardQuery, location="query", arg_name="query")
    @api.output(Scorecard)
    def get_scorecard(query: ScorecardQuery) -> Scorecard:
        """Warned, missed, false and prevented, beside the plain limit; by default over the last 30 days."""
        if query.intent:
            assurance.catalogue.entry(query.intent)
        return learning.scorecard(*query.seconds(now(), _MONTH_S), query.intent)

    @api.get("/models")
    @api.output(SiteModels)
    def list_models() -> SiteModels:
        """The models trained on this site, newest first."""
        return SiteModels(items=list(retraining.models.all.values())[::-1])

    @api.post("/models")
    @api.output(SiteModel, status_code=202)
    @api.doc(responses={409: "One is training already, or no history is kept"})
    def train_model() -> SiteModel:
        """Train a model on the history. It runs in shadow until it has proved better."""
        return retraining.start(actor())

    @api.get("/models/<int:id>")
    @api.output(SiteModel)
    def get_model(id: int) -> SiteModel:
        """One model, with its comparison so far."""
        return retraining.models[id]

    @api.post("/models/<int:id>/promote")
    @api.output(SiteModel)
    @api.doc(responses={409: "It is active, was never trained, or does not fit the intents"})
    def promote_model(id: int) -> SiteModel:
        """Use this model now, whatever its comparison says."""
        return retraining.promote(id, actor())

    @api.post("/models/<int:id>/reject")
    @api.output(SiteModel)
    @api.doc(responses={409: "It is neither training nor in shadow"})
    def reject_model(id: int) -> SiteModel:
        """End its training or its time in shadow."""
        return retraining.reject(id, actor())

    @api.post("/models/<int:id>/rollback")
    @api.output(SiteModel)
    @api.doc(responses={409: "It is not the active one"})
    def roll_back_model(id: int) -> SiteModel:
        """Put back the model that this one replaced."""
        return retraining.roll_back(id, actor())

    return api
