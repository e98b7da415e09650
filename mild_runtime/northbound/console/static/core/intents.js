// Intents as of the latest step, and the recent values of those that have been on screen.

import { call } from "./api.js";
import { list, read } from "./data.js";
import { redraw } from "./dom.js";
import { naturally } from "./format.js";
import { dataAge, eachStep, isStale, live, now, seconds } from "./live.js";
import { intentPath, withQuery } from "./route.js";

const TREND_STEPS = 120;
const WORST_FIRST = ["violated", "at_risk", "invalid", "unknown", "compliant", "suspended"];
const trends = new Map();
let fetched = Promise.resolve();

export const standing = (intent) => (intent.admin.state === "active" ? intent.state : intent.admin.state);

export function current(intent) {
  if (!live.intents.has(intent.name)) return intent;
  const [state, value, risk, age_s, time_to_failure_s] = live.intents.get(intent.name);
  const forecast = risk === null ? null : { ...intent.forecast, risk, time_to_failure_s };
  return { ...intent, state, value, age_s, forecast };
}

/** The worst first. The order changes only with a state, so that rows stay under the pointer. */
export function allIntents() {
  const rank = (intent) => WORST_FIRST.indexOf(standing(intent));
  // Sorted in place, so that the next time it is in order already.
  const byName = list("intents?limit=10000", { every: 20 })?.sort((a, b) => naturally(a.name, b.name));
  return byName?.map(current).sort((a, b) => rank(a) - rank(b));
}

export const readConfig = () => read("config", { every: 20 });

/** The age that it had at the latest step, which grows once steps stop arriving. */
export const dataAgeOf = ({ age_s }) => (age_s === null ? null : age_s + (isStale() ? dataAge() : 0));

function historyPath(name, since, until, points = 300) {
  const iso = (time) => time && new Date(time * 1000).toISOString();
  return withQuery(`${intentPath(name)}/history`, { since: iso(since), until: iso(until), points });
}

/** `label` names the span, whose ends may move with the clock. */
export function readHistory(name, label, { since, until }) {
  const latest = seconds(live.status.sampled_at) + live.status.step_s;
  const every = until < now() - 1 ? 60 : eachStep(Math.max(2, (until - since) / 300));
  return read(`${intentPath(name)}/history#${label}`, {
    every,
    path: historyPath(name, since, Math.max(since, Math.min(until, latest))),
  });
}

export const trendSpan = () => TREND_STEPS * live.status.step_s;

async function fetchTrend(name, points) {
  const { times, value } = await call("GET", historyPath(name, now() - trendSpan(), null, TREND_STEPS));
  const earlier = times.filter((time) => !points.length || time < points[0][0] - live.status.step_s / 2);
  points.unshift(...earlier.map((time, index) => [time, value[index]]));
  redraw();
}

/** `[time, value]` pairs. The past is fetched once, and each step adds to it at no cost to the controller. */
export function trend(name) {
  if (!trends.has(name)) {
    const points = [];
    trends.set(name, points);
    // One at a time, so that they never hold up what matters more. If one fails, its line starts with the next step.
    fetched = fetched.then(() => fetchTrend(name, points)).catch(() => {});
  }
  return trends.get(name);
}

live.afterStep.push(() => {
  const time = seconds(live.status.sampled_at);
  for (const [name, points] of trends) {
    // After a gap the past is fetched again, rather than bridged by a line that was never measured.
    if (time - points.at(-1)?.[0] > 5 * live.status.step_s) trends.delete(name);
    else points.push([time, live.intents.get(name)?.[1] ?? null]);
    points.splice(0, points.length - TREND_STEPS);
  }
});
