// The map, with the facts of whatever is picked on it, and every link as a table.

import { list } from "../core/data.js";
import { h } from "../core/dom.js";
import { count, naturally, NONE, number, rate, words } from "../core/format.js";
import { allIntents } from "../core/intents.js";
import { filter, parameter } from "../core/route.js";
import { select } from "../parts/dialog.js";
import {
  isTroubled,
  linkState,
  map,
  mapLegend,
  readTopology,
  switchState,
  worst,
  zoomButtons,
} from "../parts/map.js";
import { paged, searchBox } from "../parts/paging.js";
import { planButton } from "../parts/plan.js";
import {
  actions,
  badge,
  card,
  empty,
  facts,
  heading,
  intentLink,
  intentLinks,
  link,
  loading,
  meter,
  muted,
  table,
  tone,
} from "../parts/widgets.js";
import { isUnderWay, maintenanceButton } from "./maintenance.js";

const LEGEND = [
  ["good", "Healthy"],
  ["warn", "Congested, slow or lossy"],
  ["bad", "Down"],
  ["plain", "Unknown"],
];
const SEVERITY = ["bad", "warn", "info", "plain", "good"];

const toLink = (each) => link("map", each.name, { link: each.name });
const toSwitch = (name) => link("map", name, { switch: name });
const linkLoad = (each) => worst(each, "load_percent");

function linkCard(picked, intents) {
  const direction = (hop, side) =>
    h(
      "div",
      h(
        "h3",
        toSwitch(picked.switches[side]),
        " → ",
        toSwitch(picked.switches[1 - side]),
        " ",
        badge(hop.condition),
      ),
      facts([
        [
          "Traffic",
          `${rate(hop.bits_per_second)}${hop.capacity ? ` of ${rate(hop.capacity)}` : ", capacity unknown"}`,
        ],
        ["Delay", `${number(hop.delay_ms, "ms")}, jitter ${number(hop.jitter_ms, "ms")}`],
        ["Loss", number(hop.loss_percent, "%")],
      ]),
    );
  return card(
    `Link ${picked.name}`,
    { aside: badge(linkState(picked)) },
    picked.health.map(direction),
    facts([
      [
        "Intents",
        intentLinks(intents.filter((each) => each.links.includes(picked.name)).map((each) => each.name)),
      ],
    ]),
    actions(maintenanceButton(picked.name), planButton({ link: picked.name })),
  );
}

function switchCard(picked, { links, hosts }, intents) {
  const own = hosts.filter((host) => host.switch === picked.name);
  const host = (each) =>
    h("div", [each.name, each.addresses[0] ?? each.mac].filter(Boolean).join(" "), muted(` at ${each.at}`));
  const crossing = intents.filter((each) => each.paths.some((path) => path.includes(picked.name)));
  const rows = [
    ["Datapath id", picked.dpid],
    picked.fault && ["Fault", picked.fault],
    [
      "Supports",
      [picked.has_meters && "meters", picked.has_failover_groups && "failover groups"]
        .filter(Boolean)
        .join(", ") || "neither meters nor failover groups",
    ],
    [
      "Links",
      links.filter((each) => each.switches.includes(picked.name)).map((each) => h("div", toLink(each))),
    ],
    [
      "Hosts",
      own.length
        ? [own.slice(0, 20).map(host), own.length > 20 && muted(`and ${own.length - 20} more`)]
        : muted("none"),
    ],
    ["Intents", intentLinks(crossing.map((each) => each.name))],
  ];
  return card(
    `Switch ${picked.name}`,
    { aside: badge(switchState(picked)) },
    facts(rows),
    actions(maintenanceButton(picked.name)),
  );
}

function intentCard({ name, paths, links: names }, { links }) {
  const along = ({ switches: [a, b] }) => paths.flat().indexOf(a) + paths.flat().indexOf(b);
  const row = (each) => h("div", toLink(each), h("span"), badge(linkState(each)));
  return card(
    "Path",
    { aside: intentLink(name) },
    paths.length ? paths.map((path) => h("p", path.join(" → "))) : muted("No path is known for it."),
    h(
      "div.standings",
      links
        .filter((each) => names.includes(each.name))
        .sort((a, b) => along(a) - along(b))
        .map(row),
    ),
  );
}

function troubleCard({ switches, links }) {
  const drained = list("maintenance", { every: 10 })?.filter(isUnderWay) ?? [];
  const rows = [
    ...drained.map((each) => [link("maintenance", each.target), "maintenance"]),
    ...switches
      .filter((each) => switchState(each) !== "connected")
      .map((each) => [toSwitch(each.name), switchState(each)]),
    ...links.filter(isTroubled).map((each) => [toLink(each), linkState(each)]),
  ];
  return card(
    "Trouble",
    {},
    rows.length
      ? [
          h(
            "div.standings",
            rows.slice(0, 12).map(([name, state]) => h("div", name, h("span"), badge(state))),
          ),
          rows.length > 12 && muted(`and ${rows.length - 12} more`),
        ]
      : empty("None is seen", "Pick a link, a switch or an intent for its details."),
  );
}

const LINK_COLUMNS = [
  ["Link", toLink, "name"],
  ["State", (each) => badge(linkState(each)), "state"],
  [
    "Load",
    (each) =>
      linkLoad(each) === null
        ? muted(NONE)
        : h(
            "span.gauge",
            meter(linkLoad(each) / 100, isTroubled(each) ? "warn" : "info"),
            `${Math.round(linkLoad(each))}%`,
          ),
  ],
  ["Traffic", (each) => rate(worst(each, "bits_per_second")), "number"],
  ["Delay", (each) => number(worst(each, "delay_ms"), "ms"), "number"],
  ["Loss", (each) => number(worst(each, "loss_percent"), "%"), "number"],
];

function linksCard(links) {
  const part = parameter("q").trim().toLowerCase();
  const rank = (each) => SEVERITY.indexOf(tone(linkState(each)));
  const [rows, pager] = paged(
    links
      .filter((each) => `${each.name} ${words(linkState(each))}`.toLowerCase().includes(part))
      .sort((a, b) => rank(a) - rank(b)),
  );
  const none = empty(part ? "No link fits the filter" : "No links have been found");
  return card(
    "Links, by their worse direction",
    { aside: searchBox("Filter links"), look: "flush" },
    table(LINK_COLUMNS, rows, none, (each) => each.name),
    pager,
  );
}

export function network() {
  const [topology, intents] = [readTopology(), allIntents() ?? []];
  if (!topology) return [heading("Map"), loading()];
  const { switches, links, hosts } = topology;
  if (!switches.length) {
    const help = "Point a switch at the controller, and it appears here with its links and hosts:";
    return [
      heading("Map"),
      card(
        "Network",
        {},
        empty("No switch has connected", help),
        h("pre.example", "ovs-vsctl set-controller BRIDGE tcp:127.0.0.1:6653"),
      ),
    ];
  }
  const named = (kind, all) => all.find((each) => each.name === parameter(kind));
  const [pickedLink, pickedSwitch, pickedIntent] = [
    named("link", links),
    named("switch", switches),
    named("intent", intents),
  ];
  const options = [
    ["", "Path of…"],
    ...intents
      .map(({ name }) => name)
      .sort(naturally)
      .map((name) => [name, name]),
  ];
  const onchange = (event) => filter({ intent: event.target.value, link: "", switch: "" });
  const picker = select("intent", options, parameter("intent"), {
    onchange,
    "aria-label": "Intent",
    value: pickedIntent?.name ?? "",
  });
  const paths = (pickedIntent?.paths ?? []).map((names) => ["suggested", names]);
  const height = innerWidth < 760 ? 320 : switches.length <= 12 ? 440 : Math.max(440, innerHeight - 270);
  return [
    heading(
      "Map",
      `${count(switches.length, "switch", "switches")} · ${count(links.length, "link")} · ${count(hosts.length, "host")} · ${topology.forwarding} forwarding`,
    ),
    h(
      "div.columns.lopsided",
      card(
        "Network",
        { aside: actions(picker, zoomButtons()) },
        map(topology, {
          paths,
          marked: (pickedLink ?? pickedSwitch)?.name,
          height,
          movable: true,
          withHosts: true,
        }),
        mapLegend([...LEGEND, ...(pickedIntent ? [["suggested", pickedIntent.name]] : [])]),
      ),
      pickedLink
        ? linkCard(pickedLink, intents)
        : pickedSwitch
          ? switchCard(pickedSwitch, topology, intents)
          : pickedIntent
            ? intentCard(pickedIntent, topology)
            : troubleCard(topology),
    ),
    linksCard(links),
  ];
}
