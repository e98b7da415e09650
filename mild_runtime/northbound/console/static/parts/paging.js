// Long lists, a page at a time. The place in the list is part of the address.

import { h } from "../core/dom.js";
import { changed, filter, parameter } from "../core/route.js";
import { muted, tabs } from "./widgets.js";

export const PAGE_SIZE = 25;

const step = (label, values) =>
  h(
    "a.button.small",
    { key: label, href: values && changed(values), "aria-disabled": !values && "true" },
    label,
  );

/** This page of a list that is all here, and its controls. */
export function paged(rows, name = "page") {
  if (!rows || rows.length <= PAGE_SIZE) return [rows];
  const last = Math.ceil(rows.length / PAGE_SIZE);
  const page = Math.min(last, Math.max(1, parseInt(parameter(name)) || 1));
  const [from, to] = [(page - 1) * PAGE_SIZE, Math.min(rows.length, page * PAGE_SIZE)];
  const place = muted(`${from + 1} to ${to} of ${rows.length}`);
  return [
    rows.slice(from, to),
    h(
      "footer.pager",
      place,
      step("Previous", page > 1 && { [name]: page - 1 }),
      step("Next", page < last && { [name]: page + 1 }),
    ),
  ];
}

/** The controls for a list that the controller pages, newest first. */
export function olderAndNewest(listing) {
  const [older, before] = [listing?.next && { before: listing.items.at(-1).id }, parameter("before")];
  return (
    (older || before) && h("footer.pager", step("Newest", before && { before: "" }), step("Older", older))
  );
}

export function searchBox(label) {
  const oninput = (event) => filter({ q: event.target.value, page: "" });
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: parameter("q"),
    oninput,
  });
}

/** Tabs that set one parameter of the address. `choices` are `[value, label]`; the first is the default. */
export function choice(name, choices) {
  const chosen = parameter(name) || choices[0][0];
  return tabs(
    name,
    choices.map(([value, label]) => [
      label,
      changed({ [name]: value, before: "", page: "" }),
      value === chosen,
    ]),
  );
}
