// Pages describe what they show with `h`; `mount` changes only what differs, so focus, scroll,
// selections and half-typed forms outlive each update. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const shown = new WeakMap();
let draw = null;
let due = false;

const isShown = (child) => child != null && child !== false && child !== "";

/** `h("a.button.small", {href}, ...children)`. Children with a `key` keep their element when they move. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const props = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const { key, ...attributes } = props;
  attributes.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return { tag, key, attributes, children: describe(rest) };
}

// A child that is left out still holds its place, so that its siblings are not mistaken for it.
function describe(children) {
  return children.flatMap((child, place) => {
    if (Array.isArray(child))
      return describe(child).map((each) => ({ ...each, place: `${place}.${each.place}` }));
    return isShown(child) ? [child.tag ? { ...child, place } : { text: String(child), place }] : [];
  });
}

const identity = (node) => `${node.tag}/${node.key === undefined ? node.place : `=${node.key}`}`;

function setAttributes(element, before, after) {
  for (const name of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const value = after[name];
    if (value === before[name] || name === "created") continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name === "value" && element.localName !== "option") element.value = value ?? "";
    else if (name === "style") element.style.cssText = value ?? "";
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

function create(parent, node) {
  if (!node.tag) return document.createTextNode("");
  const drawn = node.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, node.tag) : document.createElement(node.tag);
}

function patch(parent, nodes) {
  // What a password manager or another extension has put there is left alone.
  const ours = [...parent.childNodes].filter((child) => shown.has(child));
  const spare = new Map(ours.map((child) => [identity(shown.get(child)), child]));
  const elements = nodes.map((node) => {
    const element = spare.get(identity(node)) ?? create(parent, node);
    spare.delete(identity(node));
    return element;
  });
  const kept = new Set(elements);
  for (const child of ours) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  elements.forEach((element, index) => {
    const [before, node] = [shown.get(element), nodes[index]];
    shown.set(element, node);
    if (node.tag) {
      setAttributes(element, before?.attributes ?? {}, node.attributes);
      patch(element, node.children);
    } else if (before?.text !== node.text) element.data = node.text;
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
    if (!before && node.attributes?.created) queueMicrotask(() => node.attributes.created(element));
  });
}

export function mount(root, view) {
  draw = () => {
    const focused = document.activeElement;
    patch(root, describe([view()]));
    // Moving an element, as when a table's order changes, takes the focus from it.
    if (focused?.isConnected && document.activeElement === document.body)
      focused.focus({ preventScroll: true });
  };
  draw();
}

/** Any number of calls before the next frame draw once. */
export function redraw() {
  if (due) return;
  due = true;
  const later = document.hidden ? setTimeout : requestAnimationFrame;
  later(() => {
    due = false;
    draw();
  });
}

const widths = new Map();

/** For figures that are drawn in pixels: `figure` gets the width that there is room for. */
export function fitted(name, height, figure) {
  const created = (element) => {
    const observer = new ResizeObserver(([{ contentRect }]) => {
      if (!element.isConnected) return observer.disconnect();
      widths.set(name, Math.floor(contentRect.width));
      redraw();
    });
    observer.observe(element);
  };
  const width = widths.get(name);
  return h("div.fitted", { key: name, created, style: `height:${height}px` }, width ? figure(width) : null);
}
