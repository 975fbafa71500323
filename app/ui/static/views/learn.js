// Watch it learn: boost a small table, and step through its trace.

import { ask, call } from "../api.js";
import { byRound, dates, dots, levels, line, plot, wholeNumbers } from "../charts.js";
import { action, card, field, fill, h, load, select, stepper, table, warnings } from "../dom.js";
import { number, signed } from "../format.js";

// Example 8.2 of Li Hang, Statistical Learning Methods.
const HEIGHTS = [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9, 9.05];
const EXAMPLE = ["x,y", ...HEIGHTS.map((y, i) => `${i + 1},${y}`)].join("\n");
const STARTS = [
  ["zero", "Zero"],
  ["mean", "The mean"],
];
const BEST_CANDIDATES = 8;

export async function learn() {
  const text = h("textarea", { value: EXAMPLE, rows: 11, spellcheck: false });
  const picker = h("input", { type: "file" });
  text.oninput = () => (picker.value = "");
  picker.onchange = () => (text.value = picker.files.length ? "" : EXAMPLE);
  const target = h("input", { placeholder: "the last column" });
  const numeric = (value, more) => h("input", { type: "number", value, required: true, ...more });
  const rounds = numeric(6, { min: 1, max: 200 });
  const rate = numeric(1, { min: 0.01, max: 2, step: 0.01 });
  const depth = numeric(1, { min: 1, max: 4 });
  const init = select(STARTS);
  const lesson = h("div.stack");
  const run = async () => {
    const params = {
      n_estimators: rounds.value,
      learning_rate: rate.value,
      max_depth: depth.value,
    };
    const file = picker.files[0] ?? new File([text.value], "table.csv", { type: "text/csv" });
    return steps(await boost(file, target.value, { ...params, init: init.value }));
  };
  const form = action(
    lesson,
    run,
    "Boosting…",
    h(
      "div.fields",
      field("Rounds", rounds),
      field("Learning rate", rate),
      field("Depth", depth),
      field("Start from", init),
    ),
    field("Table, as CSV", text),
    field("Or a file: CSV, JSON Lines, Parquet or xlsx", picker),
    field("Column to predict", target),
    h("button.primary", "Boost"),
  );
  load(lesson, run, "Boosting…");
  const note =
    "It starts with Example 8.2 of Li Hang's Statistical Learning Methods. Any small table will do.";
  return [
    h(
      "div",
      h("h1", "Watch it learn"),
      h("p.faint", "Each round fits a small tree to what the rounds before it got wrong."),
    ),
    h("div.beside.reversed", lesson, card("The data", note, form)),
  ];
}

/** Train with a trace, fetch all that the lesson needs, and leave no model behind. */
async function boost(file, chosenTarget, params) {
  const target =
    chosenTarget || (await ask("tables/inspect", { form: { file } })).columns.at(-1).name;
  const options = { ...params, target, loss: "squared_error", trace: true, name: "Watch it learn" };
  const model = await ask("models", { form: { ...options, file } });
  try {
    if (!model.features.length) throw new Error("Add a column whose values differ, to learn from.");
    const [{ rounds }, { reasons }] = await Promise.all([
      ask(`models/${model.id}/trace`),
      // The reasons hold each cell as the model read it.
      ask(`models/${model.id}/explain`, { form: { top: model.features.length, file } }),
    ]);
    if (reasons.length !== model.n_rows)
      throw new Error("The table has rows with no values. Remove them.");
    return { model, rounds, reasons };
  } finally {
    await call(`models/${model.id}`, { method: "DELETE" });
  }
}

function steps({ model, rounds, reasons }) {
  const first = rounds[0].tree.nodes[0].feature ?? model.features[0].name;
  const column = select(
    model.features.map(({ name }) => [name, name]),
    { value: first },
  );
  const stage = h("div.stack");
  let at = 0;
  function show() {
    const feature = model.features[column.selectedIndex];
    const cells = reasons.map((row) => row.find((reason) => reason.feature === feature.name).value);
    fill(stage, round(model, rounds, at, placing(feature, cells)));
  }
  column.onchange = show;
  const step = (index) => {
    at = index;
    show();
  };
  const chooser = model.features.length > 1 && h("div.row", field("Plot against", column));
  return [
    warnings(model.warnings),
    h("section.card", stepper("Round", rounds.length - 1, step), chooser),
    stage,
  ];
}

/** How to lay one value per row along a column: its axis, and a function that makes the points. */
function placing({ name, type, levels: labels }, cells) {
  const place = { number: Number, datetime: Date.parse, category: (v) => labels.indexOf(v) }[type];
  const xAxis = { number: {}, datetime: dates, category: levels(labels) }[type];
  const points = (values) =>
    values
      .flatMap((y, i) => (cells[i] === null ? [] : { x: place(cells[i]), y }))
      .sort((a, b) => a.x - b.x);
  return { axes: { x: name, xAxis }, points, isOrdered: type !== "category" };
}

function round(model, rounds, at, { axes, points, isOrdered }) {
  const { residuals, candidates, tree, predictions, mse } = rounds[at];
  const actual = rounds[0].residuals.map((residual) => residual + model.base_value);
  const added = predictions.map((after, i) => after - (actual[i] - residuals[i]));
  // With more columns than the one on the axis, a fit is no function of it.
  const fitted = (label, values, tint) =>
    isOrdered && model.features.length === 1
      ? line(label, points(values), tint, { stepped: "middle" })
      : dots(label, points(values), tint, { pointStyle: "rectRot" });
  const chart = (title, note, series, more) =>
    card(title, note, plot(title, series, { ...axes, ...more }));
  const losses = byRound(rounds.map((each) => each.mse));
  return [
    h(
      "div.pair",
      chart(
        "1. Residuals",
        "What is still wrong, and this round's tree.",
        [dots("Residuals", points(residuals), "grey"), fitted("This tree", added, "orange")],
        { y: "Residual" },
      ),
      splits(candidates, tree.nodes[0]),
      chart(
        "3. The fit",
        "All the trees so far, added up.",
        [dots("Rows", points(actual), "grey"), fitted("Prediction", predictions, "blue")],
        { y: model.target },
      ),
      chart(
        "4. The loss",
        `The mean squared error is now ${number(mse)}.`,
        [
          dots("Now", [losses[at]], "orange", { pointRadius: 6 }),
          line("All rounds", losses, "blue"),
        ],
        { x: "Round", y: "Mean squared error", xAxis: wholeNumbers },
      ),
      card(
        "This round's tree",
        "Each leaf adds its rows' mean residual, times the learning rate.",
        rules(tree.nodes),
      ),
      candidates.length > 0 && ranking(candidates, tree.nodes[0]),
    ),
  ];
}

const isWinner = (root) => (c) => c.feature === root.feature && c.threshold === root.threshold;

function splits(candidates, root) {
  const title = "2. Candidate splits";
  const note = root.rule ? `The root takes ${root.rule}.` : "No split lowers the error.";
  const own = candidates.filter(({ feature }) => feature === root.feature);
  if (!own.length) return card(title, `${note} Only a number column's candidates are traced.`);
  const points = (list) => list.map((c) => ({ x: c.threshold, y: c.sse }));
  const series = [
    dots("Winner", points(own.filter(isWinner(root))), "orange", { pointRadius: 7 }),
    line("Candidates", points(own), "blue", { pointRadius: own.length > 40 ? 0 : 3 }),
  ];
  return card(
    title,
    note,
    plot(title, series, { x: `Threshold on ${root.feature}`, y: "Sum of squared errors" }),
  );
}

function ranking(candidates, root) {
  const best = candidates.toSorted((a, b) => a.sse - b.sse).slice(0, BEST_CANDIDATES);
  const rows = best.map((c) => [
    `${c.feature} < ${number(c.threshold)}`,
    ...[c.sse, c.mse_left, c.mse_right].map(number),
  ]);
  const marked = best.findIndex(isWinner(root));
  return card(
    "The best candidates",
    null,
    table(["Split", "SSE", "MSE left", "MSE right"], rows, { numbers: true, marked }),
  );
}

function rules(nodes) {
  const item = (prefix, id) => {
    const { rule, left, right, value, cover } = nodes[id];
    if (!rule) return h("li", prefix, h("strong", signed(value)), ` (cover ${number(cover)})`);
    return h("li", `${prefix}${rule}?`, h("ul", item("yes: ", left), item("no: ", right)));
  };
  return h("ul.rules", item("", 0));
}
