// Switches and links, with each direction's health, and paths drawn along them.

import { read } from "../core/data.js";
import { fitted, h, redraw } from "../core/dom.js";
import { number, words } from "../core/format.js";
import { eachStep } from "../core/live.js";
import { to } from "../core/route.js";
import { layout } from "./layout.js";
import { button, tone } from "./widgets.js";

const ROOMY_PX = 70; // With this much room for each switch, names and loads are written out.
const FEW_SWITCHES = 12;
const HOSTS_A_SWITCH = 8;
const HOST_PX = 52;
const DENSE_LABELS = 10;
const WORST_FIRST = ["down", "lossy", "congested", "slow", "unknown", "healthy"];
const view = { zoom: 1, x: 0.5, y: 0.5 };

export const readTopology = (leastGap = 3) => read("topology", { every: eachStep(leastGap) });

export function linkState(link) {
  if (link.state !== "up") return link.state;
  return WORST_FIRST.find((condition) => link.health.some((hop) => hop.condition === condition));
}

export const isTroubled = (link) => ["warn", "bad"].includes(tone(linkState(link)));
export const switchState = (each) =>
  !each.connected ? "disconnected" : each.in_sync ? "connected" : "out_of_sync";

/** The higher of a link's two directions. */
export function worst(link, field) {
  const values = link.health.map((hop) => hop[field]).filter((value) => value != null);
  return values.length ? Math.max(...values) : null;
}

/** On a large network, only these switches and the links between them. */
export function around(topology, names) {
  if (topology.switches.length <= FEW_SWITCHES || !names.length) return topology;
  const wanted = new Set(names);
  const known = new Map(topology.switches.map((each) => [each.name, each]));
  return {
    ...topology,
    switches: [...wanted].filter((name) => known.has(name)).map((name) => known.get(name)),
    links: topology.links.filter((link) => link.switches.every((name) => wanted.has(name))),
  };
}

function drawLinks(links, at, roomy, marked) {
  const bundles = Map.groupBy(links, (link) => JSON.stringify(link.switches));
  let labelsLeft = DENSE_LABELS;
  const draw = (link, index, { length }) => {
    const [[x1, y1], [x2, y2]] = link.switches.map(at);
    const bend = (18 * (index - (length - 1) / 2)) / (Math.hypot(x2 - x1, y2 - y1) || 1);
    const [x, y] = [(x1 + x2) / 2 - (y2 - y1) * bend, (y1 + y2) / 2 + (x2 - x1) * bend];
    const [state, load] = [linkState(link), worst(link, "load_percent")];
    const halves = [`M${x1} ${y1}L${x} ${y}`, `M${x2} ${y2}L${x} ${y}`];
    const half = (d, side) =>
      h("path.hop", { d, class: tone(link.state === "up" ? link.health[side].condition : state) });
    const troubled = isTroubled(link);
    const label = [
      troubled && words(state),
      load !== null && state !== "down" && number(Math.round(load), "%"),
    ]
      .filter(Boolean)
      .join(" ");
    const width = 7 * label.length + 12;
    const middle = roomy ? y : y - 22; // A short link would be hidden by its own label.
    const target = { key: link.name, href: to("map", { link: link.name }), tabindex: -1 };
    const line = h(
      "a.link",
      { ...target, class: link.name === marked && "marked" },
      h("title", `${link.name}: ${words(state)}`),
      h("path.reach", { d: halves.join("") }),
      halves.map(half),
    );
    const tag =
      label &&
      (roomy || (troubled && labelsLeft-- > 0)) &&
      h(
        "a.label",
        { ...target, class: troubled && tone(state) },
        h("rect", { x: x - width / 2, y: middle - 10, width, height: 20, rx: 10 }),
        h("text", { x, y: middle + 4 }, label),
      );
    return { line, tag };
  };
  return [...bundles.values()].flatMap((bundle) => bundle.map(draw));
}

function drawSwitch(each, [x, y], roomy, named, marked) {
  const state = switchState(each);
  const inside = roomy && each.name.length <= 4;
  const radius = inside ? 17 : roomy ? 11 : 4.5;
  const name = each.name.length > 18 ? `${each.name.slice(0, 17)}…` : each.name;
  return h(
    "a.switch",
    {
      key: each.name,
      href: to("map", { switch: each.name }),
      tabindex: -1,
      class: `${tone(state)} ${marked ? "marked" : ""}`,
    },
    h("title", `${each.name}: ${words(state)}`),
    h("circle", { cx: x, cy: y, r: radius }),
    (roomy || named || marked) &&
      h("text", { x, y: inside ? y + 4.5 : y + radius + 13, class: !inside && "below" }, name),
  );
}

/** A switch's hosts fan out on the side that faces away from its links. */
function drawHosts(hosts, links, at) {
  const fan = ([name, own]) => {
    const [x1, y1] = at(name);
    const ends = links
      .filter((link) => link.switches.includes(name))
      .flatMap((link) => link.switches.map(at));
    const away = Math.atan2(
      ...[y1, x1].map((here, axis) => ends.reduce((sum, end) => sum + here - end[1 - axis], 0)),
    );
    const apart = Math.min(ends.length ? 0.75 : Math.PI, ((ends.length ? 1.1 : 2) * Math.PI) / own.length);
    return own.map((host, index) => {
      const angle = away + apart * (index - (own.length - 1) / 2);
      const [x, y] = [
        Math.round(x1 + 1.25 * HOST_PX * Math.cos(angle)),
        Math.round(y1 + HOST_PX * Math.sin(angle)),
      ];
      return h(
        "g.host",
        h("title", `${[host.mac, ...host.addresses].join(", ")} at ${host.at}`),
        h("line", { x1, y1, x2: x, y2: y }),
        h("rect", { x: x - 5, y: y - 5, width: 10, height: 10, rx: 2.5 }),
        h(
          "text",
          { x, y: y < y1 ? y - 10 : y + 19 },
          (host.name ?? host.addresses[0] ?? host.mac).slice(0, 18),
        ),
      );
    });
  };
  return [...Map.groupBy(hosts, (host) => host.switch)]
    .filter(([, own]) => own.length <= HOSTS_A_SWITCH)
    .map(fan);
}

function move(changes) {
  const within = (value, low, high) => Math.min(high, Math.max(low, value));
  const { zoom, x, y } = { ...view, ...changes };
  view.zoom = within(zoom, 1, 16);
  const edge = view.zoom === 1 ? 0.5 : 0;
  Object.assign(view, { x: within(x, edge, 1 - edge), y: within(y, edge, 1 - edge) });
  redraw();
}

function controls(width, height) {
  const by = (dx, dy) => move({ x: view.x + dx / width / view.zoom, y: view.y + dy / height / view.zoom });
  const arrows = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] };
  return {
    tabindex: 0,
    class: view.zoom > 1 && "zoomed",
    ondragstart: () => false,
    onpointermove(event) {
      if (event.buttons !== 1 || view.zoom === 1) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      by(-event.movementX, -event.movementY);
    },
    onwheel(event) {
      if (!event.ctrlKey) return; // Which is also how a pinch arrives. A plain wheel scrolls the page.
      event.preventDefault();
      move({ zoom: view.zoom * 2 ** (-event.deltaY / 200) });
    },
    onkeydown(event) {
      if (view.zoom === 1 || !arrows[event.key]) return;
      event.preventDefault();
      by(...arrows[event.key]);
    },
  };
}

export const zoomButtons = () => [
  button("Zoom in", () => move({ zoom: view.zoom * 1.6 }), "small"),
  button("Zoom out", () => move({ zoom: view.zoom / 1.6 }), "small"),
];

/** `paths` are `[look, switch names]`, and `marked` is the name of a link or a switch. */
export function map(topology, { paths = [], marked, height, movable, withHosts, name = "map" }) {
  const { switches, links } = topology;
  if (!switches.length) return null;
  const places = layout(
    switches.map((each) => each.name),
    links.map((link) => link.switches),
  );
  const { zoom, x: centreX, y: centreY } = movable ? view : { zoom: 1, x: 0.5, y: 0.5 };
  const drawn = new Map(
    paths
      .filter(([, names]) => names.every((name) => places.has(name)))
      .map((path) => [JSON.stringify(path), path]),
  );
  const named = new Set(
    [...drawn.values()].flatMap(([, names]) => (names.length > 6 ? [names[0], names.at(-1)] : names)),
  );
  for (const each of switches.filter((one) => !one.connected).slice(0, DENSE_LABELS)) named.add(each.name);
  return fitted(name, height, (width) => {
    const hosts =
      withHosts && switches.length <= FEW_SWITCHES && width > 450
        ? topology.hosts.filter((host) => places.has(host.switch))
        : [];
    const margin = hosts.length ? 2 * HOST_PX : 0;
    const [spanX, spanY] = [Math.min(width - 90 - margin, 3 * height) * zoom, (height - 70 - margin) * zoom];
    const roomy = Math.sqrt((spanX * spanY) / switches.length) >= ROOMY_PX;
    const at = (name) => {
      const [x, y] = places.get(name);
      return [Math.round(width / 2 + (x - centreX) * spanX), Math.round(height / 2 + (y - centreY) * spanY)];
    };
    const drawnLinks = drawLinks(links, at, roomy, marked);
    const label = `Map of ${switches.length} switches and ${links.length} links`;
    return h(
      "svg",
      {
        width,
        height,
        role: "group",
        "aria-label": label,
        "data-map": roomy ? "roomy" : "dense",
        ...(movable && controls(width, height)),
      },
      h(
        "g",
        [...drawn.values()].map(([look, names]) =>
          h("polyline.path", { class: look, points: names.map(at).join(" ") }),
        ),
      ),
      h("g", drawHosts(hosts, links, at)),
      h(
        "g",
        drawnLinks.map((each) => each.line),
      ),
      h(
        "g",
        switches.map((each) =>
          drawSwitch(each, at(each.name), roomy, named.has(each.name), each.name === marked),
        ),
      ),
      h(
        "g",
        drawnLinks.map((each) => each.tag),
      ),
    );
  });
}

/** `keys` are `[look, label]`. */
export const mapLegend = (keys) =>
  h(
    "p.legend",
    keys.map(([look, label]) => h("span.key", { class: look }, label)),
  );
