// Which columns matter to a model, and in what way.

import { ask } from "../api.js";
import { bars, dates, line, plot, timeOf } from "../charts.js";
import { asOptions, byPosition, field, select } from "../controls.js";
import { card, h, load } from "../dom.js";
import { apart, cell, measure, number, outputs, percent, scale } from "../format.js";

const MOST_BARS = 25;
const DIRECTIONS = { 1: "never falls", "-1": "never rises" };

export async function columns(model, signal) {
  const { importance } = await ask(`models/${model.id}/importance`, { signal });
  if (!importance.length)
    return card("Columns", "The model uses no column: it predicts a constant.");
  const column = select(asOptions(importance.map(({ feature }) => feature)));
  const output = select(byPosition(outputs(model) ?? []));
  const curve = h("div.stack");
  const show = () =>
    load(curve, async (signal) => {
      const feature = model.features.find(({ name }) => name === column.value);
      if (feature.type === "text") {
        return h("p", "Text has no curve. “Try a row” shows the words that count in a cell.");
      }
      const query = new URLSearchParams({ feature: feature.name });
      const curve = await ask(`models/${model.id}/dependence?${query}`, { signal });
      const remark = (text) => h("p.faint", text);
      return [dependence(model, curve, output), remarks(model, feature, curve).map(remark)];
    });
  column.onchange = output.onchange = show;
  show();
  const pick = (i) => {
    column.selectedIndex = i;
    show();
  };
  const controls = h("div.row", field("Column", column), outputs(model) && field("Output", output));
  return h(
    "div.pair",
    ranking(model, importance, pick),
    card(
      "Dependence",
      "The model's mean answer as one column is set to each value.",
      controls,
      curve,
    ),
  );
}

function ranking(model, importance, onPick) {
  const measures = [
    {
      key: "mean_abs_shap",
      name: "Mean effect",
      axis: "Mean |SHAP|",
      text: number,
    },
    { key: "gain_share", name: "Gain", axis: "Share of the gain of all splits", text: percent },
  ].filter(({ key }) => importance[0][key] !== null);
  const chosen = select(byPosition(measures.map(({ name }) => name)));
  const chart = h("div");
  chosen.onchange = () => {
    const { key, axis, text } = measures[chosen.value];
    const top = importance.toSorted((a, b) => b[key] - a[key]).slice(0, MOST_BARS);
    const items = top.map((c) => ({ label: c.feature, from: 0, to: c[key], note: text(c[key]) }));
    chart.replaceChildren(
      bars("Importance", items, axis, (i) => onPick(importance.indexOf(top[i]))),
    );
  };
  chosen.onchange();
  const shown =
    importance.length > MOST_BARS ? ` The first ${MOST_BARS} of ${importance.length}.` : "";
  const note = `How much each column moves the raw score: ${scale(model)}.${shown}`;
  return card("Importance", note, h("div.row", field("Measure", chosen)), chart);
}

/** What a curve leaves out, and what it was made to obey. */
function remarks({ params }, { name, levels = [] }, { grid }) {
  const nShown = grid.filter((value) => value !== null).length;
  const direction = new Map(Object.entries(params?.monotone ?? {})).get(name);
  return [
    nShown < levels.length && `These are the ${nShown} commonest of its ${levels.length} levels.`,
    direction && `By a constraint, the answer ${DIRECTIONS[direction]} as this column rises.`,
  ].filter(Boolean);
}

function dependence(model, { feature, type, grid, predictions, raw }, output) {
  const at = outputs(model) ? Number(output.value) : -1;
  // A forecast's trees answer relative to each series' level, so their raw score is shown.
  const means = model.forecast ? raw : predictions;
  const answers = means.map((p) => (Array.isArray(p) ? p.at(at) : p));
  const y = model.forecast ? scale(model) : measure(model, at);
  const [description, text] = [`Dependence on ${feature}`, apart(answers)];
  if (type === "category") {
    const item = (level, i) => ({
      label: cell(level),
      from: 0,
      to: answers[i],
      note: text(answers[i]),
    });
    return bars(
      description,
      grid.map(item).sort((a, b) => b.to - a.to),
      y,
    );
  }
  const place = type === "datetime" ? timeOf : Number;
  const points = grid.flatMap((v, i) => (v === null ? [] : { x: place(v), y: answers[i] }));
  const xAxis = type === "datetime" ? dates(points.map(({ x }) => x)) : {};
  return [
    plot(description, [line(y, points, "blue", { pointRadius: 2 })], { x: feature, y, xAxis }),
    grid.at(-1) === null && h("p.faint", `Where it is missing: ${text(answers.at(-1))}`),
  ];
}
