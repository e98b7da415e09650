// Windows in which paths keep off a link or a switch.

import { call } from "../core/api.js";
import { list, write } from "../core/data.js";
import { h } from "../core/dom.js";
import { now, seconds } from "../core/live.js";
import { may } from "../core/session.js";
import { ask, field, period, periodFields, refuse, suggesting } from "../parts/dialog.js";
import { paged } from "../parts/paging.js";
import { ago, badge, button, card, empty, heading, moment, table } from "../parts/widgets.js";

export const isUnderWay = (window) => seconds(window.starts_at) <= now() + 1;

async function schedule(target) {
  const { switches, links } = await call("GET", "topology");
  const body = [
    h("p.muted", "Traffic is moved off it for that time, and uses it only where there is no other way."),
    field(
      "Link or switch",
      suggesting(
        "target",
        [...links, ...switches].map((each) => each.name),
        { required: true, value: target },
      ),
    ),
    periodFields(),
  ];
  const commit = (form) => {
    const [starts_at, ends_at] = period(form, now());
    return write("POST", "maintenance", { target: form.target, starts_at, ends_at, comment: form.comment });
  };
  ask({ title: "Schedule maintenance", body, verb: "Schedule", commit });
}

export const maintenanceButton = (target, look) =>
  may("approver") && button("Schedule maintenance", () => schedule(target).catch(refuse), look);

function end({ id, target }) {
  ask({
    title: "End this window?",
    body: h("p", `Paths may use ${target} again.`),
    verb: "End it",
    commit: () => write("DELETE", `maintenance/${id}`),
  });
}

const COLUMNS = [
  ["Drains", (each) => [h("b", each.target), h("small.clamped", each.comment)], "name"],
  ["State", (each) => badge(isUnderWay(each) ? "active" : "pending"), "state"],
  ["By", (each) => each.created_by],
  ["Starts", (each) => moment(each.starts_at)],
  ["Ends", (each) => ago(each.ends_at)],
  ["", (each) => may("approver") && button("End", () => end(each), "small"), "number"],
];

export function maintenance() {
  const [rows, pager] = paged(list("maintenance", { every: 10 }));
  const none = empty(
    "No maintenance is scheduled",
    "Schedule a window before you work on a link or a switch, and traffic is moved off it first.",
  );
  return [
    heading("Maintenance", "Links and switches drained for a time", maintenanceButton(undefined, "primary")),
    card("Under way and to come", { look: "flush" }, table(COLUMNS, rows, none), pager),
  ];
}
