// Charts of what a live model served in each day, week or month.

import { dashed, dates, dots, line, plot, timeOf } from "../charts.js";
import { field, select } from "../controls.js";
import { card, fill, h, numberTable } from "../dom.js";
import { metric, metricKeys, number, percent } from "../format.js";

const NOTABLE_PSI = 0.1;
const marked = { pointRadius: 3 };
const guide = { ...dashed, pointRadius: 0 };

/** A point for each period that has the value. */
const points = (periods, value) =>
  periods
    .map((period) => ({ x: timeOf(period.start), y: value(period) }))
    .filter(({ y }) => y != null);

const axes = (periods, unit, y, yAxis) => ({
  x: `Start of the ${unit}`,
  y,
  xAxis: dates(periods.map(({ start }) => timeOf(start))),
  yAxis,
});

/** The cards for an answer of the route `monitor`. Those that would be empty are left out. */
export const byPeriod = ({ periods, period: unit, metrics }) => [
  drift(periods, unit),
  liveMetrics(periods, unit, metrics?.validation),
  coverage(periods, unit),
];

/** The names of what has drifted: columns, and perhaps the predictions. */
export const whatDrifted = ({ drifted, prediction }) => [
  ...drifted,
  ...(prediction.drifted ? ["the predictions"] : []),
];

function drift(all, unit) {
  const periods = all.filter((period) => period.n_rows > 0);
  if (!periods.length) return null;
  // The PSI of a few rows is large by chance alone, and would dwarf the others.
  const judged = periods.filter((period) => period.enough_rows);
  const alarms = judged.filter(({ drifted }) => drifted.length);
  const worst = (period) => period.max_psi;
  const ofPredictions = (period) => period.prediction.psi;
  const notable = () => NOTABLE_PSI;
  const series = [
    dots("Drifted", points(alarms, worst), "orange", { pointRadius: 6 }),
    line("The furthest column", points(judged, worst), "blue", marked),
    line("Predictions", points(judged, ofPredictions), "grey", marked),
    line("Worth noting", points(judged, notable), "grey", { ...guide, isUnlisted: true }),
  ];
  const servers = new Set(periods.flatMap(({ models }) => models.map((each) => each.model_id)));
  const hasMoved = servers.size > 1;
  const row = (period) => [
    period.start,
    number(period.n_rows),
    period.enough_rows ? whatDrifted(period).join(", ") || "nothing" : "too few rows to tell",
    ...(hasMoved ? [period.models.map(link)] : []),
  ];
  const head = ["From", "Rows", "Drifted", ...(hasMoved ? ["Served by"] : [])];
  const name = `Drift by ${unit}`;
  return card(
    name,
    "The population stability index (PSI) grows as the rows move away from the reference.",
    judged.length > 0 && plot(name, series, axes(judged, unit, "PSI", { min: 0 })),
    h("div.short", numberTable(head, periods.toReversed().map(row))),
  );
}

const link = ({ model_id: id }) => h("div", h("a", { href: `#/models/${id}` }, id.slice(0, 8)));

function liveMetrics(all, unit, validation) {
  const periods = all.filter((period) => period.metrics);
  if (!periods.length) return null;
  const keys = [...new Set(periods.flatMap((period) => metricKeys(period.metrics)))];
  const choice = select(keys.map((key) => [key, metric(key)]));
  const place = h("div.stack");
  const name = `Live metrics by ${unit}`;
  choice.onchange = () => {
    const key = choice.value;
    const live = points(periods, (period) => period.metrics[key]);
    const expected = points(periods, () => validation?.[key]);
    const series = [line("Live", live, "blue", marked)];
    if (expected.length) series.push(line("Validation", expected, "grey", dashed));
    fill(place, plot(name, series, axes(periods, unit, metric(key))));
  };
  choice.onchange();
  const note = "Of the rows that have an outcome, by the time when they were served.";
  return card(name, note, h("div.row", field("Metric", choice)), place);
}

function coverage(all, unit) {
  const periods = all.filter((period) => period.coverage != null);
  if (!periods.length) return null;
  const covered = points(periods, (period) => period.coverage);
  const promised = points(periods, (period) => period.interval);
  const series = [
    line("Covered", covered, "blue", marked),
    line("Asked for", promised, "grey", dashed),
  ];
  const name = `Coverage by ${unit}`;
  const shares = { max: 1, ticks: { callback: (share) => percent(share) } };
  return card(
    name,
    "How often the outcome lay within the interval that was served.",
    plot(name, series, axes(periods, unit, "Share of outcomes", shares)),
  );
}
