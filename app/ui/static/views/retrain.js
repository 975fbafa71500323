// Train a new model on a newer table, with this model's options.

import { ask } from "../api.js";
import { checkbox, field } from "../controls.js";
import { card, h, task } from "../dom.js";
import { title } from "../format.js";
import { upload } from "./upload.js";

export async function retrain(model) {
  const name = h("input", { value: title(model), maxLength: 200 });
  const [search, drop] = [h("input", { checked: true }), h("input")];
  const controls = [
    field("Name of the new model", name),
    model.mode === "auto" && checkbox("Search for the best settings again", search),
    checkbox("Drop the rows that have no target", drop),
    h("button.primary", "Retrain"),
  ];
  async function offer(table) {
    async function start() {
      const options = {
        name: name.value.trim(),
        search: search.checked,
        drop_missing_target: drop.checked || null,
      };
      const created = await ask(`models/${model.id}/retrain`, {
        form: { ...options, wait: false, ...table },
      });
      location.hash = `#/models/${created.id}`;
    }
    return card("Retrain", "This model stays as it is.", task(start, "Uploading…", controls));
  }
  return upload("Choose a newer table with the same columns", "Loading…", offer);
}
