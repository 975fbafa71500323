// Drop a file, see how it is read, and start a training.

import { ask } from "../api.js";
import { select } from "../controls.js";
import { action, card, failure, fill, h, load, table, warnings, wraps } from "../dom.js";
import { keepDraft, resumedDraft } from "../drafts.js";
import { cell, count, number, shorten } from "../format.js";
import { offerAdvice, titleOf } from "../wording.js";
import { trainingOptions } from "./options.js";
import { KNOWN, plannedForecast } from "./series.js";
import { stem, upload } from "./upload.js";

const USES = [
  ["number", "number"],
  ["category", "category"],
  ["datetime", "date"],
  ["text", "text"],
  ["ignore", "leave out"],
];
const DIRECTIONS = [
  ["", "any way"],
  ["1", "only up"],
  ["-1", "only down"],
];
// The remedies that take more than setting a control to the value in the message.
const ADVICE = {
  types: `change “${titleOf("types")}” for that column`,
  ignore: "choose “leave out” for that column",
  task: `change the “${titleOf("task")}”`,
  drop_missing_target: `tick “${titleOf("drop_missing_target")}”`,
  offset: `choose the logarithm of that column for “${titleOf("offset")}” under “More options”`,
  known_ahead: `tick that column under “${titleOf("known_ahead")}”`,
  gaps: `choose what “${titleOf("gaps")}”`,
};
const NO_ROWS =
  "The file has names of columns, but no rows. Choose another file or, if its one line is a row, " +
  `change “${titleOf("header")}” under “Reading options”.`;

// The last file and all that was chosen for it, until they are sent.
let unsent = null;

export async function train() {
  let draft = resumedDraft() ?? unsent;
  const outcome = h("div.stack"); // it outlasts the form, which a reading option builds anew
  async function inspect(form, signal) {
    if (form.file.name !== draft?.form.file.name) {
      const choices = { name: stem(form.file).trim().slice(0, 200) };
      draft = { choices, uses: new Map(), directions: new Map() };
    }
    draft.form = form;
    unsent = draft;
    fill(outcome);
    const unguided = await ask("tables/inspect", { form, signal });
    if (!unguided.n_rows) throw new Error(NO_ROWS);
    return request(draft, unguided, outcome);
  }
  offerAdvice(ADVICE);
  const chooser = upload("Choose a table", "Reading the file…", inspect, draft?.form);
  return [h("h1", "Train a model"), chooser];
}

/** What the service does with a column unless it is told otherwise. */
const usual = ({ role, type, error }) =>
  role === "unused" && !error ? "ignore" : (type ?? "category");

/** The form, and below it a preview that follows it. `unguided` is the file read with no choice. */
function request(draft, unguided, outcome) {
  const { columns } = unguided;
  const options = trainingOptions(columns, draft.choices, showPreview);
  const controls = new Map(columns.map((c) => [c.name, columnControls(c, draft, showPreview)]));
  const preview = h("div.stack");
  let previewed = null; // the latest inspection, and the table that it is of
  const ofColumns = (read) => columns.flatMap(({ name }) => read(name) ?? []);

  function ofTable() {
    const uses = columns.flatMap((column) => {
      const use = draft.uses.get(column.name) ?? usual(column);
      return use === usual(column) ? [] : [[column.name, use]];
    });
    const isLeftOut = ([, use]) => use === "ignore";
    return {
      ignore: uses.filter(isLeftOut).map(([name]) => name),
      types: Object.fromEntries(uses.filter((use) => !isLeftOut(use))),
    };
  }

  function showPreview() {
    const given = { ...ofTable(), ...options.forPreview() };
    const form = { ...given, ...draft.form };
    fill(outcome);
    const isGuided = Object.values(given).some((value) => value && Object.keys(value).length);
    const inspection = async (signal) =>
      isGuided ? ask("tables/inspect", { form, signal }) : unguided;
    load(preview, async (signal) => {
      try {
        previewed = { table: draft.form, inspection: inspection(signal) };
        const inspected = await previewed.inspection;
        options.showFound(inspected, given);
        return reading(inspected, controls);
      } catch (error) {
        return [failure(error), reading({ ...unguided, warnings: [] }, controls)];
      }
    });
  }

  /** Throw what the preview has found that a training would refuse. */
  async function requireTrainable() {
    if (previewed.table !== draft.form) return;
    const inspected = await previewed.inspection.catch(() => null);
    const refusal = inspected?.error ?? inspected?.columns.find(({ error }) => error)?.error;
    if (refusal) throw new Error(refusal.message);
  }

  async function start() {
    const direction = (name) => controls.get(name).direction;
    const monotone = ofColumns((name) =>
      direction(name).value && !direction(name).hidden
        ? [[name, Number(direction(name).value)]]
        : null,
    );
    const given = { ...ofTable(), ...options.read(), monotone: Object.fromEntries(monotone) };
    await requireTrainable();
    const form = { ...given, wait: false, ...draft.form };
    const model = await ask("models", { form }).catch((error) => {
      options.reveal(error.option);
      throw error;
    });
    keepDraft(model, "#/train", draft);
    unsent = null;
    location.hash = `#/models/${model.id}`;
  }

  showPreview();
  const form = action(outcome, start, "Uploading…", options.element);
  return [card("What to learn", null, form, outcome), preview];
}

function columnControls(column, { uses, directions }, onChange) {
  const { name } = column;
  const use = select(USES, {
    value: uses.get(name) ?? usual(column),
    ariaLabel: `Read ${name} as`,
  });
  const ariaLabel = `As ${name} rises, the answer moves`;
  const direction = select(DIRECTIONS, { value: directions.get(name) ?? "", ariaLabel });
  use.onchange = () => {
    uses.set(name, use.value);
    onChange();
  };
  direction.onchange = () => directions.set(name, direction.value);
  return { use, direction };
}

const roleOf = ({ role, known }) => KNOWN[known] ?? (role === "feature" ? "input" : role);

function reading(inspection, controls) {
  const { columns, target, forecast, error, n_rows: nRows, warnings: notices } = inspection;
  const rows = columns.map((column) => {
    const { use, direction } = controls.get(column.name);
    const isReadAtStep = column.role === "feature" && column.known !== "past";
    direction.hidden = !isReadAtStep || !["number", "datetime"].includes(column.type);
    const samples = column.samples.map((value) => shorten(cell(value), 24)).join(" · ");
    return [
      column.name,
      column.role === "series" ? "name" : use,
      roleOf(column),
      number(column.n_missing),
      number(column.n_distinct),
      wraps(h("span.faint", samples)),
      direction,
    ];
  });
  const classes = target?.classes && ` (${shorten(target.classes.join(", "), 80)})`;
  const task = target ? `. The task is ${target.task}${classes ?? ""}.` : "";
  const head = ["Column", titleOf("types"), "Role", "Missing", "Distinct", "First values"];
  return card(
    "How the columns are read",
    `${count(nRows, "row")}, ${count(columns.length, "column")}${task}`,
    forecast && h("p", plannedForecast(forecast)),
    error && failure(error),
    columns.map((column) => column.error && failure(column.error)),
    warnings(notices),
    table([...head, "As it rises, the answer moves"], rows),
  );
}
