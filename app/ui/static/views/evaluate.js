// Measure a model on a file with known answers: alone, by segment, or against another model.

import { ask } from "../api.js";
import { asOptions, checkbox, field, select } from "../controls.js";
import { card, h, numberTable, warnings } from "../dom.js";
import { apart, count, metric, metricKeys, moment, number, signed, title } from "../format.js";
import { offerAdvice } from "../wording.js";
import { metricsTable } from "./metrics.js";
import { upload } from "./upload.js";

export async function evaluate(model, signal) {
  const query = new URLSearchParams({ task: model.task, status: "ready", limit: 200 });
  const { items } = await ask(`models?${query}`, { signal });
  const others = items.filter(({ id, target }) => id !== model.id && target === model.target);
  const labelled = others.map((other) => [
    other.id,
    `${title(other)} (${moment(other.created_at)})`,
  ]);
  const against = select([["", "No other model"], ...labelled]);
  const by = select([["", "All rows together"], ...divisions(model)]);
  const drop = h("input");

  async function measure(table, signal) {
    const form = {
      against: against.value,
      by: by.value,
      drop_missing_target: drop.checked,
      ...table,
    };
    const answer = await ask(`models/${model.id}/evaluate`, { form, signal });
    const sets = [
      ["This file", answer.metrics],
      ["Validation", model.metrics.validation],
    ];
    const figures = card("Figures", `On ${count(answer.n_rows, "row")}.`, metricsTable(sets));
    return [
      warnings(answer.warnings),
      comparison(answer.against),
      figures,
      segments(answer.by, by.selectedOptions[0].text),
    ];
  }
  offerAdvice({ drop_missing_target: "tick “Drop the rows that have no target”" });
  const chooser = upload(`Choose rows that hold ${model.target}`, "Measuring…", measure);
  const controls = [
    field("Compare with", against),
    field("Segment by", by),
    !model.forecast && checkbox("Drop the rows that have no target", drop),
  ];
  return [h("div.row", { onchange: chooser.refresh }, controls), chooser];
}

/** What a model's figures can be divided by, as [value, label] pairs. */
function divisions({ features, forecast }) {
  const categories = features.filter(({ type }) => type === "category").map(({ name }) => name);
  if (!forecast) return asOptions(categories);
  const { series, time, known_ahead: ahead, fixed = [] } = forecast;
  const columns = [...series, time, ...ahead, ...fixed];
  const others = [["step", "Steps ahead"]];
  if (series.length > 1) others.push(["series", "Series"]);
  return [...others.filter(([name]) => !columns.includes(name)), ...asOptions(columns)];
}

function comparison(against) {
  if (!against) return null;
  const rows = Object.entries(against.metrics).map(([key, each]) => {
    const text = apart([each.value, each.against_value]);
    const [low, high] = each.interval ?? [];
    const interval = each.interval ? `${signed(low, text)} to ${signed(high, text)}` : "–";
    const verdict = low > 0 ? "higher" : high < 0 ? "lower" : "no clear difference";
    return [metric(key), text(each.value), text(each.against_value), interval, verdict];
  });
  const head = [
    "Metric",
    "This model",
    "The other",
    "95% interval of the difference",
    "This model's is",
  ];
  return card("Comparison", "Both models on the same rows.", numberTable(head, rows));
}

function segments(by, column) {
  if (!by) return null;
  const keys = metricKeys(by[0].metrics);
  const rows = by.map(({ value, n_rows: nRows, metrics }) => [
    value ?? "missing",
    number(nRows),
    ...keys.map((key) => number(metrics[key])),
  ]);
  return card("By segment", null, numberTable([column, "Rows", ...keys.map(metric)], rows));
}
