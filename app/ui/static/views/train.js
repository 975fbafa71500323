// Drop a file, see how it is read, and start a training.

import { ask } from "../api.js";
import { action, card, failure, field, fill, h, select, table, warnings } from "../dom.js";
import { count, number, shorten } from "../format.js";
import { stem, upload } from "./upload.js";

const USES = [
  ["number", "number"],
  ["category", "category"],
  ["datetime", "date"],
  ["ignore", "leave out"],
];
const TASKS = [
  ["", "Tell from the target"],
  ["regression", "A number"],
  ["binary", "One of two classes"],
  ["multiclass", "One of many classes"],
];
const EFFORTS = [
  ["fast", "Fast"],
  ["balanced", "Balanced"],
  ["best", "Best"],
];

export async function train() {
  async function inspect(form, signal) {
    const inspection = await ask("tables/inspect", { form, signal });
    const uses = inspection.columns.map((column) =>
      select(USES, { value: usual(column), ariaLabel: `Read ${column.name} as` }),
    );
    return [request(form, inspection.columns, uses), reading(inspection, uses)];
  }
  return [h("h1", "Train a model"), upload("Choose a table", "Reading the file…", inspect)];
}

/** What the service does with a column unless it is told otherwise. */
const usual = ({ role, type, error }) =>
  role === "unused" && !error ? "ignore" : (type ?? "category");

function request(form, columns, uses) {
  const target = select([["", "Choose a column"], ...columns.map(({ name }) => [name, name])], {
    required: true,
  });
  const task = select(TASKS);
  const effort = select(EFFORTS, { value: "balanced" });
  const dated = columns.filter(({ type }) => type === "datetime");
  const time = select([
    ["", "Random rows"],
    ...dated.map(({ name }) => [name, `The latest ${name}`]),
  ]);
  const name = h("input", { value: stem(form.file).slice(0, 200), maxLength: 200 });
  const outcome = h("div.stack");

  target.onchange = () => {
    const chosen = target.selectedIndex - 1;
    uses.forEach((use, i) => (use.disabled = i === chosen));
    const gaps = columns[chosen]?.n_missing;
    const message = `${target.value} is missing in ${count(gaps, "row")}. Training needs it in every row.`;
    fill(outcome, gaps > 0 && warnings([{ message }]));
  };

  async function start() {
    const changed = columns
      .map((column, i) => ({ ...column, use: uses[i].value }))
      .filter((column) => column.use !== usual(column) && column.name !== target.value);
    const options = {
      target: target.value,
      task: task.value,
      effort: effort.value,
      time: time.value,
      name: name.value,
      ignore: changed.filter(({ use }) => use === "ignore").map((c) => c.name),
      types: changed.filter(({ use }) => use !== "ignore").map((c) => `${c.name}:${c.use}`),
    };
    const model = await ask("models", { form: { ...options, wait: false, ...form } });
    location.hash = `#/models/${model.id}`;
  }

  const controls = h(
    "div.row",
    field("Column to predict", target),
    field("Kind of answer", task),
    field("Effort", effort),
    dated.length > 0 && field("Validate on", time),
    field("Name", name),
    h("button.primary", "Train"),
  );
  return card("What to learn", null, action(outcome, start, "Uploading…", controls), outcome);
}

function reading({ columns, n_rows: nRows, warnings: notices }, uses) {
  const samples = (column) =>
    h("span.faint", column.samples.map((value) => shorten(String(value), 24)).join(" · "));
  const rows = columns.map((c, i) => [
    c.name,
    uses[i],
    number(c.n_missing),
    number(c.n_distinct),
    samples(c),
  ]);
  return card(
    "How the columns are read",
    `${count(nRows, "row")}, ${count(columns.length, "column")}`,
    columns.map(({ error }) => error && failure(error.message)),
    warnings(notices),
    table(["Column", "Read as", "Missing", "Distinct", "First values"], rows),
  );
}
