// A model's page: its heading, and the open tab or the state of its training.

import { ask, call, events } from "../api.js";
import { byRound, line, plot, wholeNumbers } from "../charts.js";
import { action, failure, fill, h, later } from "../dom.js";
import { count, title } from "../format.js";
import { columns } from "./columns.js";
import { overview } from "./overview.js";
import { predict } from "./predict.js";
import { score } from "./score.js";
import { trees } from "./trees.js";

const TABS = [
  ["overview", "Overview", overview],
  ["columns", "Columns", columns],
  ["trees", "Trees", trees],
  ["try", "Try a row", predict],
  ["score", "Score a file", score],
];
const REDRAW_MILLISECONDS = 200;

export async function model(id, tab, signal) {
  const page = h("div.stack");
  const show = (model) => fill(page, heading(model), body(model, tab, show, signal));
  show(await ask(`models/${encodeURIComponent(id)}`, { signal }));
  return page;
}

function heading(model) {
  const facts = model.status === "ready" && [
    `Predicts ${model.target}`,
    model.task,
    model.n_rows && count(model.n_rows, "row"),
    count(model.n_trees, "tree"),
    `${model.mode} mode`,
  ];
  const outcome = h("div.stack");
  async function remove() {
    if (!confirm(`Delete "${title(model)}" for good?`)) return;
    await call(`models/${model.id}`, { method: "DELETE" });
    location.hash = "#/";
  }
  return [
    h(
      "div.row.spread",
      h(
        "div",
        h("h1", title(model)),
        h("p.faint", [...(facts || []), model.id].filter(Boolean).join(" · ")),
      ),
      action(outcome, remove, "Deleting…", h("button.danger", "Delete")),
    ),
    outcome,
  ];
}

function body(model, tab, show, signal) {
  const again = h("a.button", { href: "#/train" }, "Train again");
  if (model.status === "failed")
    return [failure(`The training failed. ${model.error.detail}`), again];
  if (model.status === "cancelled") return [h("p.warning", "This training was cancelled."), again];
  if (model.status !== "ready") return training(model, show, signal);
  const [open, , view] = TABS.find(([key]) => key === tab) ?? TABS[0];
  const link = ([key, label]) =>
    h(
      "a",
      { href: `#/models/${model.id}/${key}`, ariaCurrent: key === open ? "page" : null },
      label,
    );
  return [h("nav", { ariaLabel: "Model" }, TABS.map(link)), later(() => view(model, signal))];
}

/** Live progress. It calls `onDone` with the model once the training ends, however it ends. */
function training(model, onDone, signal) {
  const bar = h("progress", { max: 1, ariaLabel: "Training progress" });
  const stage = h("strong", "Waiting for a worker…");
  const series = [line("Training rows", [], "grey"), line("Held-out rows", [], "blue")];
  const curve = plot("Loss by round", series, {
    x: "Round",
    y: "Lowest loss so far",
    xAxis: wholeNumbers,
  });
  const outcome = h("div.stack");
  const cancel = async () => void (await call(`models/${model.id}/cancel`, { method: "POST" }));
  let lowest = null;
  let last = null;
  let redraw = null;

  // Automatic mode runs many fits, some at once. The curve is their lowest loss at each round.
  function record(progress) {
    if (progress.round === null) return;
    if (progress.stage !== last?.stage) lowest = [[], []];
    [progress.train_loss, progress.validation_loss].forEach((loss, i) => {
      if (loss !== null)
        lowest[i][progress.round] = Math.min(loss, lowest[i][progress.round] ?? loss);
    });
    last = progress;
    redraw ??= setTimeout(draw, REDRAW_MILLISECONDS);
  }

  function draw() {
    redraw = null;
    if (!curve.isConnected) return;
    const left = last.seconds_left === null ? "" : `, about ${duration(last.seconds_left)} left`;
    stage.textContent = `${Math.floor(100 * last.fraction)}%: ${last.stage}${left}`;
    bar.value = last.fraction;
    series.forEach((each, i) => (each.data = byRound(lowest[i]).filter(Boolean)));
    curve.chart.update();
  }

  async function follow() {
    for (;;) {
      for await (const { event, data } of events(`models/${model.id}/events`, signal)) {
        if (event === "done") return onDone(data);
        record(data);
      }
      // A server that shuts down ends the stream early; another may carry on.
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
  follow().catch((error) => signal.aborted || fill(outcome, failure(error.message)));

  const stop = action(outcome, cancel, "Cancelling…", h("button", "Cancel"));
  return h("section.card", h("div.row.spread", stage, stop), bar, outcome, curve);
}

const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
