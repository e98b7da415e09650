// The audit: who did what, and why.

import { request } from "../core/api.js";
import { read } from "../core/data.js";
import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { changed, filter, parameter, withQuery } from "../core/route.js";
import { subjectLink } from "../parts/activity.js";
import { refuse } from "../parts/dialog.js";
import { olderAndNewest, PAGE_SIZE } from "../parts/paging.js";
import { actions, badge, button, card, empty, heading, link, moment, table } from "../parts/widgets.js";

const FILTERS = { subject: "Subject", event: "Event", actor: "Actor" };
const EXPORT_MS = 600_000;

const COLUMNS = [
  ["Subject", (each) => [subjectLink(each.subject), each.note && h("small", each.note)], "name"],
  [
    "Event",
    (each) =>
      h("a", { href: changed({ event: each.event, before: "" }) }, badge(each.event, words(each.event))),
    "state",
  ],
  ["Actor", (each) => h("a", { href: changed({ actor: each.actor, before: "" }) }, each.actor)],
  ["Time", (each) => moment(each.time), "number"],
];

async function download(filters) {
  const response = await request("GET", withQuery("audit.jsonl", filters), {
    signal: AbortSignal.timeout(EXPORT_MS),
  });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: "audit.jsonl" }).click();
  URL.revokeObjectURL(href);
}

export function history() {
  const filters = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, parameter(name)]));
  const listing = read(withQuery("audit", { ...filters, before: parameter("before"), limit: PAGE_SIZE }), {
    every: 10,
  });
  const box = ([name, label]) => {
    const onchange = (event) => filter({ [name]: event.target.value.trim(), before: "" });
    return h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: filters[name],
      onchange,
      onsearch: onchange,
    });
  };
  const none = Object.values(filters).some(Boolean)
    ? empty("Nothing fits the filter", "A filter has to match in full, as “remediation 3” does. ", link("history", "Show everything"))
    : empty("Nothing has been changed yet", "Every change is listed here, with who made it and why.");
  return [
    heading(
      "History",
      "Who did what, and why",
      button("Export as JSON lines", () => download(filters).catch(refuse)),
    ),
    card(
      "Newest first",
      { aside: actions(Object.entries(FILTERS).map(box)), look: "flush" },
      table(COLUMNS, listing?.items, none),
      olderAndNewest(listing),
    ),
  ];
}
