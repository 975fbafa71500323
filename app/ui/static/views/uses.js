// Later dates and new entities: what a table holds of them, and how good a model is for each.

import { card, folded, h, numberTable } from "../dom.js";
import { cell, metric, metricKeys, number } from "../format.js";
import { metricsTable } from "./metrics.js";

const USES = { familiar: "Familiar rows", later: "Later dates", new_entities: "New entities" };
const FOLD_FACTS = {
  n_train_rows: "Training rows",
  train_end: "Trained up to",
  n_rows: "Held-out rows",
  start: "Held out from",
  end: "Held out to",
};

/** What a training will do, given the columns that were `found` and the user's `choices`. */
export function plannedUses(found, { time, group, holdout }) {
  const sentences = [];
  if (time) sentences.push(`The model will be measured on later dates in "${time}".`);
  else if (found.time)
    sentences.push(
      `"${found.time}" looks like the time of each row. If later dates prove harder to predict, the model is fitted and measured for them too.`,
    );
  if (group)
    sentences.push(
      `The model will be measured on new values of "${group}", and will not learn from that column.`,
    );
  else if (found.group)
    sentences.push(
      `"${found.group}" looks like whom or what each row is about. If new ones prove harder to predict, the model is fitted and measured for them too.`,
    );
  if (sentences.length) return sentences.join(" ");
  return holdout
    ? "The model will be measured on shuffled rows, which says nothing of later dates or new entities."
    : "No column of time or of entities, such as customers, was found.";
}

/** The service's sentences on a model's uses, and all the metrics of each use. */
export function uses({ summary, metrics, provenance }) {
  if (!summary.length) return null;
  // With a given group, no held-out row is of a familiar entity.
  const names = provenance.options?.group ? { ...USES, familiar: USES.new_entities } : USES;
  const sets = Object.entries(metrics.uses ?? {}).map(([use, figures]) => [names[use], figures]);
  return card(
    "How good it is for each use",
    null,
    summary.map((sentence) => h("p", sentence)),
    sets.length > 0 && folded("All metrics", metricsTable(sets)),
  );
}

/** A column for each fold of a validation. */
export function folds(validation) {
  const byFold = validation?.by_fold;
  if (!byFold?.length) return null;
  const row = (label, key, text) => [label, ...byFold.map((fold) => text(fold[key]))];
  const facts = Object.keys(FOLD_FACTS).filter((key) => key in byFold[0]);
  const metrics = metricKeys(byFold[0]).filter((key) => !facts.includes(key));
  const rows = [
    ...facts.map((key) => row(FOLD_FACTS[key], key, cell)),
    ...metrics.map((key) => row(metric(key), key, number)),
  ];
  const head = ["Figure", ...byFold.map((_, i) => `Fold ${i + 1}`)];
  const note = "Each fold is one fit, measured on rows that it did not learn from.";
  return card("By fold", note, numberTable(head, rows));
}
