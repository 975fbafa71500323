// The button that deletes a model, or the reason why it cannot be deleted.

import { call } from "../api.js";
import { action, h, load } from "../dom.js";
import { title } from "../format.js";
import { ALIASES_CHANGED, aliasesOf } from "./aliases.js";
import { backToList } from "./models.js";

/** An element that follows the model's aliases. A refusal is shown in `outcome`. */
export async function deletion(model, outcome, signal) {
  async function buttonOrReason(signal) {
    const aliases = await aliasesOf(model, signal);
    const inUse = aliases.find(({ model_id: id }) => id === model.id);
    if (inUse) return h("p.faint", `It cannot be deleted while "${inUse.alias}" points at it.`);
    return action(outcome, () => remove(model), "Deleting…", h("button.danger", "Delete"));
  }
  const element = h("div", await buttonOrReason(signal));
  addEventListener(ALIASES_CHANGED, () => load(element, buttonOrReason), { signal });
  return element;
}

async function remove(model) {
  if (!confirm(`Delete "${title(model)}" for good?`)) return;
  try {
    await call(`models/${model.id}`, { method: "DELETE" });
  } catch (error) {
    if (error.code !== "needed_for_rollback") throw error;
    if (!confirm("An alias could no longer be rolled back to it. Delete it anyway?")) return;
    await call(`models/${model.id}?force=true`, { method: "DELETE" });
  }
  backToList(`"${title(model)}" was deleted.`);
}
