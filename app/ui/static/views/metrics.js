// Cards that show sets of metrics, and those by which a classifier is judged.

import { dashed, line, plot } from "../charts.js";
import { card, numberTable } from "../dom.js";
import { apart, metric, metricKeys, number, percent } from "../format.js";

/** Only numbers of like size can share their decimals: a much smaller one would show as 0. */
function areAlike(values) {
  const sizes = values.filter(Boolean).map(Math.abs);
  return Math.max(...sizes) <= 10 * Math.min(...sizes);
}

/** A column for each [name, metrics] that has metrics. */
export function metricsTable(sets) {
  const shown = sets.filter(([, metrics]) => metrics);
  const rows = metricKeys(shown[0][1]).map((key) => {
    const values = shown.map(([, metrics]) => metrics[key]);
    return [metric(key), ...values.map(areAlike(values) ? apart(values) : number)];
  });
  const positives = shown.map(([, metrics]) => String(metrics.positive_class ?? ""));
  if (positives.some(Boolean)) rows.push([metric("positive_class"), ...positives]);
  return numberTable(["Metric", ...shown.map(([name]) => name)], rows);
}

export function calibration(validation) {
  if (!validation?.calibration) return null;
  const points = validation.calibration.map(({ predicted, observed }) => ({
    x: predicted,
    y: observed,
  }));
  const diagonal = [0, 1].map((x) => ({ x, y: x }));
  const series = [
    line("Unseen rows", points, "blue", { pointRadius: 3 }),
    line("Perfect", diagonal, "grey", dashed),
  ];
  const axes = { x: "Predicted probability", y: "Observed rate", xAxis: { text: number } };
  const positive = validation.positive_class ?? "positive";
  const lifts = validation.lift.map((d) => [
    d.decile,
    percent(d.rate),
    number(d.lift),
    percent(d.captured),
  ]);
  return [
    card(
      "Calibration",
      `Whether the probabilities of ${positive} come true as often as they say.`,
      plot("Calibration", series, axes),
    ),
    card(
      "Lift",
      `The unseen rows in tenths, the likeliest to be ${positive} first.`,
      numberTable(["Tenth", "Rate", "Lift", "Positives found"], lifts),
    ),
  ];
}
