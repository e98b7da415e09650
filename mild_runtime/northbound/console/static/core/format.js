// Numbers, times and names in words.

export const NONE = "–";

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const day = { month: "short", day: "numeric" };
const formats = {
  second: new Intl.DateTimeFormat("en", { ...time, second: "2-digit" }),
  minute: new Intl.DateTimeFormat("en", time),
  day: new Intl.DateTimeFormat("en", day),
  full: new Intl.DateTimeFormat("en", { ...day, ...time, second: "2-digit" }),
};

export function number(value, unit) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  const format = size >= 1e6 ? compact : size >= 100 ? whole : threeDigits;
  const digits = size && size < 1e-3 ? value.toExponential(1) : format.format(value);
  return unit ? `${digits}${unit === "%" ? "" : " "}${unit}` : digits;
}

export const percent = (share) => (share == null ? NONE : `${Math.round(100 * share)}%`);

export function rate(bits) {
  if (bits == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bits)) / 3));
  return `${number(bits / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}bit/s`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.round(Math.max(0, seconds) / size)} ${unit}`;
}

export function timeRange(range) {
  if (!range) return NONE;
  const [least, most] = range.map(duration);
  if (!range[0] || least === most) return range[0] ? most : `under ${most}`;
  const [amount, unit] = least.split(" ");
  return `${most.endsWith(unit) ? amount : least} to ${most}`;
}

export const naturally = new Intl.Collator("en", { numeric: true }).compare;
export const clock = (seconds, precision = "second") => formats[precision].format(seconds * 1000);
export const count = (amount, one, many = `${one}s`) => `${whole.format(amount)} ${amount === 1 ? one : many}`;
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The controller's reasons may start with a name, whose case is kept. */
export const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);

export function causeTitle({ kind, name, condition }) {
  if (kind === "unclear") return "The cause is unclear";
  return kind === "link" ? `Link ${name} is ${condition ?? "the cause"}` : `Intent ${name} is the cause`;
}
