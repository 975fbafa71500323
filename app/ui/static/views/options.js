// The options of a training: the few that everyone needs, those of its task, and all the rest.

import {
  asOptions,
  checkbox,
  checklist,
  field,
  itemList,
  numberInput,
  select,
} from "../controls.js";
import { folded, h } from "../dom.js";
import { count } from "../format.js";
import { offerControl, titleOf } from "../wording.js";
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
const SPLIT_SEARCHES = [
  ["", "The usual"],
  ["screened", "Screened (faster)"],
  ["exact", "Exact (every bin)"],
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
const USES_FOLD = "Later dates and new entities";
const MORE_FOLD = "More options";

/**
 * Each option as [its name, its control, whether a task and the choices have it]. A label follows
 * where the service has no title for it, or where the task gives it a narrower sense.
 */
function entries(columns) {
  const names = columns.map(({ name }) => name);
  const needed = () => select([["", "Choose a column"], ...asOptions(names)], { required: true });
  const optional = () => select([["", "No column"], ...asOptions(names)]);
  const several = (key) => checklist(titleOf(key), names);
  const whole = (more) => h("input", { type: "number", min: 1, ...more });
  const switched = (usual, other) => select([["", usual], other]);
  const part = (key, label) => [key, optional(), followsParts(key), label];
  const main = [
    ["target", needed(), hasOneTarget],
    ["task", select(TASKS)],
    ["group", needed(), only("ranking"), "Column of queries"],
    ["event", needed(), only("survival")],
    ["event_value", h("input", { placeholder: "1 or true" }), only("survival")],
    ["layout", select(LAYOUTS), only("forecast"), "The table has"],
    ["time", needed(), hasTimeColumn, "Column of dates"],
    part("second_part", "Next part of the time, if any"),
    part("third_part", "Third part of the time"),
    part("fourth_part", "Fourth part of the time"),
    ["horizon", whole({ required: true }), only("forecast")],
    ["name", h("input", { maxLength: 200 })],
  ];
  const ofColumns = [
    ["targets", several("targets"), hasTargets],
    ["series", several("series"), only("forecast")],
  ];
  const ofForecast = [
    ["gaps", select(GAPS), only("forecast")],
    ["holidays", h("input", { placeholder: "such as US or DE-BY" }), only("forecast")],
    ["known_ahead", several("known_ahead"), hasTimeColumn],
  ];
  const search = switched("Yes", ["random", "No, use none but those I choose"]);
  const gap = numberInput(titleOf("gap"), { placeholder: "days, or the time's unit" });
  const ofUses = [
    ["holdout", search, except("ranking", "forecast")],
    ["time", optional(), except("forecast")],
    ["group", optional(), except("ranking", "forecast")],
    ["gap", gap, except("forecast")],
  ];
  const units = select([["", "As the cells say"], ...asOptions(UNITS)]);
  const classWeights = switched("By their rows", ["balanced", "The same"]);
  const more = [
    ["effort", select(EFFORTS)],
    ["time_limit", numberInput(titleOf("time_limit"))],
    ["weight", optional()],
    ["offset", optional(), only("", "regression", "binary")],
    ["duration_unit", units, only("survival", "regression")],
    ["season", whole(), only("forecast")],
    ["loss", select(LOSSES), only("", "regression", "forecast")],
    ["quantiles", itemList({ placeholder: "such as 0.9" }), only("", "regression")],
    ["positive_class", h("input"), only("", "binary")],
    ["class_weight", classWeights, only("", "binary", "multiclass")],
    ["interactions", switched("Freely", ["none", "Not at all"]), except("forecast")],
    ["derived", switched("If they help", ["none", "None (exact SHAP)"]), except("forecast")],
    ["split_search", select(SPLIT_SEARCHES)],
    ["tags", itemList()],
  ];
  const described = (list, fold) =>
    list.map(([key, control, applies = () => true, label = titleOf(key)]) => {
      const element = control.matches("fieldset") ? control : field(label, control);
      return { key, label, fold, control, applies, element };
    });
  const inView = [main, ofColumns, ofForecast].map((list) => described(list));
  return [...inView, described(ofUses, USES_FOLD), described(more, MORE_FOLD)];
}

/** Whether a control holds what a training needs of it. */
const isComplete = ({ key, control }) =>
  key === "targets" ? control.value.length > 0 : control.validity.valid;

/** A control's value as the service takes it. */
function sent({ key, control }) {
  if (key === "quantiles") return control.value.map((text) => text.replace(",", "."));
  if (key === "name" || key === "holidays") return control.value.trim();
  return control.read ? control.read() : control.value;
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
  const [main, ofColumns, ofForecast, ofUses, more] = entries(columns);
  const all = [...main, ...ofColumns, ...ofForecast, ...ofUses, ...more];
  const controlOf = (wanted) => all.find(({ key }) => key === wanted).control;
  const fields = (list) => list.map(({ element }) => element);
  const found = { time: null, group: null };
  const usesNote = h("p", { ariaLive: "polite" });
  const usesForm = h("div.stack", usesNote, h("div.row", fields(ofUses)));
  const uses = folded(USES_FOLD, usesForm);
  const planning = h("div.row", fields(ofForecast));
  const drop = h("input", { required: true, checked: Boolean(choices.drop) });
  const gapNote = h("p.warning");
  const gaps = h("div.stack", gapNote, checkbox(titleOf("drop_missing_target"), drop));
  const chosen = () => all.filter(({ control }) => !control.disabled);

  for (const { key, control } of all) {
    control.value = choices[key] ?? "";
    if (control.selectedIndex < 0) control.value = "";
    control.oninput = () => (choices[key] = control.value);
    control.onchange = () => {
      arrange();
      if (PREVIEWED.includes(key)) onPreviewChange();
    };
  }
  drop.onchange = () => {
    choices.drop = drop.checked;
    onPreviewChange();
  };

  /** Show the controls that the task has, and let messages name them. */
  function arrange() {
    const task = choices.task ?? "";
    for (const { control, element, applies } of all)
      element.hidden = control.disabled = !applies(task, choices);
    arrangeForecast(task === "forecast");
    arrangeGaps(task);
    uses.hidden = task === "forecast";
    arrangeUses();
    for (const { key, fold, label } of chosen()) offerControl(key, fold, label);
  }

  /** Offer to drop the rows that lack any of the targets. */
  function arrangeGaps(task) {
    const targets = [controlOf(SEVERAL.includes(task) ? "targets" : "target").value].flat();
    const lacking = columns.filter((column) => targets.includes(column.name) && column.n_missing);
    const facts = lacking.map((c) => `"${c.name}" is missing in ${count(c.n_missing, "row")}`);
    gaps.hidden = drop.disabled = !lacking.length || task === "forecast";
    gapNote.textContent = `${facts.join(", and ")}, which cannot be learnt from.`;
  }

  /** Offer the losses that a forecast takes, and as known ahead the columns that have no role. */
  function arrangeForecast(isForecast) {
    planning.hidden = !isForecast;
    const withRoles = chosen().filter(({ key }) => COLUMN_ROLES.includes(key));
    controlOf("known_ahead").withhold(withRoles.flatMap(({ control }) => control.value));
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
    const valid = list.filter(isComplete);
    // The preview of a forecast shows each role as soon as it is chosen.
    return valid.length === list.length || choices.task === "forecast" ? gathered(valid) : {};
  }

  function read() {
    if (chosen().some((entry) => entry.key === "targets" && !isComplete(entry)))
      throw new Error(`Tick the “${titleOf("targets")}”.`);
    return gathered(chosen());
  }

  /** Take the user to the control of an option that was refused. */
  function reveal(option) {
    const entry = chosen().find(({ key }) => key === option);
    if (!entry) return;
    if (entry.fold) entry.element.closest("details").open = true;
    entry.element.querySelector("input, select").focus();
  }

  arrange();
  const moreOptions = folded(MORE_FOLD, h("div.row", fields(more)));
  moreOptions.open = more.some(({ control }) => !control.disabled && control.value.length);
  const first = h("div.row", fields(main), h("button.primary", "Train"));
  const element = [first, fields(ofColumns), planning, gaps, uses, moreOptions];
  return { element, forPreview, showFound, read, reveal };
}
