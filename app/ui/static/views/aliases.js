// The aliases of a model. Programs depend on them, so each change is asked about first.

import { ask, call } from "../api.js";
import { checkbox, field } from "../controls.js";
import { action, card, done, h, load } from "../dom.js";
import { moment, titleWithId } from "../format.js";
import { offerAdvice } from "../wording.js";

/** The event that tells the rest of the page that an alias may have moved. */
export const ALIASES_CHANGED = "aliaseschanged";

const FORCE = "Even if its model has another target, other columns or other classes";

const pathOf = (alias) => `aliases/${encodeURIComponent(alias)}`;

/** The aliases that point at a model, or once did. */
export async function aliasesOf(model, signal) {
  const { items } = await ask("aliases", { signal });
  return items.filter(({ history }) => history.some(({ model_id: id }) => id === model.id));
}

/** The answer at a path, or null if there is no such thing. */
const find = (path, signal) =>
  ask(path, { signal }).catch((error) => {
    if (error.code?.endsWith("_not_found")) return null;
    throw error;
  });

/** A button that takes a double click as one, since by the second another may be in its place. */
function button(selector, label, alias) {
  function onclick(event) {
    if (event.detail > 1) event.preventDefault();
  }
  return h(selector, { onclick, ariaLabel: alias && `${label} ${alias}` }, label);
}

export function aliases(model) {
  const list = h("div.stack");
  const outcome = h("div.stack");
  const name = h("input", { required: true, placeholder: "such as production" });
  const force = h("input");
  // To roll one of these back once more would release the model that was just withdrawn.
  const rolledBack = new Set();

  const refresh = () =>
    load(list, async (signal) => {
      const own = await aliasesOf(model, signal);
      if (!own.length) return h("p", "No alias has pointed at this model.");
      return Promise.all(own.map((alias) => entry(alias, signal)));
    });

  function afterChange() {
    dispatchEvent(new Event(ALIASES_CHANGED));
    return refresh();
  }

  /** A form for one change. The list is read again even after a refusal, as it may be stale. */
  const change = (act, waiting, ...controls) =>
    action(outcome, () => act().finally(afterChange), waiting, h("div.row", controls));

  async function point() {
    const alias = name.value.trim();
    const existing = await find(pathOf(alias));
    if (existing && existing.model_id !== model.id) {
      const live = await ask(`models/${existing.model_id}`);
      if (!confirm(`Move "${alias}" from ${titleWithId(live)} to this model?`)) return null;
    }
    const json = { model_id: model.id, force: force.checked };
    await call(pathOf(alias), { method: "PUT", json });
    rolledBack.delete(alias);
    return done(`"${alias}" now points at this model.`);
  }

  async function rollBack({ alias, history }, live, previous) {
    const question = `Move "${alias}" from ${titleWithId(live)} back to ${titleWithId(previous)}?`;
    const wasReturn = history[2]?.model_id === live.id;
    const caution = wasReturn ? " The last move withdrew that model." : "";
    if (!confirm(question + caution)) return null;
    try {
      await call(`${pathOf(alias)}/rollback`, { json: { from: live.id, force: force.checked } });
    } catch (error) {
      if (error.code !== "alias_moved") throw error;
      throw new Error(`"${alias}" has moved since it was shown here, so it was left as it is.`);
    }
    rolledBack.add(alias);
    return done(`"${alias}" now points at ${titleWithId(previous)}.`);
  }

  async function remove(alias) {
    if (!confirm(`Remove "${alias}"? Programs that call it will get an error.`)) return null;
    await call(pathOf(alias), { method: "DELETE" });
    return done(`"${alias}" was removed.`);
  }

  const link = (other) =>
    other.id === model.id
      ? "this model"
      : h("a", { href: `#/models/${other.id}/release` }, titleWithId(other));

  async function entry(item, signal) {
    const { alias, history } = item;
    const live = await ask(`models/${item.model_id}`, { signal });
    const previous = history[1] && (await find(`models/${history[1].model_id}`, signal));
    const about = h(
      "div",
      h("p", h("strong", alias), " points at ", link(live), "."),
      h(
        "p.faint",
        `Since ${moment(history[0].set_at)}.`,
        previous && [" Before that, it pointed at ", link(previous), "."],
      ),
    );
    const undo = () => rollBack(item, live, previous);
    const canUndo = previous && !rolledBack.has(alias);
    const buttons = [
      canUndo && change(undo, "Moving…", button("button", "Roll back", alias)),
      change(() => remove(alias), "Removing…", button("button.danger", "Remove", alias)),
    ];
    return h("div.row.spread", about, h("div.row", buttons));
  }

  offerAdvice({ force: `tick “${FORCE}”` });
  refresh();
  const controls = [
    field("Alias", name),
    checkbox(FORCE, force),
    button("button.primary", "Point it at this model"),
  ];
  const note =
    "Programs call an alias in place of a model's id, so that you can change the model under them.";
  return card("Aliases", note, list, change(point, "Moving…", controls), outcome);
}
