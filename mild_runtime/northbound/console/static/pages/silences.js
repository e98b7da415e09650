// Silences mute notifications for a time, and change nothing else.

import { list, write } from "../core/data.js";
import { h } from "../core/dom.js";
import { now } from "../core/live.js";
import { may } from "../core/session.js";
import { ask, field, input, period, periodFields, select, tick } from "../parts/dialog.js";
import { paged } from "../parts/paging.js";
import { ago, badge, button, card, empty, heading, moment, table } from "../parts/widgets.js";

const LABELS = [
  ["intent", "Intent"],
  ["incident", "Incident"],
  ["cause", "Cause"],
  ["cause_kind", "Kind of cause"],
];
const SIGNS = [
  ["=", "is"],
  ["!=", "is not"],
  ["=~", "matches"],
  ["!~", "does not match"],
];
const EITHER_KIND = { name: "kind", value: "forecast|violation", isRegex: true };
const ORDER = ["active", "pending", "expired"];

const sign = ({ isEqual, isRegex }) => SIGNS[2 * isRegex + !isEqual][0];
const matchers = (silence) =>
  silence.matchers.map((each) => h("code.chip", `${each.name} ${sign(each)} ${each.value}`));

function create(known) {
  const body = [
    h("p.muted", "Notifications stop. Incidents still open, and remediations are still suggested."),
    h(
      "div.pairs.three",
      field("Label", select("name", LABELS, known.name)),
      field("Test", select("sign", SIGNS)),
      field("Value", input("value", { required: true, value: known.value })),
    ),
    tick("violations", "Mute violations too, not only forecasts"),
    periodFields(),
  ];
  const commit = (form) => {
    const [startsAt, endsAt] = period(form, now());
    const matcher = {
      name: form.name,
      value: form.value,
      isEqual: !form.sign.startsWith("!"),
      isRegex: form.sign.endsWith("~"),
    };
    return write("POST", "silences", {
      matchers: form.violations ? [matcher, EITHER_KIND] : [matcher],
      startsAt,
      endsAt,
      comment: form.comment,
    });
  };
  ask({ title: "New silence", body, verb: "Silence", commit });
}

export const silenceButton = (known, label = "Silence", look) =>
  may("approver") && button(label, () => create(known), look);

function end(silence) {
  const body = h("p", "Notifications start again for ", matchers(silence));
  ask({
    title: "End this silence?",
    body,
    verb: "End it",
    commit: () => write("DELETE", `silences/${silence.id}`),
  });
}

const COLUMNS = [
  ["Mutes", (each) => [matchers(each), h("small.clamped", each.comment)], "name"],
  ["State", (each) => badge(each.status.state), "state"],
  ["By", (each) => each.createdBy],
  ["Starts", (each) => moment(each.startsAt)],
  ["Ends", (each) => ago(each.endsAt)],
  [
    "",
    (each) => may("approver") && each.status.state !== "expired" && button("End", () => end(each), "small"),
    "number",
  ],
];

export function silences() {
  const rank = (each) => ORDER.indexOf(each.status.state);
  const [rows, pager] = paged(list("silences", { every: 10 })?.toSorted((a, b) => rank(a) - rank(b)));
  const none = empty(
    "No silences",
    "Make one when you know of a problem and do not want to be told again. Muting a forecast never hides a violation.",
  );
  return [
    heading("Silences", "Notifications muted for a time", silenceButton({}, "New silence", "primary")),
    card("Active first", { look: "flush" }, table(COLUMNS, rows, none), pager),
  ];
}
