// Cards that show sets of metrics, and those by which a classifier is judged.

import { ask } from "../api.js";
import { dashed, line, plot } from "../charts.js";
import { card, fill, h, numberTable, task } from "../dom.js";
import { apart, metric, metricKeys, number, percent, title } from "../format.js";

const MOST_CLASSES = 40;

/** A column for each [name, metrics] that has metrics. */
export function metricsTable(sets) {
  const shown = sets.filter(([, metrics]) => metrics);
  const rows = metricKeys(shown[0][1]).map((key) => {
    const values = shown.map(([, metrics]) => metrics[key]);
    return [metric(key), ...values.map(apart(values))];
  });
  const positives = shown.map(([, metrics]) => String(metrics.positive_class ?? ""));
  if (positives.some(Boolean)) rows.push([metric("positive_class"), ...positives]);
  return numberTable(["Metric", ...shown.map(([name]) => name)], rows);
}

export function confusion({ classes, metrics }) {
  const matrix = (metrics.validation ?? metrics.train)?.confusion_matrix;
  if (!matrix) return null;
  if (matrix.length > MOST_CLASSES)
    return card("Confusion matrix", "There are too many classes to draw it.");
  const note = `On ${metrics.validation ? "unseen" : "training"} rows.`;
  return card("Confusion matrix", note, matrixTable(classes, matrix));
}

function matrixTable(classes, matrix) {
  const rows = matrix.map((counts, i) => {
    const total = counts.reduce((a, b) => a + b) || 1;
    return [String(classes[i]), ...counts.map((n) => shaded(n, n / total))];
  });
  return numberTable(["Actual", ...classes.map((label) => `Predicted ${label}`)], rows);
}

function shaded(n, share) {
  const element = h("span.count", number(n));
  element.style.setProperty("--share", share);
  return element;
}

/** What a binary model would decide at each threshold, and a way to keep one of them. */
export function threshold(model) {
  const { thresholds, n_rows: total } = model.metrics.validation;
  const positive = model.metrics.validation.positive_class ?? model.classes[1];
  const distances = thresholds.map((row) => Math.abs(row.threshold - model.threshold));
  const value = distances.indexOf(Math.min(...distances));
  const slider = h("input", {
    type: "range",
    max: thresholds.length - 1,
    value,
    ariaLabel: "Threshold",
  });
  const [position, decisions] = [h("strong", { role: "status" }), h("div.stack")];
  slider.oninput = () => {
    const row = thresholds[slider.valueAsNumber];
    const hits = (row.precision ?? 0) * row.positive_share;
    const [falseAlarms, rejections] = [row.positive_share - hits, row.accuracy - hits];
    const shares = [
      [rejections, falseAlarms],
      [1 - row.accuracy - falseAlarms, hits],
    ];
    const counts = shares.map((line) => line.map((share) => Math.abs(Math.round(share * total))));
    // The matrix follows the order of the classes, in which the positive one may come first.
    if (positive === model.classes[0]) counts.reverse().forEach((line) => line.reverse());
    const figures = ["precision", "recall", "accuracy"].map(
      (key) => `${metric(key)} ${percent(row[key])}`,
    );
    position.textContent = slider.ariaValueText = `Threshold ${row.threshold}`;
    fill(decisions, matrixTable(model.classes, counts), h("p", figures.join(" · ")));
  };
  slider.oninput();
  async function copy() {
    const { threshold } = thresholds[slider.valueAsNumber];
    const json = {
      threshold,
      name: `${title(model).slice(0, 180)} at ${threshold}`,
      tags: model.tags,
    };
    location.hash = `#/models/${(await ask(`models/${model.id}/copy`, { json })).id}`;
  }
  return card(
    "Threshold and confusion matrix",
    `On unseen rows. This model says ${model.classes[1]} above a probability of ${model.threshold}. Precision and recall are those of ${positive}.`,
    h("div.row.spread", position, slider),
    decisions,
    task(copy, "Copying…", h("button", "Save a copy with this threshold")),
  );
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
