// Watch it learn: the table and the settings of a small fit, whose rounds `lesson.js` shows.

import { ask } from "../api.js";
import { field, numberInput, select } from "../controls.js";
import { action, card, h, load, remembered } from "../dom.js";
import { offerAdvice, reword } from "../wording.js";
import { lesson } from "./lesson.js";

// Example 8.2 of Li Hang, Statistical Learning Methods.
const HEIGHTS = [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9, 9.05];
const EXAMPLE = {
  text: ["x,y", ...HEIGHTS.map((y, i) => `${i + 1},${y}`)].join("\n"),
  target: "",
  rounds: "6",
  rate: "1",
  depth: "1",
  init: "zero",
};
const STARTS = [
  ["zero", "Zero"],
  ["mean", "The mean"],
];
const TARGET_ADVICE =
  "Correct that cell, or name a column of numbers, or of two words, in “Column to predict”.";
const ADVICE_BY_CODE = {
  empty_table: "Type a line of names, and below it a line for each row.",
  empty_body: "Type a line of names, and below it a line for each row.",
  not_a_number: TARGET_ADVICE,
};

export async function learn() {
  const whole = (max) => h("input", { type: "number", required: true, min: 1, max });
  const controls = {
    text: h("textarea", { rows: 11, spellcheck: false }),
    target: h("input", { placeholder: "the last column" }),
    rounds: whole(200),
    rate: numberInput("Learning rate", { required: true }),
    depth: whole(4),
    init: select(STARTS),
  };
  const typed = remembered("lesson");
  const restore = (values) =>
    Object.entries(values).forEach(([key, value]) => (controls[key].value = value));
  const remember = () =>
    typed.set(Object.fromEntries(Object.entries(controls).map(([key, { value }]) => [key, value])));
  const picker = h("input", { type: "file" });
  controls.text.oninput = () => (picker.value = "");
  restore(typed.get() ?? EXAMPLE);

  const result = h("div.stack");
  async function run(signal) {
    const rate = controls.rate.read();
    if (!(rate > 0 && rate <= 2))
      throw new Error("“Learning rate” must be above 0, and 2 at most.");
    const file =
      picker.files[0] ?? new File([controls.text.value], "table.csv", { type: "text/csv" });
    const params = {
      n_estimators: controls.rounds.value,
      learning_rate: rate,
      max_depth: controls.depth.value,
      init: controls.init.value,
    };
    return boost(file, controls.target.value.trim(), params, signal).catch(withAdvice);
  }
  function reset() {
    restore(EXAMPLE);
    picker.value = "";
    remember();
  }
  const form = action(
    result,
    run,
    "Boosting…",
    h(
      "div.fields",
      field("Rounds", controls.rounds),
      field("Learning rate", controls.rate),
      field("Depth", controls.depth),
      field("Start from", controls.init),
    ),
    field("Table, as CSV", controls.text),
    field("Or a file: CSV, JSON Lines, Parquet or xlsx", picker),
    field("Column to predict", controls.target),
    h(
      "div.row",
      h("button.primary", "Boost"),
      h("button", { onclick: reset }, "The book's example"),
    ),
  );
  form.oninput = remember;
  offerAdvice({ target: "name it in “Column to predict”" });
  load(result, run, "Boosting…");
  const note =
    "It starts with Example 8.2 of Li Hang's Statistical Learning Methods. Any small table will do.";
  const purpose = "Each round fits a small tree to what the rounds before it got wrong.";
  return [
    h("div", h("h1", "Watch it learn"), h("p.faint", purpose)),
    h("div.beside.reversed", result, card("The data", note, form)),
  ];
}

async function boost(file, chosenTarget, params, signal) {
  const { columns } = await ask("tables/inspect", { form: { file }, signal });
  const target = chosenTarget || columns.at(-1).name;
  const { type, n_distinct: nDistinct } = columns.find(({ name }) => name === target) ?? {};
  const task = type === "category" && nDistinct === 2 ? "binary" : "regression";
  const trace = await ask("trace", {
    form: { ...params, target, task, loss: "squared_error", file },
    signal,
  });
  if (!trace.features.length) throw new Error("Add a column whose values differ, to learn from.");
  return lesson(target, trace);
}

/** This screen has few controls, so for the common faults it keeps the cause and gives its own remedy. */
function withAdvice(error) {
  if (!Object.hasOwn(ADVICE_BY_CODE, error.code)) throw error;
  const [cause] = reword(error.message).split(/(?<=\.) (?=[A-Z])/);
  throw new Error(`${cause} ${ADVICE_BY_CODE[error.code]}`);
}
