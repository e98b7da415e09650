// What surrounds every page: the sections, whether the figures are live, and who is signed in.

import { problemSince, write } from "../core/data.js";
import { h, redraw } from "../core/dom.js";
import { capital, duration, sentence } from "../core/format.js";
import { dataAge, isStale, live, reconnect } from "../core/live.js";
import { route, to } from "../core/route.js";
import { may, session, signOut } from "../core/session.js";
import { ask, dialog } from "./dialog.js";
import { icon, logo } from "./icons.js";
import { SECTIONS, showKeys } from "./keys.js";
import { button, notice } from "./widgets.js";

const THEME = "mild.theme";
const MODES = {
  observe: "It only watches",
  propose: "Changes wait for approval",
  auto: "Standing rules may approve changes",
};

document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";

/** Switching back to the system's choice follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  redraw();
}

export function pauseButton() {
  const [verb, body] = live.status.paused
    ? ["resume", "Approvals, verdicts and releases go on again."]
    : [
        "pause",
        "Nothing is approved, judged or released until you resume. Forwarding goes on, and you can still roll back.",
      ];
  const label = `${capital(verb)} remediation`;
  const commit = () => write("POST", verb);
  return (
    may("approver") &&
    button(label, () => ask({ title: `${label}?`, body: h("p", body), verb: capital(verb), commit }))
  );
}

function sections() {
  const { incidents_open, suggestions, silences_active } = live.status;
  const counts = {
    incidents: [incidents_open, "bad"],
    remediations: [suggestions, "info"],
    silences: [silences_active, "plain"],
  };
  const here = route().page === "intents" ? "" : route().page;
  const entry = ([path, title]) => {
    const [amount, look] = counts[path] ?? [];
    return h(
      "a",
      { href: to(path), "aria-current": path === here && "page" },
      icon(path || "overview"),
      h("span", title),
      amount > 0 && h("b.count", { class: look }, amount),
    );
  };
  return h("nav.sections", { "aria-label": "Sections" }, SECTIONS.map(entry));
}

function account() {
  const tool = (name, label, onclick) =>
    h("button.tool", { type: "button", class: name, title: label, "aria-label": label, onclick }, icon(name));
  const leave = () => {
    signOut();
    reconnect();
  };
  const { mode, step_s } = live.status;
  return h(
    "div.account",
    h(
      "p.pulse",
      { class: isStale() ? "bad" : "good", title: `${MODES[mode]}. A step takes ${step_s} s.` },
      h("b", isStale() ? "Not live" : "Live"),
      h("span", `${mode} mode`),
    ),
    h("p.user", h("b", session.user.name), h("span", `role ${session.user.role}`)),
    h(
      "div.tools",
      tool("theme", "Light or dark", switchTheme),
      tool("keys", "Keyboard", showKeys),
      tool("leave", "Sign out", leave),
    ),
  );
}

function notices(problem) {
  const { paused, not_ready, notice: handsOff } = live.status;
  const cause = live.lost ? sentence(capital(live.lost)) : "The controller has stopped taking steps.";
  return h(
    "div.notices",
    { role: "status" },
    isStale()
      ? notice(
          "bad",
          h(
            "span",
            h("b", cause),
            " What you see is ",
            h("span", { "aria-live": "off" }, duration(dataAge())),
            " old.",
          ),
        )
      : problem &&
          notice("bad", `Part of this page could not be loaded. ${capital(sentence(problem.message))}`),
    not_ready && notice("warn", `The controller is not ready: ${sentence(not_ready)}`),
    handsOff && notice("info", `Nothing is written to the switches: ${sentence(handsOff)}`),
    paused &&
      notice(
        "warn",
        h("span", h("b", "Remediation is paused."), " Nothing is approved, judged or released."),
        pauseButton(),
      ),
  );
}

export function shell(page) {
  const started = Date.now();
  const content = page();
  const open = live.status.incidents_open;
  const section = SECTIONS.find(([path]) => path === route().page)?.[1];
  document.title = `${open ? `(${open}) ` : ""}${section ?? (route().name || "Overview")} · MILD Assurance`;
  return [
    button("Skip to the page", () => document.querySelector("main").focus(), "skip"),
    h(
      "header.side",
      h("a.brand", { href: to("") }, logo(), h("span", h("b", "MILD"), " Assurance")),
      sections(),
      account(),
    ),
    h(
      "main",
      { tabindex: -1 },
      notices(problemSince(started)),
      h("div.page", { key: route().path, class: isStale() && "stale" }, content),
    ),
    dialog(),
  ];
}
