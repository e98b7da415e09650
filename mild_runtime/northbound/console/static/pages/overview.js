// What needs a person, and then every intent against its objective.

import { list } from "../core/data.js";
import { h } from "../core/dom.js";
import {
  causeTitle,
  count,
  duration,
  exact,
  measured,
  NONE,
  percent,
  sentence,
  timeRange,
} from "../core/format.js";
import { allIntents, dataAgeOf, readConfig, standing, trend, trendSpan } from "../core/intents.js";
import { live, now } from "../core/live.js";
import { changed, parameter, to } from "../core/route.js";
import { may } from "../core/session.js";
import { activity } from "../parts/activity.js";
import { sparkline } from "../parts/chart.js";
import { editIntent } from "../parts/intent-form.js";
import { isTroubled, map, readTopology } from "../parts/map.js";
import { paged, searchBox } from "../parts/paging.js";
import {
  ago,
  badge,
  button,
  card,
  empty,
  heading,
  intentLink,
  link,
  meter,
  muted,
  notice,
  table,
  tone,
} from "../parts/widgets.js";

const TILES = [
  ["violated", "Violated"],
  ["at_risk", "At risk"],
  ["unknown", "Unknown"],
  ["compliant", "Compliant"],
];
const RARE_TILES = [
  ["invalid", "Invalid"],
  ["suspended", "Suspended"],
];
const CALLS_SHOWN = 3;
const SMALL_NETWORK = 40;

function headline(counts) {
  const are = (state) => `${count(counts[state], "intent is", "intents are")} ${state.replace("_", " ")}`;
  if (counts.violated)
    return counts.at_risk ? `${are("violated")}, and ${counts.at_risk} at risk` : are("violated");
  const worst = ["at_risk", "invalid", "unknown"].find((state) => counts[state]);
  if (worst) return are(worst);
  if (!counts.compliant) return "Nothing is assured yet";
  return counts.suspended ? "Every active intent is compliant" : "Every intent is compliant";
}

function tiles({ intents, switches }) {
  const tile = (label, value, look, href, chosen) =>
    h(
      "a.tile",
      { key: label, class: look, href, "aria-current": chosen && "true" },
      h("span", label),
      h("b", value),
    );
  const ofState = ([state, label]) => {
    const chosen = parameter("state") === state;
    return tile(
      label,
      intents[state],
      intents[state] ? tone(state) : "idle",
      changed({ state: chosen ? "" : state, page: "" }),
      chosen,
    );
  };
  const look = !switches.total ? "idle" : switches.connected < switches.total ? "bad" : "good";
  return h(
    "div.tiles",
    [...TILES, ...RARE_TILES.filter(([state]) => intents[state])].map(ofState),
    tile("Switches up", [switches.connected, h("small", ` of ${switches.total}`)], look, to("map")),
  );
}

function calls() {
  const { incidents_open, suggestions } = live.status;
  const open = (incidents_open && list("incidents?state=open")) || [];
  const waiting = (suggestions && list("remediations?state=suggested")) || [];
  const call = (path, look, title, detail, verb, primary) =>
    h(
      "div.call",
      { key: path, class: look },
      h("div", h("h2", title), detail),
      h("a.button", { href: to(path), class: primary && "primary" }, verb),
    );
  const suggestionFor = (incident) => waiting.find((each) => each.incident_id === incident.id);
  const urgency = (incident) => 2 * Boolean(suggestionFor(incident)) + Boolean(incident.violated_at);
  const ofIncident = (incident) => {
    const suggestion = suggestionFor(incident);
    const reach = count(new Set([...incident.troubled, ...incident.victims]).size, "intent");
    const detail = [
      h(
        "p.muted",
        `Incident ${incident.id} · ${reach} · opened `,
        ago(incident.opened_at),
        incident.silenced_by.length > 0 && " · silenced",
      ),
      h(
        "p",
        suggestion
          ? [h("b", "Suggested: "), sentence(suggestion.summary)]
          : sentence(incident.advice ?? incident.cause.evidence),
      ),
    ];
    const look = incident.violated_at ? "bad" : "warn";
    return call(
      `incidents/${incident.id}`,
      look,
      causeTitle(incident.cause),
      detail,
      suggestion ? "Review the fix" : "Open",
      suggestion,
    );
  };
  const ofRequest = (each) =>
    call(
      `remediations/${each.id}`,
      "info",
      `Remediation ${each.id} waits for approval`,
      h("p", sentence(each.summary)),
      "Review",
      true,
    );
  const manual = waiting.filter((each) => !each.incident_id);
  const shown = [
    ...open
      .toSorted((a, b) => urgency(b) - urgency(a))
      .slice(0, CALLS_SHOWN)
      .map(ofIncident),
    ...manual.slice(0, CALLS_SHOWN).map(ofRequest),
  ];
  const more =
    incidents_open > CALLS_SHOWN &&
    h("p", link("incidents", `All ${incidents_open} open incidents`, { state: "open" }));
  return shown.length > 0 && h("section.calls", { "aria-label": "Needs attention" }, shown, more);
}

function findings() {
  const found = live.status.findings ? list("findings", { every: 10 }) : [];
  const refused = readConfig()?.error;
  const line = (each) => h("li", h("b", each.subject), `: ${sentence(each.message)}`);
  return [
    refused && notice("warn", h("span", h("b", "The configuration file was not reloaded. "), refused)),
    found?.length > 0 &&
      h(
        "details.notice.warn",
        h("summary", `${count(found.length, "finding")}: something works against the intents`),
        h("ul", found.slice(0, 100).map(line)),
      ),
  ];
}

function stateCell(intent) {
  const state = standing(intent);
  const why = intent.admin.state === "active" ? intent.reason : intent.admin.reason;
  return [
    badge(state),
    ["unknown", "invalid", "suspended"].includes(state) && h("small.clamped", { title: why }, why),
  ];
}

function riskCell({ forecast, no_forecast, state }) {
  if (!forecast) return h("span.muted", { title: no_forecast }, NONE);
  const look = state === "at_risk" || forecast.risk >= forecast.threshold ? "warn" : "info";
  return h("span.gauge", meter(forecast.risk, look, forecast.threshold), percent(forecast.risk));
}

function failureCell({ state, forecast }) {
  if (state === "violated") return h("b.ink.bad", "now");
  return forecast?.time_to_failure_s ? h("b.ink.warn", timeRange(forecast.time_to_failure_s)) : muted(NONE);
}

const COLUMNS = [
  [
    "Intent",
    (each) => [
      intentLink(each.name),
      h("small.clipped", { title: each.objective }, each.objective ?? "no objective"),
    ],
    "name",
  ],
  ["State", stateCell, "state"],
  [
    "Value",
    (each) => [
      h("b", measured(each)),
      each.objective && h("small", `${each.comparison} ${exact(each.limit, each.unit)}`),
    ],
    "number",
  ],
  [
    "Trend",
    (each) =>
      each.objective &&
      sparkline(trend(each.name), now() - trendSpan(), now(), each.limit, tone(standing(each))),
    "wide",
  ],
  ["Risk", riskCell],
  ["Time to failure", failureCell],
  ["Data age", (each) => muted(duration(dataAgeOf(each))), "number"],
];

function intentsCard(all) {
  const [part, state] = [parameter("q").trim().toLowerCase(), parameter("state")];
  if (all?.length === 0) {
    const example =
      "intents:\n  web:\n    objective: path_delay < 50\n    traffic: {from: 10.0.0.1, to: 10.0.0.2}";
    const help = [
      "An intent is an objective on a KPI, and the traffic that it depends on. Add one with New intent, or in the file that ",
      h("code", "MILD_CONFIG"),
      " names:",
    ];
    return card("Intents", {}, empty("No intents yet", help), h("pre.example", example));
  }
  const fits = (each) =>
    (!state || standing(each) === state) &&
    `${each.name} ${each.objective ?? ""}`.toLowerCase().includes(part);
  const [rows, pager] = paged(all?.filter(fits));
  const none = empty("No intent fits the filter", link("", "Show them all"));
  return card(
    "Intents",
    { aside: searchBox("Filter intents"), look: "flush" },
    table(COLUMNS, rows, none, (each) => each.name),
    pager,
  );
}

function networkCard() {
  const topology = readTopology();
  return card(
    "Network",
    { aside: link("map", "Open the map") },
    topology ? map(topology, { height: 310, withHosts: true }) : h("div", { style: "height:310px" }),
  );
}

export function overview() {
  const { intents, switches, remediations_in_force: inForce } = live.status;
  const all = allIntents();
  const troubled = all && readTopology(30)?.links.filter(isTroubled).length;
  const subtitle = [
    `Measured every ${duration(live.status.step_s)}`,
    troubled > 0 && [" · ", link("map", `${count(troubled, "link")} in trouble`)],
    inForce > 0 && [
      " · ",
      link("remediations", `${count(inForce, "remediation")} in force`, { state: "applied" }),
    ],
  ];
  return [
    heading(headline(intents), subtitle, may("admin") && button("New intent", () => editIntent())),
    tiles(live.status),
    calls(),
    findings(),
    intentsCard(all),
    h(
      "div.columns",
      switches.total > 0 && switches.total <= SMALL_NETWORK && networkCard(),
      card("Latest changes", { aside: link("history", "History") }, activity(list("audit?limit=5"))),
    ),
  ];
}
