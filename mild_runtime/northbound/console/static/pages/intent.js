// One intent: how it stands, its history, its path and its rules.

import { list, read, write } from "../core/data.js";
import { h } from "../core/dom.js";
import { duration, exact, measured, NONE, number, percent, timeRange, words } from "../core/format.js";
import { current, dataAgeOf, readHistory, standing } from "../core/intents.js";
import { eachStep, live, now } from "../core/live.js";
import { filter, intentPath, parameter, to, withQuery } from "../core/route.js";
import { may } from "../core/session.js";
import { ask, field, input } from "../parts/dialog.js";
import { forecastCharts, valueChart } from "../parts/intent-charts.js";
import { editIntent } from "../parts/intent-form.js";
import { around, map, readTopology } from "../parts/map.js";
import { choice } from "../parts/paging.js";
import { planButton } from "../parts/plan.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  intentLinks,
  link,
  loading,
  moment,
  notFound,
  table,
} from "../parts/widgets.js";
import { INCIDENT_COLUMNS } from "./incidents.js";
import { silenceButton } from "./silences.js";

const SPANS = { "5m": 300, "1h": 3600, "6h": 21600, "1d": 86400, "7d": 604800 };

function buttons({ name, source, admin, links }) {
  const path = intentPath(name);
  const suspend = () =>
    ask({
      title: `Suspend ${name}?`,
      body: [
        h("p", "It is no longer judged, and its cap is lifted. Its traffic is still forwarded and measured."),
        field("Reason", input("reason")),
      ],
      verb: "Suspend",
      commit: (form) => write("POST", `${path}/suspend`, form),
    });
  const resume = () =>
    ask({
      title: `Resume ${name}?`,
      body: h("p", "It is judged again, and its cap applies."),
      verb: "Resume",
      commit: () => write("POST", `${path}/resume`),
    });
  const remove = () =>
    ask({
      title: `Delete ${name}?`,
      body: h("p", "The intent and its rules are removed. This cannot be undone."),
      verb: "Delete",
      look: "danger",
      commit: () => write("DELETE", path).then(() => (location.hash = to(""))),
    });
  return [
    silenceButton({ name: "intent", value: name }),
    links.length > 0 && planButton({ traffic: name }),
    may("approver") && (admin.state === "suspended" ? button("Resume", resume) : button("Suspend", suspend)),
    may("admin") && source !== "file" && [button("Change", () => editIntent(name)), button("Delete", remove)],
  ];
}

function figures(intent) {
  const { unit, forecast, state } = intent;
  const tile = (label, shown) => h("div.tile.bare", h("span", label), h("b", shown));
  return h(
    "div.tiles",
    tile("Value", measured(intent)),
    tile("Objective", intent.objective ? `${intent.comparison} ${exact(intent.limit, unit)}` : NONE),
    tile("Risk", percent(forecast?.risk)),
    tile("Time to failure", state === "violated" ? "now" : timeRange(forecast?.time_to_failure_s)),
    tile("Data age", duration(dataAgeOf(intent))),
  );
}

function historyCard(intent) {
  const spans = Object.keys(SPANS).filter((each) => each === "7d" || SPANS[each] >= 20 * live.status.step_s);
  const chosen = spans.includes(parameter("span")) ? parameter("span") : spans[0];
  const span = { since: now() - SPANS[chosen], until: now() };
  const history = readHistory(intent.name, chosen, span);
  return card(
    "Over time",
    {
      aside: choice(
        "span",
        spans.map((each) => [each, each]),
      ),
    },
    valueChart(intent, history, span),
    h("div.columns", forecastCharts([intent], [history], span)),
  );
}

/** On a large network they take the controller a while to find, so they are read only when asked for. */
function ownRules(name) {
  const wanted = Boolean(parameter("rules"));
  const found = wanted && list(`${intentPath(name)}/rules`);
  const text = found
    ? found.map((each) => `${each.switch}: ${each.rule}`).join("\n") || "It has none of its own."
    : "Loading…";
  const ontoggle = (event) => filter({ rules: event.target.open ? "shown" : "" });
  return h(
    "details.rules",
    { open: wanted, ontoggle },
    h("summary", "Its rules on the switches"),
    h("pre", { tabindex: 0 }, text),
  );
}

function pathCard({ name, paths, links }) {
  const aside = paths.length > 0 && link("map", "On the map", { intent: name });
  if (!paths.length)
    return card(
      "Path",
      {},
      empty("No path is known", "It declares no traffic, or its hosts have not been seen yet."),
    );
  const topology = readTopology();
  return card(
    "Path",
    { aside },
    topology &&
      map(around(topology, paths.flat()), { paths: paths.map((names) => ["suggested", names]), height: 220 }),
    links.length > 0 &&
      h(
        "p.muted",
        "Over ",
        links.slice(0, 20).map((each, index) => [index ? ", " : "", link("map", each, { link: each })]),
      ),
    ownRules(name),
  );
}

function factsCard(intent) {
  const { admin, reason, since, source, priority, depends_on, context, forecast, no_forecast, drift } =
    intent;
  const reading = ([kpi, { value, reason: missing }]) => [
    kpi,
    value === null ? `unknown: ${missing}` : number(value),
  ];
  const rows = [
    ["Compliance", [reason, h("small", "since ", moment(since))]],
    [
      "Administration",
      [admin.state, admin.reason && `: ${admin.reason}`, h("small", "since ", moment(admin.since))],
    ],
    drift && ["Drift", `${words(drift.phase)}: ${drift.reason}`],
    forecast && ["Model", forecast.model],
    forecast?.within?.length > 0 && [
      "Chance of failure",
      forecast.within.map(({ seconds, chance }) =>
        h("div", `${percent(chance)} within ${duration(seconds)}`),
      ),
    ],
    no_forecast && ["No forecast", no_forecast],
    source === "file" && ["To change it", "edit the configuration file, and reload"],
    ["Priority", priority],
    ["Depends on", intentLinks(depends_on)],
    ...Object.entries(context).map(reading),
  ];
  return card("Details", {}, facts(rows));
}

export function intent(name) {
  const stored = read(intentPath(name), { every: eachStep(5) });
  if (!stored) return stored === null ? notFound("intent") : loading();
  const found = current(stored);
  const incidents = list(withQuery("incidents", { intent: name, limit: 5 }));
  return [
    heading(name, [badge(standing(found)), h("span", found.objective ?? "No objective")], buttons(found)),
    figures(found),
    found.objective && historyCard(found),
    h("div.columns", pathCard(found), factsCard(found)),
    card(
      "Latest incidents",
      { look: "flush" },
      table(INCIDENT_COLUMNS, incidents, empty("None", "It has not been in trouble.")),
    ),
  ];
}
