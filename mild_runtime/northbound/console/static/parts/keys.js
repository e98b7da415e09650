// The sections, and the keys that lead to them.

import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { ask } from "./dialog.js";
import { facts } from "./widgets.js";

/** Path, title, and the key that follows `g`. */
export const SECTIONS = [
  ["", "Overview", "o"],
  ["map", "Map", "m"],
  ["incidents", "Incidents", "i"],
  ["remediations", "Remediations", "r"],
  ["silences", "Silences", "s"],
  ["maintenance", "Maintenance", "w"],
  ["model", "Model", "f"],
  ["history", "History", "h"],
];
let previous = null;

export function showKeys() {
  const keys = (...names) => names.map((name) => h("kbd", name));
  const rows = [
    ...SECTIONS.map(([, title, key]) => [title, keys("g", key)]),
    ["Filter", keys("/")],
    ["Next and previous row", keys("j", "k")],
    ["Close a dialog", keys("Esc")],
  ];
  ask({ title: "Keyboard", body: facts(rows) });
}

function moveFocus(by) {
  const rows = [...document.querySelectorAll("main tbody tr")].filter((row) =>
    row.querySelector("a, button"),
  );
  const at = rows.indexOf(document.activeElement.closest("tr"));
  rows[Math.max(0, at + by)]?.querySelector("a, button").focus();
}

export function onKey(event) {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.target.closest("input, select, textarea, dialog")
  )
    return;
  const section = previous === "g" && SECTIONS.find(([, , key]) => key === event.key);
  const act = section
    ? () => (location.hash = to(section[0]))
    : {
        "/": () => document.querySelector("input[type=search]")?.focus(),
        "?": showKeys,
        j: () => moveFocus(1),
        k: () => moveFocus(-1),
      }[event.key];
  previous = event.key;
  if (!act) return;
  event.preventDefault();
  act();
}
