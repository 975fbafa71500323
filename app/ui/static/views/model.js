// A model's page: its heading, and the open tab or the state of its training.

import { ask, call } from "../api.js";
import { field, listed } from "../controls.js";
import { failure, fill, folded, h, later, showAgain, task } from "../dom.js";
import { count, title } from "../format.js";
import { columns } from "./columns.js";
import { deletion } from "./deletion.js";
import { evaluate } from "./evaluate.js";
import { forecast } from "./forecast.js";
import { monitor } from "./monitor.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { progress } from "./progress.js";
import { release } from "./release.js";
import { retrain } from "./retrain.js";
import { score } from "./score.js";
import { stopped } from "./stopped.js";
import { trees } from "./trees.js";

const forecasts = (model) => Boolean(model.forecast);
const predicts = (model) => !model.forecast;
const hasOptions = (model) => Boolean(model.provenance.options); // another library's model has none

/** Each tab as [its address, its label, its view, whether a model has it]. */
const TABS = [
  ["overview", "Overview", overview],
  ["forecast", "Forecast", forecast, forecasts],
  ["columns", "Columns", columns],
  ["trees", "Trees", trees],
  ["try", "Try a row", predict, predicts],
  ["score", "Score a file", score, predicts],
  ["evaluate", "Evaluate", evaluate],
  ["monitor", "Monitor", monitor, predicts],
  ["retrain", "Retrain", retrain, hasOptions],
  ["release", "Release", release],
];

export async function model(id, tab, signal) {
  const page = h("div.stack");
  async function show() {
    const model = await ask(`models/${encodeURIComponent(id)}`, { signal });
    fill(page, await heading(model, signal), body(model, tab, showAfterTraining, signal));
  }
  const showAfterTraining = () =>
    show().catch((error) => {
      if (signal.aborted) return;
      fill(
        page,
        error.code === "model_not_found" ? gone("This model was deleted.") : failure(error),
      );
    });
  await show().catch((error) => {
    if (error.code !== "model_not_found") throw error;
    fill(page, gone("It may have been deleted."));
  });
  return page;
}

const gone = (why) => [
  h("h1", "No such model"),
  h("p", why),
  h("a.button", { href: "#/" }, "See all models"),
];

async function heading(model, signal) {
  const facts = model.status === "ready" && [
    `Predicts ${model.target}`,
    model.task,
    model.n_rows && count(model.n_rows, "row"),
    count(model.n_trees, "tree"),
    `${model.mode} mode`,
  ];
  const parent = model.parent && [
    " · ",
    h("a", { href: `#/models/${model.parent}` }, "its parent"),
  ];
  const about = h(
    "div",
    h("h1", title(model)),
    h("p.faint", [...(facts || []), model.id].filter(Boolean).join(" · "), parent),
    h(
      "p.tags",
      model.tags.map((tag) => h("span.badge", tag)),
    ),
  );
  const outcome = h("div.stack");
  const deleting = await deletion(model, outcome, signal);
  return [h("div.row.spread", about, deleting), outcome, renaming(model)];
}

function renaming(model) {
  const name = h("input", { value: model.name ?? "", maxLength: 200 });
  const tags = h("input", { value: model.tags.join(", "), placeholder: "with commas between" });
  async function send() {
    const json = { name: name.value.trim() || null };
    // A tag may hold a comma, so the list is sent only if it was changed.
    if (tags.value !== model.tags.join(", ")) json.tags = listed(tags.value);
    await call(`models/${model.id}`, { method: "PATCH", json });
    showAgain();
  }
  const controls = [field("Name", name), field("Tags", tags), h("button", "Save")];
  return folded("Rename or tag", h("div.stack", task(send, "Saving…", controls)));
}

function body(model, tab, onTrained, signal) {
  if (["failed", "cancelled"].includes(model.status)) return stopped(model);
  if (model.status !== "ready") return progress(model, onTrained, signal);
  const tabs = TABS.filter(([, , , has]) => has?.(model) ?? true);
  const [open, , view] = tabs.find(([key]) => key === tab) ?? tabs[0];
  const link = ([key, label]) =>
    h(
      "a",
      { href: `#/models/${model.id}/${key}`, ariaCurrent: key === open ? "page" : null },
      label,
    );
  return [h("nav", { ariaLabel: "Model" }, tabs.map(link)), later(() => view(model, signal))];
}
