// How one row's answer is made up: by column, and by tree. Both charts end in the answer itself.
//
// Each takes `about`: the model, the position of the output to show, and how to write a number.

import { bars, line, plot, wholeNumbers } from "../charts.js";
import { card } from "../dom.js";
import { cell, count, measure, percent, scale, shorten, signed } from "../format.js";

const MOST_BARS = 10;

/** For each link, the answer of output `k`, given the raw scores of all outputs. */
const INVERSE_LINKS = {
  identity: (raw, k) => raw[k],
  log: (raw, k) => Math.exp(raw[k]),
  logit: (raw, k) => 1 / (1 + Math.exp(-raw[k])),
  softmax: (raw, k) => 1 / raw.reduce((sum, score) => sum + Math.exp(score - raw[k]), 0),
  sort: (raw, k) => raw.toSorted((a, b) => a - b)[k],
};

const isProbability = (model) => Boolean(model.classes) || model.task === "multilabel";
const unit = ({ model, output }) => measure(model, output);
const add = (a, b) => a.map((x, k) => x + b[k]);

/** The answer before any of the `steps` [step][output], and after each. */
function answers({ model, output }, start, steps) {
  let raw = [start].flat();
  return [raw, ...steps.map((step) => (raw = add(raw, step)))].map((scores) => {
    const answer = INVERSE_LINKS[model.link](scores, output);
    return isProbability(model) ? Math.min(Math.max(answer, 0), 1) : answer;
  });
}

/** Turns one row's values [item], or [output][item], into [item][output]. */
function byItem(values) {
  const byOutput = Array.isArray(values[0]) ? values : [values];
  return byOutput[0].map((_, i) => byOutput.map((each) => each[i]));
}

/** `row` holds the cells to name beside the columns, and `shap` is the answer of /explain for it. */
export function waterfall(about, row, shap) {
  const { model, output } = about;
  const text = isProbability(model) ? percent : about.text;
  const steps = byItem(shap.values[0]).map((effect, j) => {
    const label = shap.features[j];
    return { label, detail: `= ${shorten(cell(row[label]), 60)}`, effect };
  });
  steps.sort((a, b) => Math.abs(b.effect[output]) - Math.abs(a.effect[output]));
  if (steps.length > MOST_BARS + 1) {
    const rest = steps.splice(MOST_BARS).map(({ effect }) => effect);
    steps.push({ label: count(rest.length, "other column"), effect: rest.reduce(add) });
  }
  if (model.offset) {
    steps.push({
      label: `offset ${model.offset}`,
      effect: [shap.expected_value].flat().fill(shap.offsets[0]),
    });
  }
  const sums = answers(
    about,
    shap.expected_value,
    steps.map(({ effect }) => effect),
  );
  const mark = (label, at, tint = "ink") => ({ label, from: at, to: at, note: text(at), tint });
  const bar = ({ label, detail }, i) => {
    const [from, to] = sums.slice(i);
    return {
      label,
      detail,
      from,
      to,
      note: signed(to - from, text),
      tint: to > from ? "orange" : "blue",
    };
  };
  const [first, last] = model.forecast
    ? ["The usual forecast", "This step"]
    : ["An average row", "This row"];
  const items = [mark(first, sums[0]), ...steps.map(bar), mark(last, sums.at(-1))];
  const notes = [`Each column's SHAP value is added in turn, the largest first.`];
  if (model.link !== "identity" && scale(model, output) !== unit(about))
    notes.push(`They add up as the ${scale(model, output)}, and are shown as the ${unit(about)}.`);
  if (!model.forecast)
    notes.push(
      `The base value, before any tree, is ${text(answers(about, model.base_value, [])[0])}.`,
    );
  if (model.threshold !== null) {
    const answer = (model.targets?.[output] ?? model).classes.at(-1);
    items.push(mark("Threshold", model.threshold, "grey"));
    notes.push(`The answer is ${answer} above the threshold, ${percent(model.threshold)}.`);
  }
  return card("Why, by column", notes.join(" "), bars("Waterfall", items, unit(about)));
}

export function runningSum(about, { base_value: base, offsets, contributions: [parts] }) {
  const start = [base].flat().map((value) => value + (offsets?.[0] ?? 0));
  const points = answers(about, start, byItem(parts)).map((y, x) => ({ x, y }));
  const series = [line("Running sum", points, "blue", { stepped: true })];
  const chart = plot("Running sum by tree", series, {
    x: "Rounds added",
    y: unit(about),
    xAxis: wholeNumbers,
  });
  return card(
    "Why, by tree",
    "It starts from the base value, and adds one leaf of each tree.",
    chart,
  );
}
