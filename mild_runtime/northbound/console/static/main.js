// Starts the console, and picks the page for the address.

import { forgetUnused } from "./core/data.js";
import { h, mount, redraw } from "./core/dom.js";
import { allIntents } from "./core/intents.js";
import { live, reconnect, stayConnected } from "./core/live.js";
import { route } from "./core/route.js";
import { session, takeTokenFromLink, token } from "./core/session.js";
import { history } from "./pages/history.js";
import { incident } from "./pages/incident.js";
import { incidents } from "./pages/incidents.js";
import { intent } from "./pages/intent.js";
import { maintenance } from "./pages/maintenance.js";
import { model } from "./pages/model.js";
import { network } from "./pages/network.js";
import { overview } from "./pages/overview.js";
import { remediation, remediations } from "./pages/remediations.js";
import { connecting, signIn } from "./pages/sign-in.js";
import { silences } from "./pages/silences.js";
import { dismiss } from "./parts/dialog.js";
import { onKey } from "./parts/keys.js";
import { shell } from "./parts/shell.js";
import { notFound } from "./parts/widgets.js";

const LISTS = { "": overview, intents: overview, map: network, incidents, remediations, silences, maintenance, model, history };
const DETAILS = { intents: intent, incidents: incident, remediations: remediation };

function page() {
  const { page: section, name } = route();
  const pages = name ? DETAILS : LISTS;
  return Object.hasOwn(pages, section) ? pages[section](name) : notFound("page");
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
// Asked for beside the session rather than after it, which saves the first page a round trip.
if (token() && route().path === "") allIntents();
mount(document.getElementById("app"), view);
stayConnected();
