// Measure a model on a file with known answers: alone, by segment, or against another model.

import { ask } from "../api.js";
import { line, plot, wholeNumbers } from "../charts.js";
import { checkbox, field, select } from "../controls.js";
import { card, done, h, numberTable, warnings } from "../dom.js";
import {
  apart,
  count,
  metric,
  moment,
  number,
  percent,
  signed,
  title,
  titleWithId,
} from "../format.js";
import { offerAdvice } from "../wording.js";
import { confusion, thresholdInput } from "./decisions.js";
import { metricsTable } from "./metrics.js";
import { segmentChoice, segments } from "./segments.js";
import { upload } from "./upload.js";

export async function evaluate(model, signal) {
  const query = new URLSearchParams({ task: model.task, status: "ready", limit: 200 });
  const { items } = await ask(`models?${query}`, { signal });
  const others = items.filter(({ id, target }) => id !== model.id && target === model.target);
  const labelled = others.map((other) => [
    other.id,
    `${title(other)} (${moment(other.created_at)})`,
  ]);
  const against = select([["", "No other model"], ...labelled]);
  const by = segmentChoice(model);
  const threshold = thresholdInput({ placeholder: model.threshold });
  const drop = h("input");

  async function measure(table, signal) {
    await by.addColumnsOf(table, signal);
    const form = {
      against: against.value,
      by: by.value,
      threshold: threshold.read(),
      drop_missing_target: drop.checked,
      ...table,
    };
    const answer = await ask(`models/${model.id}/evaluate`, { form, signal });
    const sets = [
      ["This file", answer.metrics],
      ["Validation", model.metrics.validation],
    ];
    const other = others.find(({ id }) => id === form.against);
    const cut = form.threshold ?? model.threshold;
    return [
      warnings(answer.warnings),
      other && comparison(answer.against, model, other),
      card("Figures", `On ${count(answer.n_rows, "row")}.`, metricsTable(sets)),
      segments(model, answer.by, by.selectedOptions[0].text),
      confusion(model, answer.metrics.confusion_matrix, cut && `At a threshold of ${cut}.`),
      lift(answer.metrics.lift),
    ];
  }
  offerAdvice({ drop_missing_target: "tick “Drop the rows that have no target”" });
  const chooser = upload(`Choose rows that hold ${model.target}`, "Measuring…", measure);
  const controls = [
    field("Compare with", against),
    field("Segment by", by),
    model.task === "binary" && field("Threshold", threshold),
    !model.forecast && checkbox("Drop the rows that have no target", drop),
  ];
  return [h("div.row", { onchange: chooser.refresh }, controls), chooser];
}

function comparison(against, model, other) {
  // A retrained model has the name of its parent.
  const nameOf = title(model) === title(other) ? titleWithId : title;
  const names = { this: nameOf(model), other: nameOf(other) };
  const rows = Object.entries(against.metrics).map(([key, each]) => {
    const text = apart([each.value, each.against_value]);
    const interval = each.interval?.map((end) => signed(end, text)).join(" to ") ?? "–";
    const better = h("span.wraps", names[each.better] ?? "no clear difference");
    return [metric(key), better, text(each.value), text(each.against_value), interval];
  });
  const head = ["Metric", "Better", names.this, names.other, "95% interval of the difference"];
  const winner = names[against.better];
  const verdict = winner ? `${winner} is better.` : "Neither is clearly better.";
  return card(
    "Comparison",
    `This model, ${names.this}, and ${names.other} on the same rows. ${metric(against.metric)} decides.`,
    done(h("strong", verdict)),
    numberTable(head, rows),
  );
}

/** The rows in tenths. Those of two classes have a `rate`, and a regression's have two means. */
function lift(deciles) {
  if (!deciles?.length) return null;
  const note = "The rows in tenths, the highest predictions first.";
  const gains = (tenth) => [number(tenth.lift), percent(tenth.captured)];
  if ("rate" in deciles[0]) {
    const rows = deciles.map((tenth) => [tenth.decile, percent(tenth.rate), ...gains(tenth)]);
    return card("Lift", note, numberTable(["Tenth", "Rate", "Lift", "Positives found"], rows));
  }
  const text = apart(deciles.flatMap(({ actual, predicted }) => [actual, predicted]));
  const rows = deciles.map((tenth) => [
    tenth.decile,
    text(tenth.actual),
    text(tenth.predicted),
    ...gains(tenth),
  ]);
  const points = (key) => deciles.map((tenth) => ({ x: tenth.decile, y: tenth[key] }));
  const series = [
    line("Actual", points("actual"), "orange", { pointRadius: 3 }),
    line("Predicted", points("predicted"), "blue", { pointRadius: 3 }),
  ];
  return card(
    "Lift",
    note,
    plot("Lift", series, { x: "Tenth", y: "Mean", xAxis: wholeNumbers }),
    numberTable(["Tenth", "Actual", "Predicted", "Lift", "Share of the total so far"], rows),
  );
}
