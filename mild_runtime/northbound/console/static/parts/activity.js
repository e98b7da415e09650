// Entries of the audit, with links to what they are about.

import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { intentPath } from "../core/route.js";
import { ago, empty, link, loading, muted, tone } from "./widgets.js";

export function subjectLink(subject) {
  const [, kind, name] = subject.match(/^(\S*) ?(.*)$/s);
  const place =
    name &&
    {
      intent: [intentPath(name)],
      incident: [`incidents/${name}`],
      remediation: [`remediations/${name}`],
      switch: ["map", { switch: name }],
      link: ["map", { link: name }],
      silence: ["silences"],
      maintenance: ["maintenance"],
      model: ["model"],
    }[kind];
  return Array.isArray(place)
    ? link(place[0], kind === "silence" ? subject.slice(0, 16) : subject, place[1])
    : subject;
}

/** `entries` are `[look, what, when, detail]`. */
export const timeline = (entries) =>
  h(
    "ol.timeline",
    entries.map(([look, what, when, detail]) =>
      h(
        "li",
        { class: look },
        h("div", h("span", what), muted(when)),
        detail && h("small.clamped", { title: detail }, detail),
      ),
    ),
  );

export function activity(entries) {
  if (!entries) return loading();
  if (!entries.length)
    return empty("Nothing has been changed yet", "Every change is listed here, with who made it and why.");
  const what = ({ subject, event, actor }) => [
    subjectLink(subject),
    ` ${words(event)} `,
    muted(`by ${actor}`),
  ];
  return timeline(entries.map((each) => [tone(each.event), what(each), ago(each.time), each.note]));
}
