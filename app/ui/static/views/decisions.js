// What a classifier decides: its confusion matrix, and how that changes with the threshold.

import { ask } from "../api.js";
import { field, numberInput } from "../controls.js";
import { card, failure, fill, h, numberTable, task } from "../dom.js";
import { metric, number, percent, title } from "../format.js";

const MOST_CLASSES = 40;

const sum = (values) => values.reduce((a, b) => a + b);

const isWeighted = (model) => Boolean(model.provenance?.options?.weight);

/** The card of a model's own decisions, or null if it has no classes. */
export function decisions(model) {
  const { validation, train } = model.metrics;
  if (validation?.thresholds) return thresholdCard(model);
  const note = `On ${validation ? "unseen" : "training"} rows.`;
  return confusion(model, (validation ?? train)?.confusion_matrix, note);
}

/** The card of a confusion matrix [actual][predicted]. `note` says which rows it is of. */
export function confusion(model, matrix, note) {
  if (!matrix) return null;
  if (matrix.length > MOST_CLASSES)
    return card("Confusion matrix", "There are too many classes to draw it.");
  return card("Confusion matrix", note, matrixTable(model, matrix));
}

/** Weighted rows are shown as shares, since their sums are no counts. */
function matrixTable(model, matrix) {
  const total = sum(matrix.flat());
  const text = (n) => (isWeighted(model) ? percent(n / total) : number(Math.round(n)));
  const rows = matrix.map((counts, i) => [
    String(model.classes[i]),
    ...counts.map((n) => shaded(text(n), n / (sum(counts) || 1))),
  ]);
  return [
    numberTable(["Actual", ...model.classes.map((label) => `Predicted ${label}`)], rows),
    isWeighted(model) && h("p.faint", "Each cell is a share of the rows' total weight."),
  ];
}

function shaded(text, share) {
  const element = h("span.count", text);
  element.style.setProperty("--share", share);
  return element;
}

/** A box whose `read()` gives a threshold or null, and throws if it holds anything else. */
export function thresholdInput(properties) {
  const input = numberInput("Threshold", properties);
  const readNumber = input.read;
  input.read = () => {
    const value = readNumber();
    if (value === null || (value > 0 && value < 1)) return value;
    throw new Error('"Threshold" takes a probability above 0 and below 1, such as 0.02.');
  };
  return input;
}

/** The confusion matrix at each threshold that validation measured, the model's own among them. */
function matrices(model, positive) {
  const { thresholds, n_rows: total, confusion_matrix: own } = model.metrics.validation;
  const byThreshold = new Map();
  for (const row of thresholds) {
    const hits = (row.precision ?? 0) * row.positive_share;
    const falseAlarms = row.positive_share - hits;
    const shares = [
      [row.accuracy - hits, falseAlarms],
      [1 - row.accuracy - falseAlarms, hits],
    ];
    const counts = shares.map((line) => line.map((share) => Math.max(share, 0) * total));
    // The matrix follows the order of the classes, in which the positive one may come first.
    if (positive === 0) counts.reverse().forEach((line) => line.reverse());
    byThreshold.set(row.threshold, counts);
  }
  if (own) byThreshold.set(model.threshold, own);
  return byThreshold;
}

function figures(matrix, positive) {
  const share = (part, whole) => (whole > 0 ? part / whole : null);
  const hits = matrix[positive][positive];
  const values = {
    precision: share(hits, matrix[0][positive] + matrix[1][positive]),
    recall: share(hits, sum(matrix[positive])),
    accuracy: share(matrix[0][0] + matrix[1][1], sum(matrix.flat())),
  };
  const texts = Object.entries(values).map(([key, value]) => `${metric(key)} ${percent(value)}`);
  return h("p", texts.join(" · "));
}

/** What a binary model would decide at each threshold, and a way to keep any threshold. */
function thresholdCard(model) {
  const positive = model.metrics.validation.positive_class === model.classes[0] ? 0 : 1;
  const measured = matrices(model, positive);
  const stops = [...new Set([...measured.keys(), model.threshold])].sort((a, b) => a - b);
  const slider = h("input", { type: "range", max: stops.length - 1, ariaLabel: "Threshold" });
  const box = thresholdInput({ value: model.threshold });
  const outcome = h("div.stack", { role: "status" });
  const chosen = () => box.read() ?? model.threshold;

  function show() {
    const value = chosen();
    const distances = stops.map((stop) => Math.abs(stop - value));
    slider.value = distances.indexOf(Math.min(...distances));
    slider.ariaValueText = `Threshold ${value}`;
    const matrix = measured.get(value);
    if (matrix) return [matrixTable(model, matrix), figures(matrix, positive)];
    const link = h("a", { href: `#/models/${model.id}/evaluate` }, "Measure it on a file");
    return h("p", `Validation did not measure a threshold of ${value}. `, link, ".");
  }
  function update() {
    try {
      fill(outcome, show());
    } catch (error) {
      fill(outcome, failure(error));
    }
  }
  slider.oninput = () => {
    box.value = stops[slider.valueAsNumber];
    update();
  };
  box.onchange = update;
  update();

  async function copy() {
    const name = `${title(model).slice(0, 170)} at ${chosen()}`;
    const json = { threshold: chosen(), name, tags: model.tags };
    location.hash = `#/models/${(await ask(`models/${model.id}/copy`, { json })).id}`;
  }
  // The button comes before the matrix, whose height changes as the box is left for a click.
  return card(
    "Threshold and confusion matrix",
    `On unseen rows. This model says ${model.classes[1]} above a probability of ${model.threshold}. Precision and recall are those of ${model.classes[positive]}.`,
    h("div.row", field("Threshold", box), slider),
    task(copy, "Copying…", h("button", "Save a copy with this threshold")),
    outcome,
  );
}
