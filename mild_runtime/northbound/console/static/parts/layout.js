// Where switches go on the map: stress majorisation from a classical scaling, so that distance
// on the page follows distance in hops. The same network always gets the same picture.

const WORK = 6e6; // Pairs of switches looked at in all, which bounds the time on a large network.

function hopCounts(size, edges) {
  const neighbours = Array.from({ length: size }, () => []);
  for (const [a, b] of edges) {
    neighbours[a].push(b);
    neighbours[b].push(a);
  }
  const rows = neighbours.map((_, start) => {
    const row = new Float64Array(size).fill(-1);
    const queue = [start];
    row[start] = 0;
    for (const node of queue) {
      for (const next of neighbours[node]) {
        if (row[next] >= 0) continue;
        row[next] = row[node] + 1;
        queue.push(next);
      }
    }
    return row;
  });
  const apart = 1 + rows.reduce((most, row) => Math.max(most, ...row), 0);
  return rows.map((row) => row.map((hops) => (hops < 0 ? apart : hops)));
}

function dot(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

function centred(vector) {
  const mean = vector.reduce((sum, value) => sum + value, 0) / vector.length;
  return vector.map((value) => value - mean);
}

/** The direction in which the switches lie furthest apart, by power iteration, at right angles to `other`. */
function axis(squares, other) {
  let vector = centred(Float64Array.from(squares, (_, i) => Math.sin(1 + i * (other ? 2.4 : 1.1))));
  for (let round = 0; round < 20; round++) {
    const next = centred(Float64Array.from(squares, (row) => -dot(row, vector)));
    const overlap = other ? dot(next, other) : 0;
    vector = next.map((value, i) => value - overlap * (other?.[i] ?? 0));
    const length = Math.sqrt(dot(vector, vector)) || 1;
    vector = vector.map((value) => value / length);
  }
  return vector;
}

function relax(xs, ys, hops) {
  for (let i = 0; i < xs.length; i++) {
    let [x, y, total] = [0, 0, 0];
    for (let j = 0; j < xs.length; j++) {
      if (i === j) continue;
      const dx = xs[i] - xs[j];
      const dy = ys[i] - ys[j];
      const weight = 1 / (hops[i][j] * hops[i][j]);
      const stretch = hops[i][j] / (Math.sqrt(dx * dx + dy * dy) || 1);
      x += weight * (xs[j] + stretch * dx);
      y += weight * (ys[j] + stretch * dy);
      total += weight;
    }
    if (total) [xs[i], ys[i]] = [x / total, y / total];
  }
}

/** From 0 to 1. An axis along which the network is thin, as a chain is, stays thin. */
function spread(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return values.map((value) => 0.5 + (value - (low + high) / 2) / Math.max(1, high - low));
}

function place(names, pairs) {
  const index = new Map(names.map((name, i) => [name, i]));
  const hops = hopCounts(
    names.length,
    pairs.map((pair) => pair.map((name) => index.get(name))),
  );
  const squares = hops.map((row) => row.map((each) => each * each));
  const first = axis(squares);
  // The nudge parts switches that have the same neighbours.
  const [xs, ys] = [first, axis(squares, first)].map((values, k) =>
    values.map((value, i) => value + 1e-3 * Math.sin(i * (7 + k))),
  );
  for (let round = Math.min(200, Math.max(5, WORK / names.length ** 2)); round > 0; round--)
    relax(xs, ys, hops);
  // Turned so that the way from the first switch to the one furthest from it runs left to right.
  const far = hops[0].indexOf(Math.max(...hops[0]));
  const angle = Math.atan2(ys[far] - ys[0], xs[far] - xs[0]);
  const across = spread(xs.map((x, i) => x * Math.cos(angle) + ys[i] * Math.sin(angle)));
  const down = spread(xs.map((x, i) => ys[i] * Math.cos(angle) - x * Math.sin(angle)));
  const flip = down[1] > down[0];
  return new Map(names.map((name, i) => [name, [across[i], flip ? 1 - down[i] : down[i]]]));
}

let last = {};

/** Each name's `[x, y]`, both from 0 to 1. */
export function layout(names, pairs) {
  const shape = JSON.stringify([names, pairs]);
  if (last.shape !== shape) last = { shape, places: place(names, pairs) };
  return last.places;
}
