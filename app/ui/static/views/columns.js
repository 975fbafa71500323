// Which columns matter to a model, and in what way.

import { ask } from "../api.js";
import { bars, dates, line, plot } from "../charts.js";
import { card, field, h, load, select } from "../dom.js";
import { cell, number, outputs, percent, scale } from "../format.js";

const MOST_BARS = 25;

export async function columns(model, signal) {
  const { importance } = await ask(`models/${model.id}/importance`, { signal });
  if (!importance.length)
    return card("Columns", "The model uses no column: it predicts a constant.");
  const column = select(importance.map(({ feature }) => [feature, feature]));
  const output = select((outputs(model) ?? []).map((name, i) => [i, name]));
  const curve = h("div.stack");
  const show = () =>
    load(curve, async (signal) => {
      const query = new URLSearchParams({ feature: column.value });
      return dependence(
        model,
        await ask(`models/${model.id}/dependence?${query}`, { signal }),
        output,
      );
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
  const measure = select(measures.map(({ name }, i) => [i, name]));
  const chart = h("div");
  measure.onchange = () => {
    const { key, axis, text } = measures[measure.value];
    const top = importance.toSorted((a, b) => b[key] - a[key]).slice(0, MOST_BARS);
    const items = top.map((c) => ({ label: c.feature, from: 0, to: c[key], note: text(c[key]) }));
    chart.replaceChildren(
      bars("Importance", items, axis, (i) => onPick(importance.indexOf(top[i]))),
    );
  };
  measure.onchange();
  const shown =
    importance.length > MOST_BARS ? ` The first ${MOST_BARS} of ${importance.length}.` : "";
  const note = `How much each column moves the raw score: ${scale(model)}.${shown}`;
  return card("Importance", note, h("div.row", field("Measure", measure)), chart);
}

function dependence(model, { feature, type, grid, predictions }, output) {
  const at = outputs(model) ? Number(output.value) : -1;
  const answers = predictions.map((p) => (Array.isArray(p) ? p.at(at) : p));
  const y = model.classes ? `Probability of ${model.classes.at(at)}` : model.target;
  const description = `Dependence on ${feature}`;
  if (type === "category") {
    const items = grid.map((v, i) => ({
      label: cell(v),
      from: 0,
      to: answers[i],
      note: number(answers[i]),
    }));
    return bars(
      description,
      items.sort((a, b) => b.to - a.to),
      y,
    );
  }
  const place = type === "datetime" ? Date.parse : Number;
  const points = grid.flatMap((v, i) => (v === null ? [] : { x: place(v), y: answers[i] }));
  const series = [line(y, points, "blue", { pointRadius: 2 })];
  return [
    plot(description, series, { x: feature, y, xAxis: type === "datetime" ? dates : {} }),
    grid.at(-1) === null && h("p.faint", `Where it is missing: ${number(answers.at(-1))}`),
  ];
}
