// Put a model to use: under an alias, as a report for a reviewer, or as a file for another system.

import { ask, call, save } from "../api.js";
import { checkbox, field, select } from "../controls.js";
import { card, h, load, table, task } from "../dom.js";
import { moment, title } from "../format.js";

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
  async function download(route, suffix) {
    const response = await call(`models/${model.id}/${route}`, { accept: "*/*" });
    save(await response.blob(), `${title(model)}.${suffix}`);
  }
  const format = select(EXPORTS.map(([label], i) => [i, label]));
  function exported() {
    const [, query, suffix] = EXPORTS[format.value];
    return download(`export?${query}`, suffix);
  }
  const report = card(
    "Report",
    "One file for a reviewer, which opens offline and prints well.",
    task(() => download("report", "html"), "Writing…", h("button", "Download the report")),
  );
  const exports = card(
    "Export",
    "A file holds the trees and the names of the levels. It holds no rows unless you ask for them.",
    task(exported, "Exporting…", field("Format", format), h("button", "Export")),
  );
  return [aliases(model), h("div.pair", report, exports)];
}

function aliases(model) {
  const list = h("div.stack");
  const name = h("input", { required: true, placeholder: "such as production" });
  const force = h("input");
  const refresh = () =>
    load(list, async (signal) => listing((await ask("aliases", { signal })).items));
  async function change(alias, route, method, json) {
    await call(`aliases/${encodeURIComponent(alias)}${route}`, { method, json });
    await refresh();
  }
  const point = () =>
    change(name.value.trim(), "", "PUT", { model_id: model.id, force: force.checked });

  function row({ alias, history: [present, previous] }) {
    const link = ({ model_id: id }) =>
      id === model.id ? "this model" : h("a", { href: `#/models/${id}/release` }, id.slice(0, 8));
    const button = (label) => h("button", { ariaLabel: `${label} ${alias}` }, label);
    const rollBack = () =>
      change(alias, "/rollback", "POST", { from: present.model_id, force: force.checked });
    return [
      alias,
      link(present),
      moment(present.set_at),
      previous ? link(previous) : "–",
      previous && task(rollBack, "Moving…", button("Roll back")),
      task(() => change(alias, "", "DELETE"), "Removing…", button("Remove")),
    ];
  }
  function listing(items) {
    const own = items.filter(({ history }) => history.some(({ model_id: id }) => id === model.id));
    const head = [
      "Alias",
      "Points at",
      "Since",
      "Before that",
      "Undo the move",
      "Remove the alias",
    ];
    return own.length ? table(head, own.map(row)) : h("p", "No alias has pointed at this model.");
  }

  refresh();
  const controls = [
    field("Alias", name),
    checkbox("Even if its model has another target, other columns or other classes", force),
    h("button.primary", "Point it at this model"),
  ];
  const note =
    "Programs call an alias in place of a model's id, so that you can change the model under them.";
  return card("Aliases", note, list, task(point, "Moving…", controls));
}
