// Every remediation, newest first.

import { read } from "../core/data.js";
import { h } from "../core/dom.js";
import { NONE, words } from "../core/format.js";
import { parameter, withQuery } from "../core/route.js";
import { choice, olderAndNewest, PAGE_SIZE } from "../parts/paging.js";
import { planButton } from "../parts/plan.js";
import { pauseButton } from "../parts/shell.js";
import { ago, badge, card, empty, heading, link, muted, table } from "../parts/widgets.js";

export const REMEDIATION_COLUMNS = [
  [
    "Remediation",
    (each) => [
      link(`remediations/${each.id}`, `${each.id} · ${each.action}`),
      h("small.clamped", each.summary),
    ],
    "name",
  ],
  ["State", (each) => badge(each.state), "state"],
  ["Verdict", (each) => (each.verdict ? badge(each.verdict) : muted(NONE))],
  [
    "Incident",
    (each) => (each.incident_id ? link(`incidents/${each.incident_id}`, each.incident_id) : muted("by hand")),
  ],
  ["Approved by", (each) => each.approved_by ?? muted(NONE)],
  ["Suggested", (each) => ago(each.created_at), "number"],
];

export function remediations() {
  const state = parameter("state");
  const listing = read(withQuery("remediations", { state, before: parameter("before"), limit: PAGE_SIZE }));
  const none = empty(
    state ? `No remediation is ${words(state)}` : "No remediations yet",
    "When the network can fix an incident, the change is suggested here.",
  );
  const aside = choice("state", [
    ["", "All"],
    ["suggested", "Waiting"],
    ["applied", "In force"],
  ]);
  return [
    heading(
      "Remediations",
      "Changes to the network, each previewed before it is applied",
      pauseButton(),
      planButton(),
    ),
    card(
      "Newest first",
      { aside, look: "flush" },
      table(REMEDIATION_COLUMNS, listing?.items, none),
      olderAndNewest(listing),
    ),
  ];
}
