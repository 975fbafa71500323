// The rounds of a small fit, one at a time, with the tables that a textbook writes out.

import { byRound, dates, dots, levels, line, plot, timeOf, wholeNumbers } from "../charts.js";
import { asOptions, field, select, stepper } from "../controls.js";
import { card, fill, h, numberTable, warnings } from "../dom.js";
import { apart, cell, exact, number } from "../format.js";
import { rules } from "./trees.js";

const MOST_CANDIDATES = 300;

const sum = (values) => values.reduce((a, b) => a + b, 0);
const mean = (values) => sum(values) / values.length;
const squaredError = (values) => {
  const centre = mean(values);
  return sum(values.map((value) => (value - centre) ** 2));
};

/** `trace` is the answer of POST /trace. */
export function lesson(target, trace) {
  const { features, rounds, classes } = trace;
  const value = rounds[0].tree.nodes[0].feature ?? features[0].name;
  const column = select(asOptions(features.map(({ name }) => name)), { value });
  const stage = h("div.stack");
  let at = 0;
  const show = () => fill(stage, round(target, trace, at, features[column.selectedIndex]));
  column.onchange = show;
  const step = (index) => {
    at = index;
    show();
  };
  const key =
    classes &&
    typeof classes[0] !== "number" &&
    h(
      "p",
      `Here 1 stands for "${classes[1]}" and 0 for "${classes[0]}", so a prediction is the probability of "${classes[1]}".`,
    );
  const chooser = features.length > 1 && h("div.row", field("Plot against", column));
  return [
    h("section.card", stepper("Round", rounds.length, step), chooser, key),
    warnings(trace.warnings),
    stage,
  ];
}

/** How to lay one value per row along a column: its axis, and a function that makes the points. */
function placing({ name, type, levels: labels, cells }) {
  const place = { datetime: timeOf, category: (value) => labels.indexOf(value) }[type] ?? Number;
  const points = (values) =>
    values
      .flatMap((y, i) => (cells[i] === null ? [] : { x: place(cells[i]), y }))
      .sort((a, b) => a.x - b.x);
  const times = () => points(cells).map(({ x }) => x);
  const xAxis = type === "datetime" ? dates(times()) : type === "category" ? levels(labels) : {};
  return { axes: { x: name, xAxis }, points };
}

function round(target, { features, rounds, actual }, at, feature) {
  const { residuals, tree, leaves, predictions } = rounds[at];
  const { axes, points } = placing(feature);
  const added = leaves.map((leaf) => tree.nodes[leaf].value);
  const errors = rounds.map(({ mse }) => mse * actual.length);
  // With more columns than the one on the axis, a fit is no function of it.
  const fitted = (label, values, tint) =>
    feature.type !== "category" && features.length === 1
      ? line(label, points(values), tint, { stepped: "middle" })
      : dots(label, points(values), tint, { pointStyle: "rectRot" });
  const chart = (title, note, series, more) =>
    card(title, note, plot(title, series, { ...axes, ...more }));
  const text = apart([...actual, ...predictions]);
  const byRow = actual.map((y, i) => [
    cell(feature.cells[i]),
    exact(y),
    ...[residuals[i], added[i], predictions[i], y - predictions[i]].map(text),
  ]);
  const head = [
    feature.name,
    target,
    "Residual before",
    "This tree",
    "Prediction",
    "Residual after",
  ];
  return [
    h(
      "div.pair",
      chart(
        "1. Residuals",
        "What is still wrong, and this round's tree.",
        [dots("Residuals", points(residuals), "grey"), fitted("This tree", added, "orange")],
        { y: "Residual" },
      ),
      candidates(rounds[at]),
      chart(
        "3. The fit",
        "All the trees so far, added up.",
        [dots("Rows", points(actual), "grey"), fitted("Prediction", predictions, "blue")],
        { y: target },
      ),
      chart(
        "4. The loss",
        `The sum of squared errors is now ${number(errors[at])}.`,
        [
          dots("Now", [byRound(errors)[at]], "orange", { pointRadius: 6 }),
          line("All rounds", byRound(errors), "blue"),
        ],
        { x: "Round", y: "Sum of squared errors", xAxis: wholeNumbers },
      ),
      card(
        "This round's tree",
        "Each leaf adds its rows' mean residual, times the learning rate.",
        rules(tree.nodes, features),
      ),
      allRounds(rounds, errors, at),
    ),
    card("The rows in this round", null, numberTable(head, byRow)),
  ];
}

/** The root's own split as a candidate. The trace lists only those on columns of numbers. */
function winner({ tree: { nodes }, residuals, leaves }) {
  const [root] = nodes;
  const under = (id) => (nodes[id].rule ? [nodes[id].left, nodes[id].right].flatMap(under) : [id]);
  const onLeft = new Set(under(root.left));
  const [left, right] = [true, false].map((side) =>
    residuals.filter((_, i) => onLeft.has(leaves[i]) === side),
  );
  const [a, b] = [left, right].map(squaredError);
  return { ...root, sse: a + b, mse_left: a / left.length, mse_right: b / right.length };
}

function candidates(round) {
  const title = "2. Candidate splits";
  const [root] = round.tree.nodes;
  if (!root.rule) return card(title, "No split lowers the error.");
  const isWinner = (c) => c.feature === root.feature && c.threshold === root.threshold;
  const all = round.candidates.some(isWinner)
    ? round.candidates
    : [winner(round), ...round.candidates];
  const bound = all.map(({ sse }) => sse).sort((a, b) => a - b)[MOST_CANDIDATES - 1] ?? Infinity;
  const listed = all.filter((c) => c.sse <= bound || isWinner(c));
  const text = apart(listed.map(({ sse }) => sse));
  const rows = listed.map((c) => [
    c.rule ?? `${c.feature} < ${exact(c.threshold)}`,
    text(c.sse),
    number(c.mse_left),
    number(c.mse_right),
  ]);
  const some =
    listed.length < all.length ? ` These are the best ${listed.length} of ${all.length}.` : "";
  return card(
    title,
    `The root takes ${root.rule}, which leaves the least sum of squared errors (SSE).${some}`,
    numberTable(["Split", "SSE", "MSE left", "MSE right"], rows, listed.findIndex(isWinner)),
  );
}

function allRounds(rounds, errors, at) {
  const rows = rounds.map(({ tree: { nodes } }, k) => {
    const side = (id) =>
      id === undefined ? "–" : nodes[id].rule ? "splits again" : number(nodes[id].value);
    return [
      k + 1,
      nodes[0].rule ?? "none",
      side(nodes[0].left),
      side(nodes[0].right),
      number(errors[k]),
    ];
  });
  return card(
    "All rounds",
    null,
    h("div.short", numberTable(["Round", "First split", "Yes", "No", "SSE"], rows, at)),
  );
}
