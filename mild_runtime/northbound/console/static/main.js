// Starts the console, and picks the page for the address.

import { forgetUnused } from "./core/data.js";
import { h, mount, redraw } from "./core/dom.js";
import { allIntents } from "./core/intents.js";
import { live, reconnect, stayConnected } from "./core/live.js";
import { route } from "./core/route.js";
import { session, takeTokenFromLink, token } from "./core/session.js";
import { connecting, signIn } from "./pages/sign-in.js";
import { dismiss } from "./parts/dialog.js";
import { onKey, SECTIONS } from "./parts/keys.js";
import { shell } from "./parts/shell.js";
import { button, empty, loading, notFound } from "./parts/widgets.js";

// Each section's module in `pages`, and those of the sections that have a page for each item.
const LISTS = new Map(SECTIONS.map(([path]) => [path, { "": "overview", map: "network" }[path] ?? path]));
const DETAILS = new Map([
  ["intents", "intent"],
  ["incidents", "incident"],
  ["remediations", "remediation"],
]);
const REST_AFTER_MS = 2000;
const pages = new Map();

const pageName = () => (route().name ? DETAILS : LISTS).get(route().page);

/** The page in the address is fetched first, and the others once it has been drawn. */
async function load(name) {
  if (!name || pages.has(name)) return;
  pages.set(name, loading);
  const failed = () =>
    empty(
      "This page could not be loaded",
      button("Load the console again", () => location.reload()),
    );
  pages.set(
    name,
    await import(`./pages/${name}.js`).then(
      (module) => module[name],
      () => failed,
    ),
  );
  redraw();
}

function page() {
  load(pageName());
  return pageName() ? pages.get(pageName())(route().name) : notFound("page");
}

function view() {
  if (!token()) return signIn();
  if (!session.user || !live.status) return connecting();
  return h("div.console", { key: "console" }, shell(page));
}

let shownPath = route().path;

addEventListener("hashchange", () => {
  if (takeTokenFromLink()) reconnect();
  dismiss();
  if (route().path !== shownPath) {
    shownPath = route().path;
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  redraw();
});
// Another tab has signed in or out.
addEventListener("storage", reconnect);
addEventListener("keydown", onKey);
setInterval(() => {
  forgetUnused();
  redraw();
}, 1000);

takeTokenFromLink();
load(pageName()).then(() =>
  setTimeout(() => [...LISTS.values(), ...DETAILS.values()].forEach(load), REST_AFTER_MS),
);
// Asked for beside the session rather than after it, which saves the first page a round trip.
if (token() && route().path === "") allIntents();
mount(document.getElementById("app"), view);
stayConnected();
