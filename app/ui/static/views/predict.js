// Try one row, and see why it gets its answer.

import { ask } from "../api.js";
import { line, plot } from "../charts.js";
import { byPosition, field, levelInput, numberInput, select } from "../controls.js";
import { card, fill, h, load, remembered, table, warnings } from "../dom.js";
import { apart, cell, measure, outputs, percent } from "../format.js";
import { currentKey } from "../key.js";
import { runningSum, waterfall } from "./reasons.js";

const COVERAGE = 0.9;
const TYPING_MILLISECONDS = 250;
const CURVE_POINTS = 50;

export async function predict(model, signal) {
  const { importance } = await ask(`models/${model.id}/importance`, { signal });
  const byName = new Map(model.features.map((feature) => [feature.name, feature]));
  const features = importance.map(({ feature, typical }) => ({ ...byName.get(feature), typical }));
  if (model.offset) features.push({ name: model.offset, type: "number", typical: 0 });
  const typed = remembered(`row of ${model.id}`);
  const earlier = typed.get();
  const controls = features.map((each, i) =>
    control(each, earlier?.[i] ?? String(each.typical ?? "")),
  );
  const result = h("div.stack");
  const run = () =>
    load(result, async (signal) => {
      typed.set(controls.map((each) => each.value ?? each.read()));
      const cells = controls.map((each) => (each.read ? each.read() : each.value));
      const row = features.map(({ name, unit }, i) => [name, asSent(cells[i], unit)]);
      return explained(model, Object.fromEntries(row), signal);
    });
  let timer = null;
  function oninput() {
    result.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(run, TYPING_MILLISECONDS);
  }
  const fields = features.map(({ name }, i) => field(name, controls[i]));
  run();
  const note = "The most important column is first. An empty field is a missing value.";
  return h("div.beside", card("A row", note, h("div.scroll.record", { oninput }, fields)), result);
}

/** A column of percents takes a bare number only if it is plainly a fraction. */
function asSent(value, unit) {
  if (value === "") return null;
  return unit === "%" && Math.abs(value) >= 1 ? `${(100 * value).toFixed(4)}%` : value;
}

function control({ name, type, levels, range }, value) {
  if (type === "category") return levelInput(name, levels, value);
  if (type === "text") return h("textarea", { value, rows: 3 });
  const title = range ? `In training: ${range.map(cell).join(" to ")}` : "";
  return type === "number" ? numberInput(name, { value, title }) : h("input", { value, title });
}

/** Whether a model has intervals, and enough held-out rows to vouch for this coverage. */
export const canCover = (model, coverage) =>
  model.has_intervals && model.metrics.validation?.n_rows >= Math.round(1 / (1 - coverage));

/** For each output, a function that writes its numbers. Each target has digits of its own. */
function writers(model, { predictions: [value], intervals }, { expected_value: expected }) {
  const isNumber = model.link === "identity" && !model.classes;
  if (model.targets) return value.map((each, k) => apart([each, isNumber && expected[k]]));
  const text = apart([value, intervals?.[0], isNumber && expected].flat());
  return model.outputs.map(() => text);
}

async function explained(model, row, signal) {
  const request = { data: [row], contributions: "trees" };
  if (canCover(model, COVERAGE)) request.interval = COVERAGE;
  const times = model.durations && evenly(...model.durations);
  const top = model.features.some(({ type }) => type === "text") ? model.features.length : null;
  const trial = { ...request, times, monitor: false }; // a made-up row must not count as served
  const [prediction, shap] = await Promise.all([
    ask(`models/${model.id}/predict`, { json: trial, signal }),
    ask(`models/${model.id}/explain`, { json: { data: [row], top }, signal }),
  ]);
  const names = outputs(model);
  const output = select(byPosition(names ?? [""]));
  if (names && model.classes)
    output.selectedIndex = model.classes.indexOf(prediction.predictions[0]);
  const charts = h("div.stack");
  const texts = writers(model, prediction, shap);
  output.onchange = () => {
    const about = { model, output: output.selectedIndex, text: texts[output.selectedIndex] };
    fill(charts, waterfall(about, row, shap), runningSum(about, prediction));
  };
  output.onchange();
  const summary = h(
    "div.row.spread",
    model.targets ? answersByTarget(model, prediction, texts) : answer(model, prediction, texts[0]),
    names && field("Explain", output),
  );
  return [
    warnings(prediction.warnings),
    h("section.card", summary),
    times && survival(model, times, prediction.survival[0]),
    words(shap.reasons?.[0] ?? []),
    charts,
    command(model, request),
  ];
}

const headline = (label, value, note) =>
  h("div", h("p.faint", `Predicted ${label}`), h("p.answer", value), note && h("p", note));

function answersByTarget(model, { predictions: [values], target_probabilities: chances }, texts) {
  const answers = model.outputs.map(({ name, prediction }, k) =>
    chances
      ? headline(name, String(values[k]), `The ${prediction}: ${percent(chances[0][k])}`)
      : headline(prediction, texts[k](values[k])),
  );
  return h("div.answers", { role: "status" }, answers);
}

function answer(model, { predictions: [value], probabilities, intervals }, text) {
  const values = [value].flat().map((each) => (model.classes ? String(each) : text(each)));
  let note = intervals && `${100 * COVERAGE}% interval: ${intervals[0].map(text).join(" to ")}`;
  if (model.quantiles) note = `Quantiles ${model.quantiles.join(" · ")}`;
  if (probabilities) {
    const ranked = probabilities[0].map((p, i) => [p, model.classes[i]]).sort(([a], [b]) => b - a);
    note = ranked
      .slice(0, 5)
      .map(([p, label]) => `${label}: ${percent(p)}`)
      .join(" · ");
  }
  note ??= model.outputs[0].note;
  const label = model.classes || model.quantiles ? model.target : measure(model, 0);
  return h("div", { role: "status" }, headline(label, values.join(" · "), note));
}

const evenly = (_, last) =>
  Array.from({ length: CURVE_POINTS + 1 }, (_, i) => (last * i) / CURVE_POINTS);

function survival(model, times, chances) {
  const points = times.map((x, i) => ({ x, y: chances[i] }));
  const y = "Chance of lasting";
  const x = model.duration_unit ? `${model.target} in ${model.duration_unit}` : model.target;
  const axes = { x, y, xAxis: { bounds: "data" }, yAxis: { min: 0, max: 1 } };
  const chart = plot("Survival curve", [line(y, points, "blue")], axes);
  return card("Survival curve", "The chance that this row lasts past each time.", chart);
}

function words(reasons) {
  const rows = reasons
    .filter(({ words }) => words?.length)
    .map(({ feature, effect, words }) => [feature, effect > 0 ? "up" : "down", words.join(", ")]);
  const head = ["Column", "Pushes the score", "Words"];
  return rows.length > 0 && card("Words", "Those that count most in each text.", table(head, rows));
}

/** In a POSIX shell nothing is special between single quotes, except a single quote. */
const quoted = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

function command(model, request) {
  const parts = [
    `curl ${quoted(new URL(`models/${model.id}/predict`, location.href).href)}`,
    currentKey() && '-H "Authorization: Bearer $GBDT_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(request))}`,
  ];
  const text = h("pre.command", parts.filter(Boolean).join(" \\\n  "));
  async function onclick({ target }) {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Selected: now copy it"; // there is no clipboard over plain HTTP
    }
  }
  return card("The same call from a program", null, text, h("button", { onclick }, "Copy"));
}
