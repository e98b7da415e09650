// What pages read from the API. Only what is on screen is fetched, and again only once it is out of date.

import { call } from "./api.js";
import { redraw } from "./dom.js";

const MIN_GAP_MS = 900;
const RETRY_MS = 3000;
const KEPT_MS = 60_000;
const entries = new Map();

async function load(entry, path) {
  Object.assign(entry, { loading: true, outdated: false, urgent: false });
  try {
    Object.assign(entry, { value: await call("GET", path), problem: null });
  } catch (problem) {
    Object.assign(entry, { value: problem.status === 404 ? null : entry.value, problem });
  }
  Object.assign(entry, { loading: false, loadedAt: Date.now() });
  redraw();
}

/** Undefined until it has arrived, and null if there is no such thing. `path` is for one that moves with the clock. */
export function read(key, { every = 60, path = key } = {}) {
  if (!entries.has(key)) entries.set(key, { urgent: true });
  const entry = entries.get(key);
  const wait = entry.outdated ? MIN_GAP_MS : failed(entry) ? RETRY_MS : every * 1000;
  entry.readAt = Date.now();
  if (!entry.loading && (entry.urgent || (!document.hidden && entry.readAt - entry.loadedAt >= wait)))
    load(entry, path);
  return entry.value;
}

export const list = (key, options) => read(key, options)?.items;

const failed = (entry) => entry.problem && entry.problem.status !== 404;

/** Why something that was read since `time` is missing or old. */
export const problemSince = (time) =>
  [...entries.values()].find((entry) => entry.readAt >= time && failed(entry))?.problem;

export function outdate(...prefixes) {
  for (const [key, entry] of entries) entry.outdated ||= prefixes.some((prefix) => key.startsWith(prefix));
  redraw();
}

export function refresh() {
  for (const entry of entries.values()) entry.urgent = true;
  redraw();
}

export function forgetUnused() {
  for (const [key, entry] of entries) if (Date.now() - entry.readAt > KEPT_MS) entries.delete(key);
}

export const write = (...request) => call(...request).finally(refresh);
