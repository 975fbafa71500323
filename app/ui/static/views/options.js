// The options of a training: the few that everyone needs, those of its task, and all the rest.

import { asOptions, checkbox, checklist, field, listed, numberInput, select } from "../controls.js";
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
  ["squared_error", "Squared error (the mean)"],
  ["absolute_error", "Absolute error (the median)"],
  ["huber", "Huber (resists outliers)"],
  ["poisson", "Poisson (counts)"],
  ["gamma", "Gamma (positive amounts)"],
  ["tweedie", "Tweedie (amounts with zeros)"],
];
const NOT_FOR_FORECASTS = ["huber", "gamma"];
const LAYOUTS = [
  ["", "A row for each step"],
  ["series", "A column for each series"],
  ["dates", "A column for each date"],
];
const GAPS = [
  ["", "Tell from the table"],
  ["zero", "A value of 0"],
  ["missing", "An unknown value"],
];
// The keys of the controls that together give the option `time`, largest part first.
const TIME_PARTS = ["time", "second_part", "third_part", "fourth_part"];
const SEVERAL = ["multioutput", "multilabel"];
const only =
  (...tasks) =>
  (task) =>
    tasks.includes(task);
const except =
  (...tasks) =>
  (task) =>
    !tasks.includes(task);
const forecastIn =
  (...layouts) =>
  (task, choices) =>
    task === "forecast" && layouts.includes(choices.layout ?? "");
const hasOneTarget = (task, choices) =>
  !SEVERAL.includes(task) && !forecastIn("series", "dates")(task, choices);
const hasTargets = (task, choices) => SEVERAL.includes(task) || forecastIn("series")(task, choices);
const hasTimeColumn = forecastIn("", "series");
/** A part of the time is offered once those before it are chosen. */
const followsParts = (key) => (task, choices) =>
  hasTimeColumn(task, choices) &&
  TIME_PARTS.slice(0, TIME_PARTS.indexOf(key)).every((earlier) => choices[earlier]);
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
  ...TIME_PARTS,
  "layout",
  "series",
  "horizon",
  "season",
  "known_ahead",
  "gaps",
  "holidays",
];
const COLUMN_ROLES = ["target", "targets", ...TIME_PARTS, "series", "weight"];
const UNITS = ["seconds", "minutes", "hours", "days", "weeks", "months", "years"];

/** Each option as [its name, its label, its control, whether a task and the choices have it]. */
function entries(columns) {
  const names = asOptions(columns.map(({ name }) => name));
  const needed = () => select([["", "Choose a column"], ...names], { required: true });
  const optional = () => select([["", "No column"], ...names]);
  const several = (required) => select(names, { multiple: true, required });
  const whole = (more) => h("input", { type: "number", min: 1, ...more });
  const switched = (usual, other) => select([["", usual], other]);
  const part = (key, label) => [key, label, optional(), followsParts(key)];
  const main = [
    ["target", "Column to predict", needed(), hasOneTarget],
    ["targets", "Columns to predict", several(true), hasTargets],
    ["task", "Kind of answer", select(TASKS)],
    ["group", "Column of queries", needed(), only("ranking")],
    ["event", "Column of events", needed(), only("survival")],
    [
      "event_value",
      "Value that marks the event",
      h("input", { placeholder: "1 or true" }),
      only("survival"),
    ],
    ["layout", "The table has", select(LAYOUTS), only("forecast")],
    ["time", "Column of dates", needed(), hasTimeColumn],
    part("second_part", "Next part of the time, if any"),
    part("third_part", "Third part of the time"),
    part("fourth_part", "Fourth part of the time"),
    ["series", "Columns that name a series", several(false), only("forecast")],
    ["horizon", "Steps ahead", whole({ required: true }), only("forecast")],
    ["name", "Name", h("input", { maxLength: 200 })],
  ];
  const ahead = checklist(
    "Known ahead",
    columns.map(({ name }) => name),
  );
  const country = h("input", { placeholder: "such as US or DE-BY" });
  const ofForecast = [
    ["gaps", "An absent date means", select(GAPS), only("forecast")],
    ["holidays", "Holidays of the country", country, only("forecast")],
    ["known_ahead", null, ahead, hasTimeColumn],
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
    ["effort", "Effort", select(EFFORTS)],
    ["time_limit", "Time limit in seconds", numberInput("Time limit in seconds")],
    ["weight", "Weight", optional()],
    ["offset", "Offset", optional(), only("", "regression", "binary")],
    [
      "duration_unit",
      "Unit of the durations",
      select([["", "As the cells say"], ...asOptions(UNITS)]),
      only("survival", "regression"),
    ],
    ["season", "Steps in a season", whole(), only("forecast")],
    ["loss", "Loss", select(LOSSES), only("", "regression", "forecast")],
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
    element: label ? field(label, control) : control,
  });
  return [main, ofForecast, ofUses, more].map((list) => list.map(described));
}

const valueOf = (control) =>
  control.multiple ? [...control.selectedOptions].map(({ value }) => value) : control.value;

/** A control's value as the service takes it. */
function sent({ key, control }) {
  if (key === "tags") return listed(control.value);
  if (key === "quantiles") return listed(control.value).map(Number);
  if (key === "name" || key === "holidays") return control.value.trim();
  return control.read ? control.read() : valueOf(control);
}

/** The options that the service takes, given the values of the controls by their keys. */
function asSent({ layout, ...values }) {
  const parts = TIME_PARTS.map((key) => values[key]).filter(Boolean);
  const others = Object.entries(values).filter(([key]) => !TIME_PARTS.includes(key));
  return {
    ...Object.fromEntries(others),
    time: parts.length > 1 ? parts : parts[0],
    time_in: layout === "dates" ? "header" : null,
  };
}

/** The form's controls. They start from `choices`, and keep it up to date. */
export function trainingOptions(columns, choices, onPreviewChange) {
  const [main, ofForecast, ofUses, more] = entries(columns);
  const all = [...main, ...ofForecast, ...ofUses, ...more];
  const controlOf = (wanted) => all.find(({ key }) => key === wanted).control;
  const fields = (list) => list.map(({ element }) => element);
  const found = { time: null, group: null };
  const usesNote = h("p", { ariaLive: "polite" });
  const usesForm = h("div.stack", usesNote, h("div.row", fields(ofUses)));
  const uses = folded("Later dates and new entities", usesForm);
  const planning = h("div.row", fields(ofForecast));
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
      element.hidden = control.disabled = !applies(task, choices);
    arrangeForecast(task === "forecast");
    const nGaps = columns.find(({ name }) => name === choices.target)?.n_missing ?? 0;
    gaps.hidden = drop.disabled = !nGaps || [...SEVERAL, "forecast"].includes(task);
    gapNote.textContent = `"${choices.target}" is missing in ${count(nGaps, "row")}, which cannot be learnt from.`;
    uses.hidden = task === "forecast";
    arrangeUses();
  }

  /** Offer the losses that a forecast takes, and as known ahead the columns that have no role. */
  function arrangeForecast(isForecast) {
    planning.hidden = !isForecast;
    const withRoles = chosen().filter(({ key }) => COLUMN_ROLES.includes(key));
    controlOf("known_ahead").withhold(withRoles.flatMap(({ control }) => valueOf(control)));
    const loss = controlOf("loss");
    for (const option of loss.options)
      option.disabled = isForecast && NOT_FOR_FORECASTS.includes(option.value);
    if (loss.selectedOptions[0].disabled) choices.loss = loss.value = "";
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
    if (given.task === "forecast") return;
    for (const key of ["time", "group"]) if (!given[key]) found[key] = inspection[key];
    arrange();
  }

  const gathered = (list) => ({
    ...asSent(Object.fromEntries(list.map((entry) => [entry.key, sent(entry)]))),
    drop_missing_target: gaps.hidden ? null : true,
  });

  function forPreview() {
    const list = chosen().filter(({ key }) => PREVIEWED.includes(key));
    const valid = list.filter(({ control }) => control.validity.valid);
    // The preview of a forecast shows each role as soon as it is chosen.
    return valid.length === list.length || choices.task === "forecast" ? gathered(valid) : {};
  }

  arrange();
  const moreOptions = folded("More options", h("div.row", fields(more)));
  moreOptions.open = more.some(({ control }) => !control.disabled && control.value);
  const first = h("div.row", fields(main), h("button.primary", "Train"));
  const element = [first, planning, gaps, uses, moreOptions];
  return { element, forPreview, showFound, read: () => gathered(chosen()) };
}
