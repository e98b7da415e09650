// Numbers, times and names in words.

export const NONE = "–";

const MOST_DIGITS = 8;
const remembered =
  (make, made = {}) =>
  (key) =>
    (made[key] ??= make(key));
const toDigits = (notation) => (digits) =>
  new Intl.NumberFormat("en", { notation, maximumSignificantDigits: digits });
const significant = remembered(toDigits("standard"));
const compact = remembered(toDigits("compact"));
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const day = { month: "short", day: "numeric" };
const formats = {
  second: new Intl.DateTimeFormat("en", { ...time, second: "2-digit" }),
  minute: new Intl.DateTimeFormat("en", time),
  day: new Intl.DateTimeFormat("en", day),
  full: new Intl.DateTimeFormat("en", { ...day, ...time, second: "2-digit" }),
};

/** Three digits by default, and never fewer than the whole part has. */
export function number(value, unit, digits = 3) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  const rounded =
    size >= 1e6 ? compact(Math.max(4, digits)) : size >= 10 ** digits ? whole : significant(digits);
  const text =
    size && size < 1e-4 ? Number(value.toPrecision(digits)).toExponential() : rounded.format(value);
  return unit ? `${text}${unit === "%" ? "" : " "}${unit}` : text;
}

export const exact = (value, unit) => number(value, unit, MOST_DIGITS);

/** As precise as its limit, and more so where rounding would hide which side it is on. */
export function measured({ value, limit, unit }) {
  const side = (each) => Math.sign(each - limit);
  let digits = Math.min(MOST_DIGITS, Math.max(3, (limit ?? 0).toExponential().replace(/e.*|\D/g, "").length));
  while (
    value != null &&
    limit != null &&
    digits < MOST_DIGITS &&
    side(value.toPrecision(digits)) !== side(value)
  )
    digits++;
  return number(value, unit, digits);
}

export const percent = (share) => (share == null ? NONE : `${Math.round(100 * share)}%`);

export function rate(bits) {
  if (bits == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bits)) / 3));
  return `${number(bits / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}bit/s`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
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
export const count = (amount, one, many = `${one}s`) =>
  `${whole.format(amount)} ${amount === 1 ? one : many}`;
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The controller's reasons may start with a name, whose case is kept. */
export const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);

export function causeTitle({ kind, name, condition }) {
  if (kind === "unclear") return "The cause is unclear";
  return kind === "link" ? `Link ${name} is ${condition ?? "the cause"}` : `Intent ${name} is the cause`;
}
