// The segments of an evaluation: a choice of their column, and each one's figures.

import { ask } from "../api.js";
import { bars } from "../charts.js";
import { asOptions, select } from "../controls.js";
import { card, fill, h, numberTable } from "../dom.js";
import { apart, metric, metricKeys, number, percent } from "../format.js";

const MOST_DRAWN = 12;
const RATES = [
  ["selection_rate", "Selection rate"],
  ["false_positive_rate", "False positive rate"],
  ["false_negative_rate", "False negative rate"],
];

/**
 * A list of what the figures can be divided by. `addColumnsOf(table)` adds a file's other columns,
 * since the groups that a reviewer asks about are often no input of the model.
 */
export function segmentChoice(model) {
  const own = [["", "All rows together"], ...divisions(model)];
  const list = select(own);
  let inspected = {};
  list.addColumnsOf = async (table, signal) => {
    const reading = JSON.stringify(table);
    if (table.file === inspected.file && reading === inspected.reading) return;
    // A file that cannot be read is refused by the call that measures it.
    const answer = await ask("tables/inspect", { form: table, signal }).catch(() => null);
    if (!answer) return;
    inspected = { file: table.file, reading };
    const listed = new Set(own.map(([value]) => value));
    const others = answer.columns.map(({ name }) => name).filter((name) => !listed.has(name));
    const chosen = list.value;
    fill(list, ...select([...own, ...asOptions(others)]).children);
    list.value = listed.has(chosen) || others.includes(chosen) ? chosen : "";
  };
  return list;
}

/** What any table of a model can be divided by, as [value, label] pairs. */
function divisions({ features, forecast }) {
  const inputs = features.filter(({ type }) => type !== "text").map(({ name }) => name);
  if (!forecast) return asOptions(inputs);
  const { series, time, known_ahead: ahead, fixed = [] } = forecast;
  const columns = [...series, time, ...ahead, ...fixed];
  const others = [["step", "Steps ahead"]];
  if (series.length > 1) others.push(["series", "Series"]);
  return [...others.filter(([name]) => !columns.includes(name)), ...asOptions(columns)];
}

const nameOf = ({ value }) => String(value ?? "missing");

/** The cards for the segments of a column. */
export function segments(model, by, column) {
  if (!by) return null;
  return [means(model, by, column), rates(by, column), metrics(by, column)];
}

/** A segment's figure, with its interval if it has one. */
function withInterval(segment, key, text) {
  const interval = segment.intervals?.[key];
  const range = interval && h("div.faint", interval.map((end) => text(end)).join(" to "));
  return [text(segment[key]), range];
}

function means({ classes }, by, column) {
  const keys = ["mean_actual", "mean_predicted"];
  const known = by.filter((segment) => keys.every((key) => segment[key] != null));
  if (!known.length) return null;
  const text = classes ? percent : apart(known.flatMap((each) => keys.map((key) => each[key])));
  const bar = (segment, detail, to, tint) => {
    return { label: nameOf(segment), detail, from: 0, to, note: text(to), tint };
  };
  const items = known.flatMap((segment) => [
    bar(segment, "actual", segment.mean_actual, "orange"),
    bar(segment, "predicted", segment.mean_predicted, "blue"),
  ]);
  const rows = by.map((segment) => [
    nameOf(segment),
    number(segment.n_rows),
    ...keys.map((key) => withInterval(segment, key, text)),
  ]);
  return card(
    "Actual against predicted",
    "Each segment's means, with their 95% intervals.",
    known.length <= MOST_DRAWN && bars("Actual against predicted", items, "Mean"),
    numberTable([column, "Rows", "Actual", "Predicted"], rows),
  );
}

function rates(by, column) {
  if (by.every((segment) => segment.selection_rate == null)) return null;
  const rows = by.map((segment) => [
    nameOf(segment),
    ...RATES.map(([key]) => withInterval(segment, key, percent)),
  ]);
  return card(
    "Rates by segment",
    "How often the model answers with the positive class, and how often it errs each way, with 95% intervals.",
    numberTable([column, ...RATES.map(([, label]) => label)], rows),
  );
}

function metrics(by, column) {
  // A segment of one class has no AUC, but the others do.
  const keys = [...new Set(by.flatMap((segment) => metricKeys(segment.metrics)))];
  const rows = by.map((segment) => [
    nameOf(segment),
    number(segment.n_rows),
    ...keys.map((key) => number(segment.metrics[key])),
  ]);
  return card("By segment", null, numberTable([column, "Rows", ...keys.map(metric)], rows));
}
