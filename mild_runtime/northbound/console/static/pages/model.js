// How the forecasts have done at this site, and the models that it has trained.

import { list, read, write } from "../core/data.js";
import { h } from "../core/dom.js";
import { capital, causeTitle, count, duration, NONE, sentence } from "../core/format.js";
import { now } from "../core/live.js";
import { parameter, withQuery } from "../core/route.js";
import { may } from "../core/session.js";
import { ask } from "../parts/dialog.js";
import { choice, paged } from "../parts/paging.js";
import {
  actions,
  ago,
  badge,
  button,
  card,
  empty,
  heading,
  intentLink,
  link,
  loading,
  muted,
  table,
} from "../parts/widgets.js";

const DAYS = [
  ["30", "30 days"],
  ["7", "7 days"],
  ["1", "1 day"],
];
const MEASURES = [
  ["warned", "Warned", "Failures with an alert before the breach"],
  ["prevented", "Prevented", "Alerts that were acted on or confirmed, with no failure after"],
  ["missed", "Missed", "Failures with no alert before them"],
  ["false", "False alarms", "Alerts that no failure followed, or that were dismissed"],
  ["lead_s", "Mean lead time", "From the alert to the breach"],
];
const STEPS = {
  promote: [
    "Use",
    "It forecasts from the next step on, whatever its comparison says.",
    ["shadow", "rejected", "retired"],
  ],
  reject: ["Reject", "Its training, or its time in shadow, ends.", ["training", "shadow"]],
  rollback: ["Roll back", "The model that it replaced forecasts again.", ["active"]],
};

const shown = (score, key) => (key === "lead_s" ? duration(score[key]) : score[key]);
const scoreColumns = (scoreOf) =>
  MEASURES.map(([key, title]) => [title, (row) => shown(scoreOf(row), key), "number"]);

function scorecard() {
  const days = DAYS.some(([each]) => each === parameter("days")) ? parameter("days") : DAYS[0][0];
  const since = new Date((now() - days * 86400) * 1000).toISOString();
  const scores = read(`scorecard#${days}`, { every: 20, path: withQuery("scorecard", { since }) });
  const aside = choice("days", DAYS);
  if (!scores) return card("Scorecard", { aside }, loading());
  const tile = ([key, title, meaning]) =>
    h(
      "div.tile.bare",
      h("span", title),
      h("b", shown(scores.model, key)),
      h("small", meaning),
      h("small.versus", `Plain limit: ${shown(scores.limit, key)}`),
    );
  const [rows, pager] = paged(Object.entries(scores.intents));
  const none = empty("Nothing to score yet", "Each alert and each failure is counted here once it is over.");
  const columns = [
    ["Intent", ([name]) => intentLink(name), "name"],
    ...scoreColumns(([, each]) => each.model),
  ];
  return [
    h("div.tiles", MEASURES.map(tile)),
    card(
      "By intent",
      { aside, look: "flush" },
      table(columns, rows, none, ([name]) => name),
      pager,
    ),
  ];
}

function steps({ id, state }) {
  const step = ([path, [verb, effect, from]]) => {
    const question = {
      title: `${verb} model ${id}?`,
      body: h("p", effect),
      verb,
      commit: () => write("POST", `models/${id}/${path}`),
    };
    return from.includes(state) && button(verb, () => ask(question), "small");
  };
  return may("admin") && actions(Object.entries(STEPS).map(step));
}

const MODEL_COLUMNS = [
  [
    "Model",
    (each) => [h("b", `Model ${each.id}`), each.reason && h("small", capital(sentence(each.reason)))],
    "name",
  ],
  ["State", (each) => badge(each.state), "state"],
  ["Learned from", (each) => (each.failures === null ? muted(NONE) : count(each.failures, "failure"))],
  ["Asked for", (each) => [ago(each.created_at), h("small", `by ${each.requested_by}`)]],
  ["", steps, "number"],
];

function comparison(models) {
  const shadow = models?.find((each) => each.state === "shadow" && each.comparison);
  if (!shadow) return null;
  const { candidate, incumbent, reason } = shadow.comparison;
  const rows = [
    [`Model ${shadow.id}, in shadow`, candidate],
    ["The model in use", incumbent],
  ];
  const columns = [["Model", ([name]) => h("b", name), "name"], ...scoreColumns(([, score]) => score)];
  return card(
    "Side by side",
    { aside: muted(capital(sentence(reason))), look: "flush" },
    table(columns, rows, null, ([name]) => name),
  );
}

const REVIEW_COLUMNS = [
  [
    "Incident",
    ({ incident }) => link(`incidents/${incident.id}`, `${incident.id} · ${causeTitle(incident.cause)}`),
    "name",
  ],
  ["Why it is asked", (each) => each.reason],
  ["Opened", ({ incident }) => ago(incident.opened_at), "number"],
];

function train() {
  const body = h(
    "p",
    "It learns from the history kept here and from your reviews, and runs in shadow until it has proved better.",
  );
  ask({ title: "Train a model for this site?", body, verb: "Train", commit: () => write("POST", "models") });
}

export function model() {
  const models = list("models", { every: 5 });
  const noModels = empty(
    "None has been trained",
    "Once this site has seen some failures, a model of its own can learn from them.",
  );
  const noReviews = empty(
    "Nothing waits for a review",
    "Incidents that the controller is least sure of are listed first.",
  );
  return [
    heading(
      "Model",
      "How the forecasts have done here, beside an alert on every value past its limit",
      may("admin") && button("Train a model", train),
    ),
    scorecard(),
    comparison(models),
    card(
      "Incidents to review",
      { look: "flush" },
      table(REVIEW_COLUMNS, list("reviews?limit=5"), noReviews, (each) => each.incident.id),
    ),
    card("Site models", { look: "flush" }, table(MODEL_COLUMNS, models, noModels)),
  ];
}
