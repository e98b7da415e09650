// The address after `#`: which page is shown, and with which filters.

import { redraw } from "./dom.js";

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function route() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [page, ...rest] = path.split("/");
  return { path, page, name: decode(rest.join("/")), query: new URLSearchParams(query) };
}

export function withQuery(path, values = {}) {
  const query = new URLSearchParams(
    Object.entries(values).filter(([, value]) => value != null && value !== ""),
  );
  return query.size ? `${path}?${query}` : path;
}

export const to = (path, query) => `#/${withQuery(path, query)}`;
export const intentPath = (name) => `intents/${encodeURIComponent(name)}`;
export const parameter = (name) => route().query.get(name) ?? "";

/** This page's address with some filters changed. */
export const changed = (values) => to(route().path, { ...Object.fromEntries(route().query), ...values });

/** Changes filters without adding to the browser's history. */
export function filter(values) {
  history.replaceState(null, "", changed(values));
  redraw();
}
