// Line drawings on a grid of 20 by 20.

import { h } from "../core/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const PATHS = {
  overview: "M2 11h3.5l2.5-7 4 12 2.5-5H18",
  map: `${ring(4.5, 10, 2)}${ring(15, 4.5, 2)}${ring(15, 15.5, 2)}M6.3 9l6.9-3.6M6.3 11l6.9 3.6`,
  incidents: "M10 3l8 13.5H2zM10 8.5v3.5M10 14.2v.1",
  remediations: "M2.5 15h4c4 0 2-9 6.5-9h4M14.5 3l3 3-3 3M13 15h4.5",
  silences: "M4 14.5h12l-1.5-2.5V8a4.5 4.5 0 0 0-9 0v4zM8.5 17.2h3M3 3l14 14.5",
  maintenance: "M2.5 17h15M5 17l4-14h2l4 14M7.4 8.5h5.2M6.2 12.8h7.6",
  model: `${ring(10, 10, 7.5)}${ring(10, 10, 3.8)}M10 10v.1`,
  history: `${ring(10, 10, 7.5)}M10 5.5V10l3 2`,
  theme: "M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z",
  keys: "M2 5h16v10H2zM5.5 8.3h.1M8.5 8.3h.1M11.5 8.3h.1M14.5 8.3h.1M6.5 12h7",
  leave: "M8 3.5H3.5v13H8M8 10h9.5M14 6.5l3.5 3.5-3.5 3.5",
};

export const logo = () => h("img", { src: new URL("../icon.svg", import.meta.url).href, alt: "" });
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
