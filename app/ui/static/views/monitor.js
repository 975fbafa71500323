// Whether a live model still sees the data that it was trained on, and is still right.

import { ask } from "../api.js";
import { asOptions, field, select } from "../controls.js";
import { card, done, folded, h, later, load, numberTable, task, warnings } from "../dom.js";
import { count, number, percent, title } from "../format.js";
import { offerAdvice } from "../wording.js";
import { aliasesOf } from "./aliases.js";
import { metricsTable } from "./metrics.js";
import { byPeriod, whatDrifted } from "./periods.js";
import { upload } from "./upload.js";

const PERIODS = [
  ["day", "Day"],
  ["week", "Week"],
  ["month", "Month"],
];
const NO_REFERENCE =
  "This model keeps no summary of its training rows, so drift cannot be measured. Give it a table of ordinary rows.";

export async function monitor(model, signal) {
  offerAdvice({
    retrain: "train it again on the tab “Retrain”",
    row_id: "name it in “Column of ids”",
  });
  const names = (await aliasesOf(model, signal)).map(({ alias }) => alias);
  const subject = select([[model.id, "This model"], ...asOptions(names)]);
  const period = select(PERIODS);
  const since = h("input", { type: "date", max: "9999-12-31" });
  const until = h("input", { type: "date", max: "9999-12-31" });
  const pathOf = (route) => `models/${encodeURIComponent(subject.value)}/${route}`;

  async function showServed(signal) {
    if (since.value && until.value && since.value > until.value)
      throw new Error("“First day” is after “Last day”. Change one of them.");
    const query = new URLSearchParams({ period: period.value });
    if (since.value) query.set("since", since.value);
    if (until.value) query.set("until", until.value);
    try {
      const answer = await ask(`${pathOf("monitor")}?${query}`, { signal });
      return served(answer, Boolean(since.value || until.value));
    } catch (error) {
      if (error.code !== "no_profile") throw error;
      return h("p", "There is nothing to show without a reference table or true outcomes.");
    }
  }
  const live = later(showServed);
  const refresh = () => load(live, showServed);

  const controls = [
    names.length > 0 && field("Rows served by", subject),
    field("Period", period),
    field("First day", since),
    field("Last day", until),
  ];
  return [
    !model.has_profile && card("Reference table", NO_REFERENCE, reference(model)),
    h("div.row", { onchange: refresh }, controls),
    live,
    model.has_profile && folded("Check a file for drift", fileDrift(model)),
    folded("Add true outcomes", outcomes(model, pathOf, refresh)),
    model.has_profile && folded("Use another reference table", reference(model)),
  ];
}

/** A way to copy a model, so that the copy's rows are compared with those of a table. */
function reference(model) {
  async function offer(table) {
    async function copy() {
      const form = { name: title(model), tags: model.tags, ...table };
      const { id } = await ask(`models/${model.id}/copy`, { form });
      location.hash = `#/models/${id}/monitor`;
    }
    return [
      h("p.faint", "The copy gives the same answers. Have your programs call it from now on."),
      task(copy, "Copying…", h("button.primary", "Save a copy with this reference")),
    ];
  }
  return upload("Choose a reference table", "Loading…", offer);
}

function fileDrift(model) {
  async function compare(form, signal) {
    const answer = await ask(`models/${model.id}/drift`, { form, signal });
    const note = `${count(answer.n_rows, "row")}, beside the reference.`;
    return [warnings(answer.warnings), card("This file", note, verdict(answer), columns(answer))];
  }
  return upload("Choose rows to check", "Comparing…", compare);
}

function outcomes(model, pathOf, onJoined) {
  const ids = h("input");
  async function join(table) {
    const answer = await ask(pathOf("outcomes"), { form: { row_id: ids.value, ...table } });
    onJoined();
    return done(
      `${count(answer.matched, "outcome")} joined, ${answer.repeated} repeated, ${answer.unknown} unknown.`,
    );
  }
  const chooser = upload("Choose outcomes", "Joining…", join);
  // Outcomes that were joined must not be sent again, but those that were refused may be.
  ids.onchange = () => chooser.querySelector(".error") && chooser.refresh();
  const note = `A table of the ids under which your program had rows predicted, and their true ${model.target}.`;
  return h("div.stack", h("p.faint", note), h("div.row", field("Column of ids", ids)), chooser);
}

function served(answer, hasDates) {
  if (!answer.periods.length) {
    const note = hasDates ? "No rows were served on these days." : "No rows have been served yet.";
    return card("Served rows", note);
  }
  return h("div.pair", headline(answer), byPeriod(answer), liveFigures(answer.metrics));
}

function headline(answer) {
  if (!answer.headline) return null;
  const { start, end, n_rows: nRows } = answer.headline;
  const days = start === end ? `on ${start}` : `from ${start} to ${end}`;
  const note = `${count(nRows, "row")} ${days} (UTC), beside the reference.`;
  if (nRows < answer.min_rows)
    return card("Served rows", note, h("p", `It takes ${answer.min_rows} rows to tell drift.`));
  // One bad day can vanish among the rows of many good ones.
  const nDrifted = answer.periods.filter((period) => whatDrifted(period).length).length;
  const tally = `There was drift in ${nDrifted} of ${count(answer.periods.length, answer.period)}.`;
  return card("Served rows", note, verdict(answer), nDrifted > 0 && h("p", tally), columns(answer));
}

function liveFigures(metrics) {
  if (!metrics) return null;
  const sets = [
    ["Live", metrics.live],
    ["Validation", metrics.validation],
  ];
  const note = `On ${count(metrics.n_rows, "row")} with an outcome, over all the periods.`;
  return card("Live figures", note, metricsTable(sets));
}

function verdict(drift) {
  const moved = whatDrifted(drift);
  return moved.length ? h("p.warning", `Drifted: ${moved.join(", ")}.`) : done("Nothing has drifted.");
}

function columns(drift) {
  const openEnded = drift.columns.filter((c) => c.open_ended).map(({ name }) => `"${name}"`);
  const rows = drift.columns
    .filter((c) => !c.open_ended)
    .toSorted((a, b) => b.drifted - a.drifted || b.psi - a.psi)
    .map((c) => [
      c.name,
      c.drifted ? "yes" : "no",
      number(c.psi),
      percent(c.missing_share),
      percent(c.out_of_range_share),
    ]);
  return [
    numberTable(["Column", "Drifted", "PSI", "Missing", "Out of range"], rows),
    openEnded.length > 0 &&
      h("p.faint", `New values are normal in ${openEnded.join(", ")}, and never count as drift.`),
  ];
}
