// An intent's history, drawn. A `span` is `{since, until, events}`.

import { exact, measured, percent } from "../core/format.js";
import { chart } from "./chart.js";

const points = (history, column) => history?.times.map((time, index) => [time, history[column][index]]) ?? [];

export function valueChart({ name, kpi, unit, comparison, limit }, history, span) {
  const format = (value) => measured({ value, limit, unit });
  const series = [{ name, points: points(history, "value") }];
  return (
    kpi &&
    chart({
      ...span,
      title: kpi,
      series,
      format,
      limit: [limit, `objective ${comparison} ${exact(limit, unit)}`],
      height: 180,
      waiting: !history,
    })
  );
}

export function forecastCharts(intents, histories, span) {
  if (!histories.some((each) => each?.risk.some((risk) => risk !== null))) return null;
  const lines = (column) =>
    intents.map(({ name }, colour) => ({ name, colour, points: points(histories[colour], column) }));
  const thresholds = new Set(intents.map((each) => each.forecast?.threshold));
  const [threshold] = thresholds;
  const limit = thresholds.size === 1 && threshold != null ? [threshold, "alerts from here"] : null;
  const common = { ...span, share: true, format: percent };
  return [
    chart({ ...common, title: "Risk", series: lines("risk"), limit }),
    chart({ ...common, title: "Gate: where it shows first", series: lines("gate") }),
  ];
}
