// Put a model to use: under an alias, as a report for a reviewer, or as a file for another system.

import { call, save } from "../api.js";
import { checkbox, field, select } from "../controls.js";
import { card, folded, h, task } from "../dom.js";
import { title } from "../format.js";
import { offerAdvice } from "../wording.js";
import { aliases } from "./aliases.js";
import { segmentChoice } from "./segments.js";
import { upload } from "./upload.js";

/** Each export as [its label, its query, its file's suffix]. */
const EXPORTS = [
  ["JSON, for this service", "format=json", "json"],
  ["JSON with training rows, to keep monitoring or forecasting", "format=json&with_rows=true", "json"],
  ["ONNX", "format=onnx", "onnx"],
  ["SQL for DuckDB", "format=sql&dialect=duckdb", "sql"],
  ["SQL for PostgreSQL", "format=sql&dialect=postgresql", "sql"],
  ["SQL for SQLite", "format=sql&dialect=sqlite", "sql"],
  ["LightGBM's text format", "format=lightgbm", "lightgbm"],
];

export async function release(model) {
  return [aliases(model), h("div.pair", report(model), exports(model))];
}

async function download(model, route, suffix, form) {
  const response = await call(`models/${model.id}/${route}`, { accept: "*/*", form });
  save(await response.blob(), `${title(model)}.${suffix}`);
}

function report(model) {
  const by = segmentChoice(model);
  const notes = h("textarea", { rows: 4 });
  const drop = h("input");
  async function offer(table, signal) {
    await by.addColumnsOf(table, signal);
    function write() {
      const options = { by: by.value, notes: notes.value, drop_missing_target: drop.checked };
      return download(model, "report", "html", { ...options, ...table });
    }
    return task(write, "Writing…", h("button.primary", "Download with this table"));
  }
  offerAdvice({ drop_missing_target: "tick “Drop the rows that have no target”" });
  const evidence = [
    field("Notes for the reviewer", notes),
    field("Segment by", by),
    !model.forecast && checkbox("Drop the rows that have no target", drop),
    upload(`Choose test rows that hold ${model.target}`, "Reading…", offer),
  ];
  return card(
    "Report",
    "One file for a reviewer, which opens offline and prints well.",
    task(() => download(model, "report", "html"), "Writing…", h("button", "Download the report")),
    folded("Add a test table, segments and notes", h("div.stack", evidence)),
  );
}

function exports(model) {
  const format = select(EXPORTS.map(([label], i) => [i, label]));
  function exported() {
    const [, query, suffix] = EXPORTS[format.value];
    return download(model, `export?${query}`, suffix);
  }
  return card(
    "Export",
    "A file holds the trees and the names of the levels. It holds no rows unless you ask for them.",
    task(exported, "Exporting…", field("Format", format), h("button", "Export")),
  );
}
