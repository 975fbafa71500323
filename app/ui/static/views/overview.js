// How good a model is, and how it was made.

import { ask } from "../api.js";
import { byRound, dashed, dots, line, plot, wholeNumbers } from "../charts.js";
import { asOptions, field, select } from "../controls.js";
import { card, fill, h, numberTable, table, warnings, wraps } from "../dom.js";
import { count, metric, number, percent } from "../format.js";
import { decisions } from "./decisions.js";
import { calibration, metricsTable } from "./metrics.js";
import { seriesRead } from "./series.js";
import { folds, uses } from "./uses.js";

const BASELINES = {
  ranking: ["Random order", "puts the rows of a query in a random order"],
  forecast: ["Last season", "repeats the last season"],
};

export async function overview(model, signal) {
  const history = await ask(`models/${model.id}/history`, { signal });
  const { validation } = model.metrics;
  const cards = [
    uses(model),
    figures(model),
    decisions(model),
    calibration(validation),
    folds(validation),
    byTarget(validation),
    byStep(validation),
    seriesRead(model),
    fit(model, history.held_out),
    losses(model, history),
    settings(model),
    derived(model),
  ];
  return [warnings(model.warnings), h("div.pair", cards)];
}

function figures({ task, targets, metrics: { train, validation } }) {
  if (!train && !validation) return card("Figures", "An imported model comes with none.");
  const [baseline, does] = BASELINES[task] ?? [
    "Constant baseline",
    "gives every row the same answer",
  ];
  const note = validation
    ? `Validation is on ${count(validation.n_rows, "unseen row")} (${validation.method}). The baseline ${does}.`
    : "No rows were held out, so these figures flatter the model.";
  const sets = [
    ["Validation", validation],
    [baseline, validation?.baseline],
    ["Training", train],
  ];
  return card("Figures", note, targets ? tableOfOneTarget(targets, sets) : metricsTable(sets));
}

/** Targets differ in their units, so their means say little. One target is shown at a time. */
function tableOfOneTarget(targets, sets) {
  const target = select(asOptions(targets.map(({ name }) => name)));
  const shown = h("div");
  target.onchange = () => {
    const ofTarget = sets.map(([name, metrics]) => [name, metrics?.by_target?.[target.value]]);
    const hasFigures = ofTarget.some(([, metrics]) => metrics);
    fill(shown, hasFigures ? metricsTable(ofTarget) : h("p", "This target has no figures."));
  };
  target.onchange();
  return [h("div.row", field("Target", target)), shown];
}

const byTarget = (validation) =>
  validation?.by_target &&
  card("By target", "On unseen rows.", metricsTable(Object.entries(validation.by_target)));

function byStep(validation) {
  if (!validation?.by_step) return null;
  const points = (steps) => steps.map(({ step, mae }) => ({ x: step, y: mae }));
  const series = [
    line("This model", points(validation.by_step), "blue", { pointRadius: 3 }),
    line("Last season", points(validation.baseline.by_step), "grey", dashed),
  ];
  const axes = { x: "Steps ahead", y: metric("mae"), xAxis: wholeNumbers };
  return card("Error by step ahead", "In the backtest.", plot("Error by step ahead", series, axes));
}

function fit(model, heldOut) {
  if (!heldOut) return null;
  const { actual, predicted } = heldOut;
  const ends = [Math.min(...actual), Math.max(...actual)].map((x) => ({ x, y: x }));
  const rows = actual.map((x, i) => ({ x, y: predicted[i] }));
  const series = [dots("Rows", rows, "blue"), line("A perfect fit", ends, "grey", dashed)];
  const title = "Predicted against actual";
  const chart = plot(title, series, { x: `Actual ${model.target}`, y: "Predicted" });
  return card(title, `${count(actual.length, "unseen row")}.`, chart);
}

function losses({ chosen }, { metric: name, train, validation }) {
  if (!train?.length) return null;
  const series = [line("Training rows", byRound(train), "grey")];
  if (validation) series.push(line("Held-out rows", byRound(validation), "blue"));
  const members = chosen?.blend ?? [];
  const whose =
    members.length > 1
      ? `member 1 of ${members.length}, which has ${percent(members[0].weight)} of the blend,`
      : "the model";
  const note =
    members.length > 0 &&
    `This is ${whose} as it was validated. It was then fitted again on all rows.`;
  const axes = { x: "Round", y: metric(name), xAxis: wholeNumbers };
  return card("Loss by round", note, plot("Loss by round", series, axes));
}

const text = (value) =>
  typeof value === "number"
    ? number(value)
    : typeof value === "object"
      ? JSON.stringify(value)
      : String(value);

/** A blend has no one learning rate or depth, so those are given for each of its members. */
function settings({ params, chosen }) {
  const { blend = [], derived: _, new_entities: __, ...whole } = chosen ?? {};
  const isSet = (key) => blend.some((member) => member[key]);
  const ofMembers = Object.keys(blend[0] ?? {}).filter(isSet);
  const rows = (entries, origin) =>
    entries
      .filter(([, value]) => value !== null)
      .map(([key, value]) => [key, wraps(text(value)), origin]);
  const shared = Object.entries(whole).filter(([key]) => !Object.hasOwn(blend[0] ?? {}, key));
  const all = [...rows(Object.entries(params ?? {}), "given"), ...rows(shared, "chosen")];
  const valuesOf = (key) => blend.map((member) => text(member[key] ?? "–"));
  const byMember = ofMembers.map((key) => [key, ...valuesOf(key)]);
  const head = ["Setting", ...blend.map((_, i) => `Member ${i + 1}`)];
  return [
    all.length > 0 &&
      card("Settings", null, h("div.short", table(["Setting", "Value", "Origin"], all))),
    blend.length > 0 &&
      card(
        "The members of the blend",
        "The model is their weighted sum.",
        h("div.short", numberTable(head, byMember)),
      ),
  ];
}

function derived({ chosen, explanations }) {
  if (!chosen?.derived?.length) return null;
  const rows = chosen.derived.map(({ input, kind }) => [input, kind]);
  const shared =
    explanations === "shared" ? " Explanations divide each one's effect among its columns." : "";
  const note = `The trees also split on these, which were learnt from your columns.${shared}`;
  return card("Derived inputs", note, h("div.short", table(["Input", "Kind"], rows)));
}
