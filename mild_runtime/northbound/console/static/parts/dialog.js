// Every change is asked for in a dialog that says what it will do, and shows why if it is refused.

import { h, redraw } from "../core/dom.js";
import { capital, sentence } from "../core/format.js";
import { actions, button } from "./widgets.js";

let asked = null;
let opened = 0;

/** `commit` gets the form's fields by name. What is asked stays as it was, whatever changes behind it. */
export function ask({ title, body, verb, look = "primary", commit, back }) {
  asked = { title, body, verb, look, commit, back, key: ++opened, busy: false, problem: null };
  redraw();
}

export const refuse = (problem) =>
  ask({ title: "That did not work", body: h("p", capital(sentence(problem.message))) });

export function dismiss() {
  asked = null;
}

export function dialog() {
  const own = asked;
  if (!own) return null;
  const close = (event) => event.target.closest("dialog")?.close();
  const onclose = () => {
    if (asked === own) asked = null;
    redraw();
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (own.busy) return;
    own.busy = true;
    redraw();
    try {
      await own.commit(
        Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()])),
      );
      close(event);
    } catch (problem) {
      Object.assign(own, { problem, busy: false });
      redraw();
    }
  };
  const replaced = own.problem?.suggestion;
  return h(
    "dialog",
    { key: own.key, "aria-labelledby": "question", created: (element) => element.showModal(), onclose },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, own.title),
      own.body,
      own.problem && h("p.notice.bad", { role: "alert" }, sentence(own.problem.message)),
      actions(
        own.back && button("Back", own.back),
        button(replaced ? "Review the new suggestion" : own.verb ? "Cancel" : "Close", (event) => {
          close(event);
          if (replaced) location.hash = `#/incidents/${replaced.incident_id}`;
        }),
        own.verb &&
          !replaced &&
          h(
            "button",
            { class: own.look, "aria-disabled": own.busy && "true" },
            own.busy ? "Working…" : own.verb,
          ),
      ),
    ),
  );
}

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small", hint));
export const input = (name, props) => h("input", { name, autocomplete: "off", ...props });

export const tick = (name, label) => h("label.tick", input(name, { type: "checkbox" }), label);

/** `options` are `[value, label]`. */
export function select(name, options, chosen, props) {
  const option = ([value, label]) => h("option", { key: value, value, selected: value === chosen }, label);
  return h("select", { name, ...props }, options.map(option));
}

export function suggesting(name, values, props) {
  const id = `${name}-choices`;
  return [
    input(name, { list: id, ...props }),
    h(
      "datalist",
      { id },
      values.map((value) => h("option", { value })),
    ),
  ];
}

const HOURS = [
  [0.5, "30 minutes"],
  [1, "1 hour"],
  [2, "2 hours"],
  [8, "8 hours"],
  [24, "1 day"],
  [168, "1 week"],
];

export const periodFields = () => [
  h(
    "div.pairs",
    field("Starts", input("starts", { type: "datetime-local" }), "In your time zone. Empty is now."),
    field("Lasts", select("hours", HOURS, 2)),
  ),
  field("Comment", input("comment", { maxlength: 2000 })),
];

/** The start (undefined for now) and the end that `periodFields` were given. */
export function period({ starts, hours }, now) {
  const start = starts ? Date.parse(starts) : now * 1000;
  return [
    starts ? new Date(start).toISOString() : undefined,
    new Date(start + hours * 3600_000).toISOString(),
  ];
}
