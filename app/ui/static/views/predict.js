// Try one row, and see why it gets its answer.

import { ask, hasKey } from "../api.js";
import { bars, line, plot, wholeNumbers } from "../charts.js";
import { card, field, fill, h, load, select, warnings } from "../dom.js";
import { cell, count, number, outputs, percent, scale, signed } from "../format.js";

const COVERAGE = 0.9;
const FEWEST_HELD_OUT = 10; // fewer rows cannot vouch for that coverage
const MOST_BARS = 10;
const MOST_OPTIONS = 50;
const MOST_SUGGESTIONS = 5000;

export async function predict(model, signal) {
  const { importance } = await ask(`models/${model.id}/importance`, { signal });
  const byName = new Map(model.features.map((feature) => [feature.name, feature]));
  const features = importance.map(({ feature, typical }) => ({ ...byName.get(feature), typical }));
  if (model.offset) features.push({ name: model.offset, type: "number", typical: 0 });
  const controls = features.map(control);
  const result = h("div.stack");
  const read = ({ name, type }, i) => {
    const { value } = controls[i];
    return [name, value === "" ? null : type === "number" ? Number(value) : value];
  };
  const run = (event) => {
    event?.preventDefault();
    load(result, (signal) => explained(model, Object.fromEntries(features.map(read)), signal));
  };
  const fields = features.map(({ name, levels }, i) => [
    field(name, controls[i]),
    controls[i].hasAttribute("list") && suggestions(levels, i),
  ]);
  const form = h(
    "form.stack",
    { onsubmit: run },
    h("div.scroll.record", fields),
    h("button.primary", "Predict"),
  );
  run();
  const note = "The most important column is first. An empty field is a missing value.";
  return h("div.beside", card("A row", note, form), result);
}

function control({ type, levels, range, typical }, i) {
  const value = typical ?? "";
  if (type === "category" && levels.length <= MOST_OPTIONS) {
    return select([...levels.map((level) => [level, level]), ["", "(missing)"]], { value });
  }
  const title = range ? `In training: ${range.map(cell).join(" to ")}` : "";
  const input = h(
    "input",
    type === "number" ? { type, step: "any", value, title } : { value, title },
  );
  if (type === "category") input.setAttribute("list", `levels-${i}`);
  return input;
}

const suggestions = (levels, i) =>
  h(
    "datalist",
    { id: `levels-${i}` },
    levels.slice(0, MOST_SUGGESTIONS).map((value) => h("option", { value })),
  );

async function explained(model, row, signal) {
  const request = { data: [row], contributions: "trees" };
  if (model.has_intervals && model.metrics.validation?.n_rows >= FEWEST_HELD_OUT)
    request.interval = COVERAGE;
  const [prediction, shap] = await Promise.all([
    ask(`models/${model.id}/predict`, { json: request, signal }),
    ask(`models/${model.id}/explain`, { json: { data: [row] }, signal }),
  ]);
  const names = outputs(model);
  const output = select((names ?? [""]).map((name, i) => [i, name]));
  if (names && model.classes)
    output.selectedIndex = model.classes.indexOf(prediction.predictions[0]);
  const charts = h("div.stack");
  output.onchange = () => {
    const own = (values) => (names ? values[output.selectedIndex] : values);
    const offset = prediction.offsets?.[0] ?? 0;
    const effects = own(shap.values[0]).map((effect, j) => {
      const name = shap.features[j];
      return { label: name, detail: `= ${cell(row[name])}`, effect };
    });
    if (model.offset) effects.push({ label: `offset ${model.offset}`, effect: offset });
    fill(
      charts,
      waterfall(own(shap.expected_value), effects, scale(model)),
      runningSum(
        own(prediction.base_value) + offset,
        own(prediction.contributions[0]),
        scale(model),
      ),
    );
  };
  output.onchange();
  return [
    warnings(prediction.warnings),
    h(
      "section.card",
      h("div.row.spread", answer(model, prediction), names && field("Explain", output)),
    ),
    charts,
    command(model, request),
  ];
}

function answer(model, { predictions: [value], probabilities, intervals }) {
  const text = model.classes ? String(value) : [value].flat().map(number).join(" · ");
  let note = intervals && `${100 * COVERAGE}% interval: ${intervals[0].map(number).join(" to ")}`;
  if (model.quantiles) note = `Quantiles ${model.quantiles.join(" · ")}`;
  if (probabilities) {
    const ranked = probabilities[0].map((p, i) => [p, model.classes[i]]).sort(([a], [b]) => b - a);
    note = ranked
      .slice(0, 5)
      .map(([p, label]) => `${label}: ${percent(p)}`)
      .join(" · ");
  }
  return h(
    "div",
    { role: "status" },
    h("p.faint", `Predicted ${model.target}`),
    h("p.answer", text),
    note && h("p", note),
  );
}

function waterfall(expected, effects, unit) {
  const steps = effects.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  if (steps.length > MOST_BARS + 1) {
    const rest = steps.splice(MOST_BARS);
    steps.push({
      label: count(rest.length, "other column"),
      effect: rest.reduce((sum, s) => sum + s.effect, 0),
    });
  }
  let sum = expected;
  const mark = (label) => ({ label, from: sum, to: sum, note: number(sum), tint: "ink" });
  const step = ({ effect, ...labels }) => {
    const from = sum;
    sum += effect;
    return { ...labels, from, to: sum, note: signed(effect), tint: effect > 0 ? "orange" : "blue" };
  };
  const items = [mark("An average row"), ...steps.map(step), mark("This row")];
  const note = "Each column's SHAP value, from an average row to this one.";
  return card("Why, by column", note, bars("Waterfall", items, unit));
}

function runningSum(base, contributions, unit) {
  let sum = base;
  const points = [0, ...contributions].map((part, x) => ({ x, y: (sum += part) }));
  const series = [line("Running sum", points, "blue", { stepped: true })];
  const chart = plot("Running sum by tree", series, {
    x: "Trees added",
    y: unit,
    xAxis: wholeNumbers,
  });
  return card(
    "Why, by tree",
    `The base value, ${number(base)}, plus one leaf of each tree.`,
    chart,
  );
}

/** In a POSIX shell nothing is special between single quotes, except a single quote. */
const quoted = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

function command(model, request) {
  const parts = [
    `curl ${quoted(new URL(`models/${model.id}/predict`, location.href).href)}`,
    hasKey() && '-H "Authorization: Bearer $GBDT_API_KEY"',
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
  return card("The same call with curl", null, text, h("button", { onclick }, "Copy"));
}
