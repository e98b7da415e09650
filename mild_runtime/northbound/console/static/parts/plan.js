// A remediation: what it would change, shown before anything is, and the buttons that decide it.

import { call } from "../core/api.js";
import { write } from "../core/data.js";
import { h } from "../core/dom.js";
import { capital, count, percent, rate, sentence, words } from "../core/format.js";
import { live } from "../core/live.js";
import { to } from "../core/route.js";
import { may } from "../core/session.js";
import { ask, field, input, refuse, select, suggesting } from "./dialog.js";
import { around, map, mapLegend, readTopology } from "./map.js";
import {
  actions,
  ago,
  badge,
  button,
  card,
  facts,
  intentLinks,
  meter,
  muted,
  rules,
  tone,
} from "./widgets.js";

const ROUTES_SHOWN = 4;
const LOADS_SHOWN = 3;
const TITLES = { suggested: "Suggested fix", applying: "Fix in force", applied: "Fix in force" };
const VERDICTS = { helped: "It helped", no_effect: "It had no effect", harmed: "It did harm" };

export const isLive = (remediation) =>
  ["suggested", "applying", "applied", "rolling_back"].includes(remediation.state);

function routes({ paths }) {
  const alike = [...Map.groupBy(paths, (each) => JSON.stringify([each.before, each.after])).values()];
  const route = (look, names) => h("span.route", { class: look }, names.join(" → "));
  const row = ([{ before, after }]) =>
    h("p.routes", route("present", before), muted("becomes"), route("suggested", after));
  return [
    alike.slice(0, ROUTES_SHOWN).map(row),
    alike.length > ROUTES_SHOWN && muted(`and ${count(alike.length - ROUTES_SHOWN, "more path")}`),
  ];
}

/** The busiest few. A hop is named by the port that traffic leaves by. */
function loads(changes) {
  const ways = new Map(
    readTopology()?.links.flatMap(({ ends, switches: [a, b] }) => [
      [ends[0], `${a} → ${b}`],
      [ends[1], `${b} → ${a}`],
    ]),
  );
  const peak = ({ capacity, before, after }) => Math.max(before, after) / (capacity ?? 1e12);
  const ranked = changes.toSorted((a, b) => peak(b) - peak(a));
  const row = ({ hop, capacity, before, after }) => {
    const share = (load) => (capacity && load != null ? load / capacity : null);
    const shown = (load) => (capacity ? percent(share(load)) : rate(load));
    const bar =
      share(after) === null
        ? h("span")
        : meter(share(after), share(after) > 0.9 ? "warn" : "info", share(before));
    return h(
      "div",
      { key: hop },
      h("span", { title: hop }, ways.get(hop) ?? hop),
      bar,
      h("span", muted(`${shown(before)} → `), h("b", shown(after))),
    );
  };
  const [busiest, rest] = [ranked.slice(0, LOADS_SHOWN), ranked.slice(LOADS_SHOWN)];
  return [
    busiest.length > 0 &&
      h("div", h("h3", "Load before, and expected after"), h("div.bars", busiest.map(row))),
    rest.length > 0 &&
      h("details.rules", h("summary", count(rest.length, "more load")), h("div.bars", rest.map(row))),
  ];
}

function picture(remediation) {
  const topology = readTopology();
  const { paths, state, cause } = remediation;
  if (!topology || !paths.length) return null;
  const drawn = [
    ...paths.map((each) => ["present", each.before]),
    ...paths.map((each) => ["suggested", each.after]),
  ];
  const [before, after] =
    state === "suggested" ? ["Present path", "Suggested path"] : ["Path before", "Detour"];
  return h(
    "div.picture",
    map(
      around(
        topology,
        drawn.flatMap(([, names]) => names),
      ),
      { paths: drawn, marked: cause?.name, height: 230, name: `plan ${remediation.id}` },
    ),
    mapLegend([
      ["present", before],
      ["suggested", after],
    ]),
  );
}

function details(remediation) {
  const { intents, touched, loads: changes } = remediation;
  const [busiest, otherLoads] = loads(changes);
  return [
    facts([
      ["Meant to help", intentLinks(intents)],
      touched.length > 0 && ["Also affects", intentLinks(touched)],
    ]),
    busiest,
    h(
      "div.folds",
      otherLoads,
      rules(`${count(remediation.rules.length, "change")} to the switches`, remediation.rules),
      rules(`${count(remediation.undo.length, "change")} to undo it`, remediation.undo),
    ),
  ];
}

const preview = (remediation) => [
  h("p.summary", capital(sentence(remediation.summary))),
  routes(remediation),
  details(remediation),
];
const decide =
  ({ id }, verb) =>
  () =>
    write("POST", `remediations/${id}/${verb}`);

function approve(remediation) {
  const after = h(
    "p.muted",
    `The controller then watches the KPIs, and undoes the change if it ${remediation.incident_id ? "does not help" : "does harm"}.`,
  );
  ask({
    title: `Apply remediation ${remediation.id}?`,
    body: [preview(remediation), after],
    verb: "Apply",
    commit: decide(remediation, "approve"),
  });
}

function reject(remediation) {
  const body = h(
    "p",
    "No rule changes.",
    remediation.incident_id && " If the policy has another option, that is suggested next.",
  );
  ask({
    title: `Reject remediation ${remediation.id}?`,
    body,
    verb: "Reject",
    look: "danger",
    commit: decide(remediation, "reject"),
  });
}

function rollBack(remediation) {
  const body = [
    h(
      "p",
      "The switches go back to the rules that they had before. If the cause is still there, the trouble comes back.",
    ),
    rules(`${count(remediation.undo.length, "change")} to the switches`, remediation.undo),
  ];
  ask({
    title: `Roll back remediation ${remediation.id}?`,
    body,
    verb: "Roll back",
    look: "danger",
    commit: decide(remediation, "rollback"),
  });
}

function decision(remediation) {
  const { state, expires_at, approved_by, approved_at } = remediation;
  if (!isLive(remediation) || state === "rolling_back") return null;
  const note =
    state === "suggested"
      ? ["Nothing changes without approval. Expires ", ago(expires_at), "."]
      : [`Approved by ${approved_by}, `, ago(approved_at), "."];
  const buttons =
    state === "suggested"
      ? [
          button("Reject", () => reject(remediation)),
          button("Approve", () => approve(remediation), "primary"),
        ]
      : [button("Roll back", () => rollBack(remediation))];
  return h(
    "div.decision",
    muted(note),
    may("approver") ? actions(buttons) : muted("Deciding takes the role approver."),
  );
}

function outcome({ state, verdict, reason }) {
  if (verdict)
    return h(
      "p.notice",
      { class: tone(verdict), role: "status" },
      h("span", h("b", `${VERDICTS[verdict]}. `), reason && sentence(reason)),
    );
  if (state === "applied") {
    const next = live.status.paused
      ? "The verdict waits until remediation is resumed."
      : "The controller is watching the KPIs for its verdict.";
    return h(
      "p.notice.info",
      { role: "status" },
      h("span", h("b", "The switches have confirmed the rules. "), next),
    );
  }
  return (
    reason &&
    h("p.notice", { class: tone(state) }, h("span", h("b", `${capital(words(state))}: `), sentence(reason)))
  );
}

export function planCard(remediation) {
  const { id, action, state, summary } = remediation;
  return card(
    TITLES[state] ?? "Last fix",
    {
      aside: h("span.aside", muted(`${action} · remediation ${id}`), badge(state)),
      look: state === "suggested" && "urgent",
    },
    h("p.summary", capital(sentence(summary))),
    outcome(remediation),
    decision(remediation),
    picture(remediation),
    details(remediation),
  );
}

async function openRequest(known) {
  const [{ links }, { items }, { limitable }] = await Promise.all(
    ["topology", "intents?limit=10000", "config"].map((path) => call("GET", path)),
  );
  const body = [
    field(
      "Action",
      select(
        "action",
        [
          ["reroute", "Reroute an intent round a link"],
          ["limit", "Limit traffic on a link"],
        ],
        known.action,
      ),
    ),
    field(
      "Traffic",
      suggesting("traffic", [...items.map((each) => each.name), ...limitable], {
        required: true,
        value: known.traffic,
      }),
    ),
    field(
      "Link",
      suggesting(
        "link",
        links.map((each) => each.name),
        { required: true, value: known.link },
      ),
    ),
    field("Rate", input("rate", { placeholder: "2Mbit/s", value: known.rate }), "Only for a limit."),
  ];
  const commit = async (form) => {
    const asked = { ...form, rate: form.rate || undefined };
    const planned = await call("POST", "remediations", { ...asked, dry_run: true });
    const submit = async () =>
      (location.hash = to(`remediations/${(await write("POST", "remediations", asked)).id}`));
    ask({
      title: "This is what would change",
      body: preview(planned),
      verb: "Submit for approval",
      commit: submit,
      back: () => openRequest(form).catch(refuse),
    });
  };
  ask({ title: "Plan a change", body, verb: "Preview", commit });
}

/** `known` may hold the `traffic` and the `link`. */
export const planButton = (known = {}) =>
  may("approver") && button("Plan a change", () => openRequest(known).catch(refuse));
