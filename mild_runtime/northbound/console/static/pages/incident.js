// One incident's story: the cause, its victims, the fix, and what the model saw.

import { list, read } from "../core/data.js";
import { h } from "../core/dom.js";
import {
  capital,
  causeTitle,
  clock,
  duration,
  exact,
  measured,
  percent,
  sentence,
  timeRange,
  words,
} from "../core/format.js";
import { current, readHistory, standing } from "../core/intents.js";
import { live, now, seconds } from "../core/live.js";
import { intentPath, parameter } from "../core/route.js";
import { timeline } from "../parts/activity.js";
import { forecastCharts, valueChart } from "../parts/intent-charts.js";
import { around, map, readTopology } from "../parts/map.js";
import { choice } from "../parts/paging.js";
import { isLive, planCard } from "../parts/plan.js";
import { verdictCard } from "../parts/verdict.js";
import {
  badge,
  card,
  empty,
  facts,
  heading,
  intentLink,
  intentLinks,
  isId,
  link,
  loading,
  meter,
  moment,
  muted,
  notFound,
  table,
  tone,
} from "../parts/widgets.js";
import { involved, lasted } from "./incidents.js";
import { REMEDIATION_COLUMNS } from "./remediations.js";
import { silenceButton } from "./silences.js";

const CHARTED = 4;
const KPIS_SHOWN = 4;
const STEPS_BEFORE = 60;
const STEPS_AFTER = 30;

function causeCard(incident, intents) {
  const { cause, victims, shows_first_in: first, urgency, state, opened_at, violated_at } = incident;
  const named = {
    link: () => link("map", cause.name, { link: cause.name }),
    intent: () => intentLink(cause.name),
  }[cause.kind];
  const lead = violated_at && seconds(violated_at) - seconds(opened_at);
  const atRisk =
    state === "open" && !violated_at && urgency && intents.some((each) => each.state === "at_risk");
  const asItIs = (each) =>
    h(
      "div",
      { key: each.name },
      intentLink(each.name),
      h("span", measured(each), each.objective && muted(` ${each.comparison} ${exact(each.limit)}`)),
      badge(standing(each)),
    );
  return card(
    "Cause and victims",
    {},
    facts([
      ["Cause", named ? [`${cause.kind} `, named()] : "unclear"],
      ["Evidence", cause.evidence],
      first && ["Showed first in", intentLink(first)],
      ["Victims", intentLinks(victims)],
      atRisk && ["Time to failure", h("b.ink.warn", timeRange(urgency.time_to_failure_s))],
      lead > 0 && ["Warning", `${duration(lead)} before the violation`],
    ]),
    intents.length > 0 && h("div", h("h3", "Now"), h("div.standings", intents.map(asItIs))),
  );
}

/** `[time, look, label, detail]`, in order. */
function eventsOf(incident, remediations) {
  const { opened_at, violated_at, resolved_at } = incident;
  const warned = !violated_at || seconds(violated_at) > seconds(opened_at);
  const ofRemediation = (each) => [
    [each.created_at, "info", `${capital(each.action)} suggested`],
    [each.approved_at, "info", "Approved", `by ${each.approved_by}`],
    [each.ended_at, tone(each.state), capital(words(each.state)), each.reason],
  ];
  return [
    [warned && opened_at, "warn", "Warned"],
    [violated_at, "bad", "Violated"],
    ...remediations.toReversed().flatMap(ofRemediation),
    [resolved_at, "good", "Resolved"],
  ]
    .filter(([time]) => time)
    .map(([time, ...rest]) => [seconds(time), ...rest])
    .sort(([a], [b]) => a - b);
}

function noFix({ state, advice, cause }, intents) {
  const topology = readTopology();
  const paths = intents.flatMap((each) => each.paths).map((names) => ["present", names]);
  const why = advice
    ? sentence(advice)
    : state === "open"
      ? "The controller has nothing to suggest so far."
      : "It ended without one.";
  const names = [
    ...paths.flatMap(([, each]) => each),
    ...(topology?.links.find((each) => each.name === cause.name)?.switches ?? []),
  ];
  return card(
    "No fix is suggested",
    {},
    h("p.summary", why),
    topology && map(around(topology, names), { paths, marked: cause.name, height: 220 }),
  );
}

function attributions(incident) {
  const names = Object.keys(incident.attributions).slice(0, CHARTED);
  if (!names.length)
    return card(
      "Why the model warned",
      {},
      empty("The model did not warn", "This incident was found by measurement alone."),
    );
  const name = names.includes(parameter("why")) ? parameter("why") : names[0];
  const { baseline, risk, values } = incident.attributions[name];
  const shares = Object.entries(values).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const rest = shares.slice(KPIS_SHOWN);
  const rows = [
    ...shares.slice(0, KPIS_SHOWN),
    ...(rest.length ? [[`${rest.length} more`, rest.reduce((sum, [, each]) => sum + each, 0)]] : []),
  ];
  const largest = Math.max(...rows.map(([, share]) => Math.abs(share))) || 1;
  const row = ([kpi, share]) =>
    h(
      "div",
      { key: kpi },
      h("span", kpi),
      meter(Math.abs(share) / largest, share > 0 ? "warn" : "info"),
      h("b", `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`),
    );
  return card(
    "Why the model warned",
    {
      aside:
        names.length > 1 &&
        choice(
          "why",
          names.map((each) => [each, each]),
        ),
    },
    h(
      "p.muted",
      `What each KPI did to take the risk for ${name} from a usual ${percent(baseline)} to ${percent(risk)}, in points:`,
    ),
    h("div.bars", rows.map(row)),
  );
}

function chartsCard(incident, intents, events) {
  if (!intents.length) return null;
  const { step_s } = live.status;
  const since = seconds(incident.opened_at) - STEPS_BEFORE * step_s;
  const end = incident.resolved_at ? seconds(incident.resolved_at) + STEPS_AFTER * step_s : Infinity;
  const span = { since, until: Math.min(now(), end), events: events.map(([time, , label]) => [time, label]) };
  const histories = intents.map((each) => readHistory(each.name, `incident ${incident.id}`, span));
  const shown = Math.max(
    0,
    intents.findIndex((each) => each.name === parameter("kpi")),
  );
  const all = involved(incident).length;
  return card(
    "Over time",
    {
      aside: h(
        "span.aside",
        all > intents.length && muted(`${intents.length} of ${all} intents`),
        intents.length > 1 &&
          choice(
            "kpi",
            intents.map(({ name }) => [name, name]),
          ),
      ),
    },
    valueChart(intents[shown], histories[shown], span),
    h("div.columns", forecastCharts(intents, histories, span)),
  );
}

export function incident(id) {
  const found = isId(id) ? read(`incidents/${id}`) : null;
  const remediations = isId(id) && list(`remediations?incident=${id}`);
  if (!found || !remediations) return found === null ? notFound("incident") : loading();
  const leading = [
    found.cause.kind === "intent" && found.cause.name,
    found.shows_first_in,
    ...involved(found),
  ].filter(Boolean);
  const intents = [...new Set(leading)]
    .slice(0, CHARTED)
    .map((name) => read(intentPath(name)))
    .filter(Boolean)
    .map(current);
  const inHand = remediations.filter(isLive);
  const shown = inHand.length
    ? inHand
    : found.advice && found.state === "open"
      ? []
      : remediations.slice(0, 1);
  const earlier = remediations.filter((each) => !shown.includes(each));
  const events = eventsOf(found, remediations);
  const story = events.map(([time, look, label, detail]) => [look, label, clock(time), detail]);
  const isOpen = found.state === "open";
  const subtitle = [
    badge(found.state),
    found.silenced_by.length > 0 && badge("silenced"),
    h(
      "span",
      `Incident ${id} · opened `,
      moment(found.opened_at),
      ` · ${isOpen ? "for" : "lasted"} ${lasted(found)}`,
    ),
  ];
  return [
    heading(causeTitle(found.cause), subtitle, isOpen && silenceButton({ name: "incident", value: id })),
    h(
      "div.columns.uneven",
      h(
        "div.stack",
        shown.length ? shown.map((each) => ({ ...planCard(each), key: each.id })) : noFix(found, intents),
      ),
      h("div.stack", causeCard(found, intents), attributions(found)),
    ),
    chartsCard(found, intents, events),
    h("div.columns.uneven", card("What happened", {}, timeline(story)), verdictCard(found)),
    earlier.length > 0 && card("Other remediations", { look: "flush" }, table(REMEDIATION_COLUMNS, earlier)),
  ];
}
