// Lines over time. Missing values are gaps, never zeros.

import { fitted, h, redraw } from "../core/dom.js";
import { clock, exact } from "../core/format.js";

const MARGIN = { left: 52, right: 12, top: 18, bottom: 22 };
const TIME_STEPS = [
  5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800,
];
let pointedAt = null; // One time for all the charts on a page.

const scale = (low, high, from, to) => (value) =>
  +(from + ((value - low) / (high - low || 1)) * (to - from)).toFixed(1);

function multiples(step, low, high, shift = 0) {
  const first = Math.ceil((low - shift) / step);
  return Array.from(
    { length: Math.floor((high - shift) / step + 1e-9) - first + 1 },
    (_, i) => (first + i) * step + shift,
  );
}

/** From zero, unless that would flatten the line, as it would an availability's. */
function extent(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return low > 0.9 * high && low < high ? [low, high] : [Math.min(0, low), Math.max(0, high)];
}

function valueTicks(values) {
  const [low, high] = extent(values);
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((each) => each * power >= rough);
  return multiples(
    step,
    (Math.floor(low / step) - 0.5) * step,
    (high === low ? 1 : Math.ceil(high / step)) * step,
  );
}

function timeTicks(since, until, width) {
  const rough = (until - since) / Math.max(2, width / 90);
  const step = TIME_STEPS.find((each) => each >= rough) ?? rough;
  const precision = step < 60 ? "second" : step < 86400 ? "minute" : "day";
  return multiples(step, since, until, new Date().getTimezoneOffset() * 60).map((time) => [
    time,
    clock(time, precision),
  ]);
}

/** Unbroken stretches of `[time, value]`. A hole in the times, as when the controller was off, breaks them too. */
function stretches(points) {
  const gaps = points.slice(1).map(([time], index) => time - points[index][0]);
  const usual = gaps.toSorted((a, b) => a - b)[gaps.length >> 1];
  const found = [[]];
  points.forEach((point, index) => {
    if (point[1] == null || gaps[index - 1] > 5 * usual) found.push([]);
    if (point[1] != null) found.at(-1).push(point);
  });
  return found.filter((stretch) => stretch.length);
}

function curve(points, x, y, floor) {
  const lines = stretches(points).map((stretch) => [
    stretch,
    `M${stretch.map(([t, v]) => `${x(t)} ${y(v)}`).join("L")}h0`,
  ]);
  const areas = lines.map(([stretch, line]) => `${line}V${floor}H${x(stretch[0][0])}Z`);
  return [
    floor && h("path.area", { d: areas.join("") }),
    h("path.line", { d: lines.map(([, line]) => line).join("") }),
  ];
}

function valueShown({ points }, since, until) {
  if (pointedAt === null) return points.slice(-2).findLast(([, value]) => value != null)?.[1]; // The last step may be under way.
  const distance = ([time]) => Math.abs(time - pointedAt);
  const nearest = points.reduce(
    (best, point) => (distance(point) < distance(best) ? point : best),
    points[0],
  );
  return nearest && distance(nearest) < (until - since) / 30 ? nearest[1] : null;
}

function point(time) {
  pointedAt = time;
  redraw();
}

function eventMarks(events, x, bottom, right) {
  let free = 0;
  return events.map(([time, label]) => {
    const room = 6.5 * label.length;
    const start = Math.min(x(time) - room / 2, right - room);
    const fits = start >= free;
    if (fits) free = start + room + 4;
    const line = h("line", { x1: x(time), x2: x(time), y1: MARGIN.top - 4, y2: bottom });
    return h("g.event", h("title", label), line, fits && h("text", { x: start + room / 2, y: 10 }, label));
  });
}

/** `series` are `{name, points, colour}`, `limit` is `[value, label]`, and `events` are `[time, label]` in order. */
export function chart({
  title,
  series,
  since,
  until,
  limit,
  events = [],
  share,
  format,
  waiting,
  height = 150,
}) {
  const values = series
    .flatMap((each) => each.points.map(([, value]) => value))
    .filter((value) => value != null);
  const ticks = share ? [0, 0.5, 1] : valueTicks([...values, limit?.[0] ?? 0]);
  const figure = (width) => {
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const x = scale(since, until, MARGIN.left, right);
    const y = scale(ticks[0], ticks.at(-1), bottom, MARGIN.top);
    const across = (value) => ({ x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) });
    const onpointermove = (event) => {
      const offset = event.clientX - event.currentTarget.getBoundingClientRect().left;
      point(Math.min(until, Math.max(since, scale(MARGIN.left, right, since, until)(offset))));
    };
    const within = ([time]) => time >= since && time <= until;
    return h(
      "svg.chart",
      { width, height, role: "img", "aria-label": title, onpointermove, onpointerleave: () => point(null) },
      ticks.map((tick) => [
        h("line.grid", across(tick)),
        h("text.end", { x: MARGIN.left - 7, y: y(tick) + 4 }, share ? format(tick) : exact(tick)),
      ]),
      timeTicks(since, until, width).map(
        ([time, label]) => x(time) < width - 26 && h("text", { x: x(time), y: height - 5 }, label),
      ),
      eventMarks(events.filter(within), x, bottom, width),
      series.map((each) =>
        h(
          "g",
          { class: `series-${each.colour ?? 0}` },
          curve(each.points.filter(within), x, y, series.length === 1 && Math.min(bottom, y(0))),
        ),
      ),
      limit &&
        h(
          "g.limit",
          h("line", across(limit[0])),
          h("text", { x: MARGIN.left + 4, y: y(limit[0]) + (y(limit[0]) < 40 ? 13 : -5) }, limit[1]),
        ),
      pointedAt !== null &&
        h("line.pointer", { x1: x(pointedAt), x2: x(pointedAt), y1: MARGIN.top, y2: bottom }),
      !values.length &&
        !waiting &&
        h("text", { x: width / 2, y: height / 2 }, "Nothing was recorded in this time"),
    );
  };
  const key = (each) =>
    h(
      "span.key",
      { class: `series-${each.colour ?? 0}` },
      each.name,
      " ",
      h("b", format(valueShown(each, since, until))),
    );
  const legend = h("span.legend", pointedAt !== null && h("span", clock(pointedAt)), series.map(key));
  return h("figure", h("figcaption", h("h3", title), legend), fitted(title, height, figure));
}

export function sparkline(points, since, until, limit, look) {
  const recent = points.filter(([time]) => time >= since);
  const values = [limit, ...recent.map(([, value]) => value)].filter((value) => value != null);
  const y = scale(...extent(values), 26, 2);
  return h(
    "svg.spark",
    { class: look, width: 140, height: 28, "aria-hidden": "true" },
    h("line", { x1: 0, x2: 140, y1: y(limit), y2: y(limit) }),
    curve(recent, scale(since, until, 1, 139), y, Math.min(26, y(0))),
  );
}
