// Train a new model on a newer table, with this model's options.

import { ask } from "../api.js";
import { checkbox, checklist, field } from "../controls.js";
import { action, card, h } from "../dom.js";
import { keepDraft, resumedDraft } from "../drafts.js";
import { title } from "../format.js";
import { offerAdvice, titleOf } from "../wording.js";
import { upload } from "./upload.js";

export async function retrain(model) {
  const draft = resumedDraft() ?? { choices: { name: title(model), search: true, ignore: [] } };
  const name = h("input", { value: draft.choices.name, maxLength: 200 });
  const search = h("input", { checked: draft.choices.search });
  const drop = h("input", { checked: Boolean(draft.choices.drop_missing_target) });
  const ignore = checklist(titleOf("ignore"), inputColumns(model));
  ignore.value = draft.choices.ignore;
  const lackNote = h("p.warning", "The table lacks these columns. Tick them to train without them.");
  const lacking = h("div.stack", lackNote, ignore);
  let present = [];

  // A list that is sent replaces the model's own, so it repeats what was left out before.
  function leftOut() {
    if (!ignore.value.length) return null;
    const earlier = model.provenance.options.ignore ?? [];
    return [...earlier.filter((column) => present.includes(column)), ...ignore.value];
  }

  async function start() {
    draft.choices = {
      name: name.value.trim(),
      search: search.checked,
      drop_missing_target: drop.checked || null,
      ignore: ignore.value,
    };
    const form = { ...draft.choices, ignore: leftOut(), wait: false, ...draft.form };
    const created = await ask(`models/${model.id}/retrain`, { form });
    keepDraft(created, `#/models/${model.id}/retrain`, draft);
    location.hash = `#/models/${created.id}`;
  }

  const controls = h(
    "div.row",
    field("Name of the new model", name),
    model.mode === "auto" && checkbox(titleOf("search"), search),
    checkbox(titleOf("drop_missing_target"), drop),
    h("button.primary", "Retrain"),
  );
  const outcome = h("div.stack");
  const form = action(outcome, start, "Uploading…", controls, lacking);
  const request = card("Retrain", "This model stays as it is.", form, outcome);
  async function offer(table, signal) {
    draft.form = table;
    const { columns } = await ask("tables/inspect", { form: table, signal });
    present = columns.map((column) => column.name);
    ignore.withhold(present);
    lacking.hidden = ignore.hidden;
    return request;
  }
  offerAdvice({
    ignore: `tick what the table lacks under “${titleOf("ignore")}”`,
    drop_missing_target: `tick “${titleOf("drop_missing_target")}”`,
  });
  return upload("Choose a newer table with the same columns", "Reading…", offer, draft.form);
}

/** The columns that a model reads. A forecast's features are made from them. */
function inputColumns({ features, forecast }) {
  if (!forecast) return features.map(({ name }) => name);
  return ["known_ahead", "past_only", "fixed"].flatMap((kind) => forecast[kind] ?? []);
}
