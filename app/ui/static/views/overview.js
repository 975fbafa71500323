// How good a model is.

import { ask } from "../api.js";
import { byRound, dots, line, plot, wholeNumbers } from "../charts.js";
import { card, h, table, warnings } from "../dom.js";
import { count, metric, number } from "../format.js";

const MOST_CLASSES = 40;

export async function overview(model, signal) {
  const history = await ask(`models/${model.id}/history`, { signal });
  return [
    warnings(model.warnings),
    h("div.pair", figures(model.metrics), confusion(model), fit(model, history.held_out)),
    h("div.pair", losses(history), settings(model)),
  ];
}

function figures({ train, validation }) {
  if (!train && !validation) return card("Figures", "An imported model comes with none.");
  const sets = [
    ["Validation", validation],
    ["Constant baseline", validation?.baseline],
    ["Training", train],
  ].filter(([, set]) => set);
  const keys = Object.keys(sets[0][1]).filter(
    (k) => k !== "n_rows" && typeof sets[0][1][k] === "number",
  );
  const note = validation
    ? `Validation is on ${count(validation.n_rows, "unseen row")} (${validation.method}). The baseline gives every row the same answer.`
    : "No rows were held out, so these figures flatter the model.";
  const rows = keys.map((key) => [metric(key), ...sets.map(([, set]) => number(set[key]))]);
  return card(
    "Figures",
    note,
    table(["Metric", ...sets.map(([name]) => name)], rows, { numbers: true }),
  );
}

function confusion({ classes, metrics }) {
  const matrix = (metrics.validation ?? metrics.train)?.confusion_matrix;
  if (!matrix) return null;
  if (matrix.length > MOST_CLASSES) {
    return card("Confusion matrix", "Too many classes to draw. It is in the API's metrics.");
  }
  const rows = matrix.map((counts, i) => {
    const total = counts.reduce((a, b) => a + b) || 1;
    return [String(classes[i]), ...counts.map((n) => shaded(n, n / total))];
  });
  const note = `On ${metrics.validation ? "unseen" : "training"} rows. Each column is a predicted class.`;
  return card(
    "Confusion matrix",
    note,
    table(["Actual", ...classes.map(String)], rows, { numbers: true }),
  );
}

function shaded(n, share) {
  const element = h("span.count", number(n));
  element.style.setProperty("--share", share);
  return element;
}

function fit(model, heldOut) {
  if (!heldOut) return null;
  const { actual, predicted } = heldOut;
  const ends = [Math.min(...actual), Math.max(...actual)].map((x) => ({ x, y: x }));
  const series = [
    dots(
      "Rows",
      actual.map((x, i) => ({ x, y: predicted[i] })),
      "blue",
    ),
    line("A perfect fit", ends, "grey", { borderDash: [5, 4] }),
  ];
  const title = "Predicted against actual";
  const chart = plot(title, series, { x: `Actual ${model.target}`, y: "Predicted" });
  return card(title, `${count(actual.length, "unseen row")}.`, chart);
}

function losses({ metric: name, train, validation }) {
  if (!train?.length) return null;
  const series = [line("Training rows", byRound(train), "grey")];
  if (validation) series.push(line("Held-out rows", byRound(validation), "blue"));
  const axes = { x: "Round", y: metric(name), xAxis: wholeNumbers };
  return card("Loss by round", null, plot("Loss by round", series, axes));
}

function settings({ params, chosen }) {
  const text = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
  const rows = (values, origin) =>
    Object.entries(values ?? {})
      .filter(([, value]) => value !== null)
      .map(([key, value]) => [
        key,
        typeof value === "number" ? number(value) : text(value),
        origin,
      ]);
  const all = [...rows(params, "given"), ...rows(chosen, "chosen")];
  return (
    all.length > 0 &&
    card("Settings", null, h("div.short", table(["Setting", "Value", "Origin"], all)))
  );
}
