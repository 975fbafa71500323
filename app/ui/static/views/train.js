// Drop a file, see how it is read, and start a training.

import { ask } from "../api.js";
import {
  action,
  card,
  dropZone,
  failure,
  field,
  fill,
  h,
  load,
  select,
  table,
  warnings,
} from "../dom.js";
import { count, number, percent, shorten } from "../format.js";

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

const NOTATIONS = {
  decimal: ["Decimal mark", [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]],
  date_order: ["Dates", ["dmy", "Day first"], ["mdy", "Month first"], ["ymd", "Year first"]],
};

export async function train() {
  const setup = h("div.stack");
  function inspect(file, notation = {}) {
    const read = async (signal) => {
      const inspection = await ask("tables/inspect", { form: { ...notation, file }, signal });
      return form(file, notation, inspection, (change) =>
        inspect(file, { ...notation, ...change }),
      );
    };
    fill(setup);
    load(setup, read, "Reading the file…");
  }
  return [h("h1", "Train a model"), dropZone("Choose a table", inspect), setup];
}

function form(file, notation, { columns, n_rows: nRows, warnings: notices }, onNotation) {
  const usual = columns.map(({ role, type, error }) =>
    role === "unused" && !error ? "ignore" : (type ?? "category"),
  );
  const uses = columns.map(({ name }, i) =>
    select(USES, { value: usual[i], ariaLabel: `Read ${name} as` }),
  );
  const names = columns.map(({ name }) => [name, name]);
  const target = select([["", "Choose a column"], ...names], { required: true });
  const outcome = h("div.stack");
  target.onchange = () => {
    const chosen = target.selectedIndex - 1;
    uses.forEach((use, i) => (use.disabled = i === chosen));
    const gaps = Math.round(nRows * (columns[chosen]?.missing_share ?? 0));
    const message = `${target.value} is missing in ${count(gaps, "row")}. Training needs it in every row.`;
    fill(outcome, gaps > 0 && warnings([{ message }]));
  };
  const task = select(TASKS);
  const effort = select(EFFORTS, { value: "balanced" });
  const dated = columns.filter(({ type }) => type === "datetime").map(({ name }) => [name, name]);
  const time = select([
    ["", "Random rows"],
    ...dated.map(([name]) => [name, `The latest ${name}`]),
  ]);
  const name = h("input", {
    value: file.name.replace(/\.[^.]*$/, "").slice(0, 200),
    maxLength: 200,
  });

  async function start() {
    const changed = columns
      .map((column, i) => ({ name: column.name, use: uses[i].value }))
      .filter(({ name, use }, i) => use !== usual[i] && name !== target.value);
    const options = {
      ...notation,
      target: target.value,
      task: task.value,
      effort: effort.value,
      time: time.value,
      name: name.value,
      ignore: changed.filter(({ use }) => use === "ignore").map((c) => c.name),
      types: changed.filter(({ use }) => use !== "ignore").map((c) => `${c.name}:${c.use}`),
    };
    const model = await ask("models", { form: { ...options, wait: false, file } });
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
  const rows = columns.map((c, i) => [
    c.name,
    uses[i],
    percent(c.missing_share),
    number(c.n_distinct),
    samples(c),
  ]);
  const errors = columns.filter(({ error }) => error).map(({ error }) => failure(error.message));
  const notations = Object.entries(NOTATIONS).map(([key, [label, ...choices]]) => {
    const onchange = (event) => onNotation({ [key]: event.target.value });
    return field(
      label,
      select([["", "Tell from the file"], ...choices], { value: notation[key] ?? "", onchange }),
    );
  });
  return [
    card("What to learn", null, action(outcome, start, "Uploading…", controls), outcome),
    card(
      "How the columns are read",
      `${count(nRows, "row")}, ${count(columns.length, "column")}`,
      errors,
      warnings(notices),
      table(["Column", "Read as", "Missing", "Distinct", "First values"], rows),
      h("div.row", notations),
    ),
  ];
}

const samples = (column) =>
  h("span.faint", column.samples.map((value) => shorten(String(value), 24)).join(" · "));
