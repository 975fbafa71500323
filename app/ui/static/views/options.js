// The options of a training: the few that everyone needs, those of its task, and all the rest.

import { asOptions, checkbox, field, listed, numberInput, select } from "../controls.js";
import { folded, h } from "../dom.js";
import { count } from "../format.js";
import { plannedUses } from "./uses.js";

const TASKS = [
  ["", "Tell from the target"],
  ["regression", "A number"],
  ["binary", "One of two classes"],
  ["multiclass", "One of many classes"],
  ["multioutput", "Several numbers"],
  ["multilabel", "Several yes-or-no answers"],
  ["ranking", "A ranking"],
  ["survival", "Time to an event"],
  ["forecast", "A forecast"],
];
const EFFORTS = [
  ["fast", "Fast"],
  ["", "Balanced"],
  ["best", "Best"],
];
const LOSSES = [
  ["", "The usual"],
  ["absolute_error", "Absolute error (the median)"],
  ["huber", "Huber (resists outliers)"],
  ["poisson", "Poisson (counts)"],
  ["gamma", "Gamma (positive amounts)"],
  ["tweedie", "Tweedie (amounts with zeros)"],
];
const SEVERAL = ["multioutput", "multilabel"];
const only =
  (...tasks) =>
  (task) =>
    tasks.includes(task);
const except =
  (...tasks) =>
  (task) =>
    !tasks.includes(task);
// The options that /tables/inspect takes.
const PREVIEWED = [
  "target",
  "targets",
  "task",
  "group",
  "event",
  "event_value",
  "duration_unit",
  "weight",
  "offset",
  "time",
];
const UNITS = ["seconds", "minutes", "hours", "days", "weeks", "months", "years"];

/** Each option as [its name, its label, its control, the tasks that have it]. */
function entries(columns) {
  const names = asOptions(columns.map(({ name }) => name));
  const needed = () => select([["", "Choose a column"], ...names], { required: true });
  const optional = () => select([["", "No column"], ...names]);
  const several = (required) => select(names, { multiple: true, required });
  const whole = (more) => h("input", { type: "number", min: 1, ...more });
  const switched = (usual, other) => select([["", usual], other]);
  const main = [
    ["target", "Column to predict", needed(), except(...SEVERAL)],
    ["targets", "Columns to predict", several(true), only(...SEVERAL)],
    ["task", "Kind of answer", select(TASKS)],
    ["group", "Column of queries", needed(), only("ranking")],
    ["event", "Column of events", needed(), only("survival")],
    [
      "event_value",
      "Value that marks the event",
      h("input", { placeholder: "1 or true" }),
      only("survival"),
    ],
    ["time", "Column of dates", needed(), only("forecast")],
    ["series", "Columns that name a series", several(false), only("forecast")],
    ["horizon", "Steps ahead", whole({ required: true }), only("forecast")],
    ["name", "Name", h("input", { maxLength: 200 })],
  ];
  const ofUses = [
    [
      "holdout",
      "Look for such columns",
      switched("Yes", ["random", "No, use none but those I choose"]),
      except("ranking", "forecast"),
    ],
    ["time", "Column of time", optional(), except("forecast")],
    ["group", "Column of entities", optional(), except("ranking", "forecast")],
    [
      "gap",
      "Gap before the held-out rows",
      numberInput("Gap before the held-out rows", { placeholder: "days, or the time's unit" }),
      except("forecast"),
    ],
  ];
  const more = [
    ["effort", "Effort", select(EFFORTS), except("forecast")],
    ["time_limit", "Time limit in seconds", numberInput("Time limit in seconds")],
    ["weight", "Weight", optional(), except("forecast")],
    ["offset", "Offset", optional(), only("", "regression", "binary")],
    [
      "duration_unit",
      "Unit of the durations",
      select([["", "As the cells say"], ...asOptions(UNITS)]),
      only("survival", "regression"),
    ],
    ["season", "Steps in a season", whole(), only("forecast")],
    ["loss", "Loss", select(LOSSES), only("", "regression")],
    ["quantiles", "Quantiles", h("input", { placeholder: "0.1, 0.9" }), only("", "regression")],
    ["positive_class", "Positive class", h("input"), only("", "binary")],
    [
      "class_weight",
      "Classes weigh",
      switched("By their rows", ["balanced", "The same"]),
      only("", "binary", "multiclass"),
    ],
    [
      "interactions",
      "Columns interact",
      switched("Freely", ["none", "Not at all"]),
      except("forecast"),
    ],
    [
      "derived",
      "Derived inputs",
      switched("If they help", ["none", "None (exact SHAP)"]),
      except("forecast"),
    ],
    ["tags", "Tags", h("input", { placeholder: "with commas between" })],
  ];
  const described = ([key, label, control, applies = () => true]) => ({
    key,
    label,
    control,
    applies,
    element: field(label, control),
  });
  return [main, ofUses, more].map((list) => list.map(described));
}

const valueOf = (control) =>
  control.multiple ? [...control.selectedOptions].map(({ value }) => value) : control.value;

/** A control's value as the service takes it. */
function sent({ key, control }) {
  if (key === "tags") return listed(control.value);
  if (key === "quantiles") return listed(control.value).map(Number);
  if (key === "name") return control.value.trim();
  return control.read ? control.read() : valueOf(control);
}

/** The form's controls. They start from `choices`, and keep it up to date. */
export function trainingOptions(columns, choices, onPreviewChange) {
  const [main, ofUses, more] = entries(columns);
  const all = [...main, ...ofUses, ...more];
  const fields = (list) => list.map(({ element }) => element);
  const found = { time: null, group: null };
  const usesNote = h("p", { ariaLive: "polite" });
  const usesForm = h("div.stack", usesNote, h("div.row", fields(ofUses)));
  const uses = folded("Later dates and new entities", usesForm);
  const drop = h("input", { required: true, checked: Boolean(choices.drop) });
  const gapNote = h("p.warning");
  const gaps = h("div.stack", gapNote, checkbox("Drop the rows that have no target", drop));
  const chosen = () => all.filter(({ control }) => !control.disabled);

  for (const { key, control } of all) {
    const given = choices[key] ?? "";
    if (control.multiple)
      for (const o of control.options) o.selected = [given].flat().includes(o.value);
    else control.value = given;
    if (!control.multiple && control.selectedIndex < 0) control.value = "";
    control.oninput = () => (choices[key] = valueOf(control));
    control.onchange = () => {
      arrange();
      if (PREVIEWED.includes(key)) onPreviewChange();
    };
  }
  drop.onchange = () => {
    choices.drop = drop.checked;
    onPreviewChange();
  };

  /** Show the controls that the task has, and offer to drop the rows that lack a target. */
  function arrange() {
    const task = choices.task ?? "";
    for (const { control, element, applies } of all)
      element.hidden = control.disabled = !applies(task);
    const nGaps = columns.find(({ name }) => name === choices.target)?.n_missing ?? 0;
    gaps.hidden = drop.disabled = !nGaps || [...SEVERAL, "forecast"].includes(task);
    gapNote.textContent = `"${choices.target}" is missing in ${count(nGaps, "row")}, which cannot be learnt from.`;
    uses.hidden = task === "forecast";
    arrangeUses();
  }

  /** Say which columns of time and entities will be used, and offer a gap if there is a time. */
  function arrangeUses() {
    const [holdout, time, group, gap] = ofUses;
    const given = Object.fromEntries(
      ofUses.map(({ key, control }) => [key, control.disabled ? "" : control.value]),
    );
    const used = holdout.control.disabled || given.holdout ? {} : found;
    for (const { key, control } of [time, group])
      control.options[0].text = used[key] ? `Found: ${used[key]}` : "No column";
    const hasTime = Boolean(given.time || used.time);
    gap.element.hidden = gap.control.disabled = uses.hidden || !hasTime;
    usesNote.textContent = plannedUses(used, given);
    uses.open ||= hasTime || Boolean(given.group || used.group || given.holdout);
  }

  /** Take the found columns from a preview. It merely repeats those that it was `given`. */
  function showFound(inspection, given) {
    for (const key of ["time", "group"]) if (!given[key]) found[key] = inspection[key];
    arrange();
  }

  const gathered = (list) => ({
    ...Object.fromEntries(list.map((entry) => [entry.key, sent(entry)])),
    drop_missing_target: gaps.hidden ? null : true,
  });

  function forPreview() {
    const list = chosen().filter(({ key }) => PREVIEWED.includes(key));
    // A forecast reads its table in its own way, which the preview cannot show.
    const isComplete = list.every(({ control }) => control.validity.valid);
    return isComplete && choices.task !== "forecast" ? gathered(list) : {};
  }

  arrange();
  const moreOptions = folded("More options", h("div.row", fields(more)));
  moreOptions.open = more.some(({ control }) => !control.disabled && control.value);
  const first = h("div.row", fields(main), h("button.primary", "Train"));
  const element = [first, gaps, uses, moreOptions];
  return { element, forPreview, showFound, read: () => gathered(chosen()) };
}
