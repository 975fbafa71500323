// Whether a live model still sees the data that it was trained on, and is still right.

import { ask } from "../api.js";
import { dashed, dates, dots, line, plot, timeOf } from "../charts.js";
import { field } from "../controls.js";
import { card, done, folded, h, later, load, numberTable, warnings } from "../dom.js";
import { count, number, percent } from "../format.js";
import { offerAdvice } from "../wording.js";
import { metricsTable } from "./metrics.js";
import { upload } from "./upload.js";

const NOTABLE_PSI = 0.1;

export async function monitor(model) {
  offerAdvice({
    retrain: "train it again on the tab “Retrain”",
    row_id: "name it in “Column of ids”",
  });
  const showServed = async (signal) => served(await ask(`models/${model.id}/monitor`, { signal }));
  const live = later(showServed);

  async function compare(form, signal) {
    const answer = await ask(`models/${model.id}/drift`, { form, signal });
    return [warnings(answer.warnings), drift("This file", answer)];
  }

  const ids = h("input");
  async function join(table) {
    const answer = await ask(`models/${model.id}/outcomes`, {
      form: { row_id: ids.value, ...table },
    });
    load(live, showServed);
    return done(
      `${count(answer.matched, "outcome")} joined, ${answer.repeated} repeated, ${answer.unknown} unknown.`,
    );
  }
  const note = `A table of the ids under which your program had rows predicted, and their true ${model.target}.`;
  const outcomes = [
    h("p.faint", note),
    h("div.row", field("Column of ids", ids)),
    upload("Choose outcomes", "Joining…", join),
  ];
  return [
    live,
    folded("Check a file for drift", upload("Choose rows to check", "Comparing…", compare)),
    folded("Add true outcomes", h("div.stack", outcomes)),
  ];
}

function served(answer) {
  const { days, metrics } = answer;
  const sets = metrics && [
    ["Live", metrics.live],
    ["Validation", metrics.validation],
  ];
  const figures =
    sets &&
    card("Live figures", `On ${count(metrics.n_rows, "row")} with an outcome.`, metricsTable(sets));
  if (!days.length) return [card("Served rows", "This model has served no rows yet."), figures];
  return [h("div.pair", byDay(days), drift("Served rows", answer)), figures];
}

function byDay(days) {
  const points = (list, value) => list.map((day) => ({ x: timeOf(day.day), y: value(day) }));
  const worst = (day) => day.max_psi;
  const series = [
    dots(
      "Drifted",
      points(
        days.filter(({ drifted }) => drifted.length),
        worst,
      ),
      "orange",
      { pointRadius: 6 },
    ),
    line("The furthest column", points(days, worst), "blue", { pointRadius: 3 }),
    line(
      "Predictions",
      points(days, (day) => day.prediction.psi),
      "grey",
      { pointRadius: 3 },
    ),
    line(
      "Worth noting",
      points(days, () => NOTABLE_PSI),
      "grey",
      { ...dashed, isUnlisted: true, pointRadius: 0 },
    ),
  ];
  const axes = {
    x: "Day",
    y: "PSI",
    xAxis: dates(days.map(({ day }) => timeOf(day))),
    yAxis: { min: 0 },
  };
  const rows = days
    .toReversed()
    .map(({ day, n_rows: n, drifted }) => [day, number(n), drifted.join(", ") || "nothing"]);
  return card(
    "Drift by day",
    "The population stability index (PSI) grows as the rows move away from those of training.",
    plot("Drift by day", series, axes),
    h("div.short", numberTable(["Day", "Rows", "Drifted"], rows)),
  );
}

function drift(title, { n_rows: nRows, drifted, columns, prediction }) {
  const moved = [...drifted, ...(prediction.drifted ? ["the predictions"] : [])];
  const openEnded = columns.filter((c) => c.open_ended).map(({ name }) => `"${name}"`);
  const rows = columns
    .filter((c) => !c.open_ended)
    .toSorted((a, b) => b.drifted - a.drifted || b.psi - a.psi)
    .map((c) => [
      c.name,
      c.drifted ? "yes" : "no",
      number(c.psi),
      percent(c.missing_share),
      percent(c.out_of_range_share),
    ]);
  return card(
    title,
    `${count(nRows, "row")}, beside those of training.`,
    moved.length ? h("p.warning", `Drifted: ${moved.join(", ")}.`) : done("Nothing has drifted."),
    numberTable(["Column", "Drifted", "PSI", "Missing", "Out of range"], rows),
    openEnded.length > 0 &&
      h("p.faint", `New values are normal in ${openEnded.join(", ")}, and never count as drift.`),
  );
}
