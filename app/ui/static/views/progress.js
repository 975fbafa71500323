// A training, live.

import { call, events, pause } from "../api.js";
import { byRound, line, plot, wholeNumbers } from "../charts.js";
import { action, failure, fill, h } from "../dom.js";

const REDRAW_MILLISECONDS = 200;
const RECONNECT_MILLISECONDS = 1000;
const BEFORE_THE_ROUNDS = {
  queued: "Waiting for a worker…",
  training: "Reading the table and preparing the training…",
};

/** It calls `onEnd` once the training ends, however it ends. */
export function progress(model, onEnd, signal) {
  const bar = h("progress", { max: 1, ariaLabel: "Training progress" });
  const stage = h("strong", BEFORE_THE_ROUNDS[model.status]);
  const restart = h("p.warning", { hidden: true }, "The training was interrupted, and began again.");
  const series = [line("Training rows", [], "grey"), line("Held-out rows", [], "blue")];
  const axes = { x: "Round", y: "Lowest loss so far", xAxis: wholeNumbers };
  const curve = plot("Loss by round", series, axes);
  const outcome = h("div.stack");
  async function cancel() {
    if (!confirm("Cancel this training? What it has learnt so far is lost.")) return;
    await call(`models/${model.id}/cancel`, { method: "POST" });
  }
  let lowest = null;
  let last = null;
  let redraw = null;

  // Automatic mode runs many fits, some at once. The curve is their lowest loss at each round.
  function record(progress) {
    if (progress.restarted) restart.hidden = false;
    if (progress.round === null) {
      if (progress.restarted || !last) showStart(progress.status);
      return;
    }
    if (progress.stage !== last?.stage) lowest = [[], []];
    [progress.train_loss, progress.validation_loss].forEach((loss, i) => {
      if (loss !== null)
        lowest[i][progress.round] = Math.min(loss, lowest[i][progress.round] ?? loss);
    });
    last = progress;
    redraw ??= setTimeout(draw, REDRAW_MILLISECONDS);
  }

  function showStart(status) {
    clearTimeout(redraw);
    redraw = last = null;
    stage.textContent = BEFORE_THE_ROUNDS[status];
    bar.removeAttribute("value");
    series.forEach((each) => (each.data = []));
    curve.chart?.update();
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

  // A server that stops ends the stream early. Another, or the same one restarted, carries on.
  async function follow() {
    for (; ; await pause(RECONNECT_MILLISECONDS)) {
      for await (const { event, data } of events(`models/${model.id}/events`, signal)) {
        if (event === "done") return;
        record(data);
      }
    }
  }
  follow().then(onEnd, (error) => {
    if (error.code === "model_not_found") onEnd();
    else if (!signal.aborted) fill(outcome, failure(error));
  });

  const stop = action(outcome, cancel, "Cancelling…", h("button", "Cancel"));
  return h("section.card", h("div.row.spread", stage, stop), bar, restart, outcome, curve);
}

const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
