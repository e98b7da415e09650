// Every incident, newest first.

import { read } from "../core/data.js";
import { h } from "../core/dom.js";
import { causeTitle, duration } from "../core/format.js";
import { now, seconds } from "../core/live.js";
import { parameter, withQuery } from "../core/route.js";
import { choice, olderAndNewest, PAGE_SIZE } from "../parts/paging.js";
import { ago, badge, card, empty, heading, intentLinks, link, muted, table } from "../parts/widgets.js";

export const involved = (incident) => [...new Set([...incident.troubled, ...incident.victims])];
export const lasted = ({ opened_at, resolved_at }) =>
  duration((resolved_at ? seconds(resolved_at) : now()) - seconds(opened_at));

export const INCIDENT_COLUMNS = [
  [
    "Incident",
    (each) => [
      link(`incidents/${each.id}`, `${each.id} · ${causeTitle(each.cause)}`),
      h("small.clamped", each.cause.evidence),
    ],
    "name",
  ],
  ["State", (each) => [badge(each.state), each.silenced_by?.length > 0 && h("small", "silenced")], "state"],
  ["Intents", (each) => intentLinks(involved(each), 3)],
  ["Objective", (each) => (each.violated_at ? h("span.ink.bad", "broken") : muted("held"))],
  ["Lasted", lasted, "number"],
  ["Opened", (each) => ago(each.opened_at), "number"],
];

export function incidents() {
  const state = parameter("state");
  const listing = read(withQuery("incidents", { state, before: parameter("before"), limit: PAGE_SIZE }));
  const none = empty(
    state ? `No incident is ${state}` : "No incidents yet",
    "One opens when an intent is at risk or violated, and names the cause and its victims.",
  );
  const aside = choice("state", [
    ["", "All"],
    ["open", "Open"],
    ["resolved", "Resolved"],
  ]);
  return [
    heading("Incidents", "One for each cause, however many intents it harms"),
    card(
      "Newest first",
      { aside, look: "flush" },
      table(INCIDENT_COLUMNS, listing?.items, none),
      olderAndNewest(listing),
    ),
  ];
}
