// The small pieces that every page is made of.

import { h } from "../core/dom.js";
import { clock, duration, NONE, words } from "../core/format.js";
import { now, seconds } from "../core/live.js";
import { intentPath, to } from "../core/route.js";

const TONES = {
  good: ["compliant", "healthy", "helped", "applied", "resolved", "confirmed", "connected", "active"],
  warn: [
    "at_risk",
    "congested",
    "slow",
    "lossy",
    "no_effect",
    "rolling_back",
    "held",
    "out_of_sync",
    "corrected",
  ],
  bad: ["violated", "down", "harmed", "failed", "open", "invalid", "silent", "disconnected"],
  info: ["suggested", "applying", "pending", "shadow", "training", "maintenance"],
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "plain";
export const badge = (state, label = words(state)) => h("span.badge", { class: tone(state) }, label);
export const muted = (...text) => h("span.muted", ...text);
export const link = (path, text, query) => h("a", { href: to(path, query) }, text);
export const intentLink = (name) => link(intentPath(name), name);
export const button = (label, onclick, look) => h("button", { type: "button", onclick, class: look }, label);
export const loading = () => h("p.empty", { "aria-busy": "true" }, "Loading…");
export const empty = (title, ...help) => h("div.empty", h("strong", title), h("p", ...help));
export const notice = (look, ...content) => h("div.notice", { class: look }, content);
export const notFound = (what) =>
  empty(`There is no such ${what}`, "It may have been deleted. ", link("", "Go to the overview"));
export const isId = (text) => /^[1-9]\d{0,8}$/.test(text);
export const actions = (...buttons) => h("div.actions", buttons);

export function heading(title, subtitle, ...buttons) {
  return h("div.heading", h("div", h("h1", title), subtitle && h("p", subtitle)), actions(buttons));
}

export function card(title, { aside, look } = {}, ...content) {
  const header = h("header", h("h2", title), aside);
  return h("section.card", { key: title, class: look, "aria-label": title }, header, content);
}

export function intentLinks(names, most = 8) {
  if (!names.length) return muted("none");
  const joined = (some) => some.map((name, index) => [index ? ", " : "", intentLink(name)]);
  const rest = names.slice(most);
  const more = rest.length > 0 && h("details.inline", h("summary", `and ${rest.length} more`), joined(rest));
  return [joined(names.slice(0, most)), " ", more];
}

export function ago(time) {
  if (!time) return NONE;
  const age = now() - seconds(time);
  const text = age < -1 ? `in ${duration(-age)}` : `${duration(age)} ago`;
  return h("time", { datetime: time, title: clock(seconds(time), "full") }, text);
}

export const moment = (time) => h("time", { datetime: time, title: time }, clock(seconds(time), "full"));

/** `rows` are `[label, value]`, or false to leave one out. */
export function facts(rows) {
  const row = ([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value));
  return h("dl.facts", rows.filter(Boolean).map(row));
}

/** Columns are `[title, cell, look]`. On a phone each row becomes a block, less its `wide` cells. */
export function table(columns, rows, whenEmpty, key = (row) => row.id) {
  if (!rows) return loading();
  if (!rows.length) return whenEmpty;
  const cells = (row) =>
    columns.map(([title, cell, look]) => h("td", { class: look, "data-title": title }, [cell(row)]));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map(([title, , look]) => h("th", { scope: "col", class: look }, title)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => h("tr", { key: key(row) }, cells(row))),
    ),
  );
}

/** A bar filled to `share`, with a tick at `mark`. */
export function meter(share, look, mark) {
  const place = (value) => `${(100 * Math.min(1, Math.max(0, value))).toFixed(1)}%`;
  const tick = mark != null && h("b", { style: `left:${place(mark)}` });
  return h(
    "span.meter",
    { class: look, "aria-hidden": "true" },
    h("i", { style: `width:${place(share)}` }),
    tick,
  );
}

/** `choices` are `[label, address, chosen]`. */
export function tabs(label, choices) {
  const tab = ([text, href, chosen]) => h("a", { key: href, href, "aria-current": chosen && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, choices.map(tab));
}

export function rules(title, lines) {
  const text = h("pre", { tabindex: 0 }, lines.join("\n"));
  return lines.length > 0 && h("details.rules", h("summary", title), text);
}
