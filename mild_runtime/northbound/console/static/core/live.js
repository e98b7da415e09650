// The event stream, and the controller's clock, by which every age is counted.

import { call, request } from "./api.js";
import { outdate, refresh } from "./data.js";
import { redraw } from "./dom.js";
import { session, token } from "./session.js";

const RETRY_MS = 2000;
const SILENCE_MS = 35_000; // The controller says something at least every 15 s.
const HIDDEN_POLL_MS = 20_000;
const OUTDATED_BY = {
  intent: ["intents", "audit"],
  incident: ["incidents", "intents", "review", "scorecard"],
  remediation: ["remediations", "intents", "topology", "audit"],
};

/** `lost` says why there is no connection. */
export const live = { status: null, intents: new Map(), lost: null, afterStep: [] };
let clockOffset = 0;
let connection = null;
let wake = () => {};

export const seconds = (time) => Date.parse(time) / 1000;
export const now = () => Date.now() / 1000 + clockOffset;
export const dataAge = () => now() - seconds(live.status.sampled_at);
export const isStale = () => Boolean(live.lost) || dataAge() > 3 * live.status.step_s + 10;

/** How often to fetch what changes at every step, but not more often than `least` seconds. */
export const eachStep = (least) => Math.max(least, live.status.step_s);

function setStatus(status) {
  clockOffset = seconds(status.time) - Date.now() / 1000;
  Object.assign(live, { status, lost: null });
  redraw();
}

async function fetchStatus() {
  const [user, status] = await Promise.all([call("GET", "whoami"), call("GET", "status")]);
  session.user = user;
  setStatus(status);
}

async function handle(type, data) {
  if (type === "step") {
    live.intents = new Map(Object.entries(data.intents));
    setStatus(data.status);
    for (const listener of live.afterStep) listener();
  } else if (type === "hello" || type === "changed") {
    await fetchStatus();
    outdate("");
  } else outdate(...(OUTDATED_BY[type] ?? []));
}

// EventSource cannot send a token in a header, so the stream is read by hand.
async function listen() {
  const own = (connection = new AbortController());
  let watchdog;
  const expectMore = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => own.abort("silent"), SILENCE_MS);
  };
  try {
    expectMore();
    const response = await request("GET", "events", { signal: own.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done; expectMore()) {
      const frames = (rest + chunk.value).split("\n\n");
      rest = frames.pop();
      for (const frame of frames) {
        const field = (name) =>
          frame
            .split("\n")
            .find((line) => line.startsWith(name))
            ?.slice(name.length);
        if (field("data: ")) await handle(field("event: "), JSON.parse(field("data: ")));
      }
    }
  } catch (error) {
    if (own.signal.reason !== "restart") throw error;
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}

export function reconnect() {
  connection?.abort("restart");
  wake(true);
}

export async function stayConnected() {
  // A browser opens six connections to a host, so only tabs in view may hold a stream.
  document.addEventListener("visibilitychange", reconnect);
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const hidden = document.hidden;
    try {
      if (token()) await fetchStatus();
      if (token() && !hidden) await listen();
    } catch (problem) {
      live.lost = token() && (problem.status ? problem.message : "The controller does not answer");
    }
    // The last step's figures would otherwise hide newer ones from the list of intents.
    live.intents = new Map();
    refresh();
    await Promise.race([woken, new Promise((done) => setTimeout(done, hidden ? HIDDEN_POLL_MS : RETRY_MS))]);
  }
}
