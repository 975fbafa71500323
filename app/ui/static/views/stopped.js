// A training that failed or was cancelled, and the way back to its form.

import { failure, h } from "../dom.js";
import { draftAddress } from "../drafts.js";
import { offerAdvice } from "../wording.js";

const MENDED_IN_THE_FORM = [
  "types",
  "ignore",
  "target",
  "task",
  "drop_missing_target",
  "missing_values",
  "event_value",
  "duration_unit",
  "loss",
  "gaps",
  "known_ahead",
];

export function stopped(model) {
  const [href, label] = wayBack(model);
  const link = h("a.button", { href }, label);
  if (model.status === "cancelled") return [h("p.warning", "This training was cancelled."), link];
  const remedy = `press “${label}” and change that in the form`;
  for (const option of MENDED_IN_THE_FORM) offerAdvice({ [option]: remedy });
  return [h("p", "The training failed."), failure({ message: model.error.detail }), link];
}

/** Only the tab that sent a file still has it. Any other starts from an empty form. */
function wayBack(model) {
  if (draftAddress(model)) return [draftAddress(model), "Train again"];
  if (model.parent) return [`#/models/${model.parent}/retrain`, "Retrain its parent"];
  return ["#/train", "Train a new model"];
}
