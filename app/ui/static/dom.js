// The page's building blocks. Strings only ever become text nodes, never markup.

import { askForKey, currentKey } from "./key.js";
import { reword } from "./wording.js";

/** An element such as h("p.faint", {onclick}, "text"). Children that are null or false vanish. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  Object.assign(element, properties);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((c) => c != null && c !== false);

/** Replace an element's content. The keyboard stays on its control, or on its link's new copy. */
export function fill(element, ...children) {
  const focused = document.activeElement;
  element.replaceChildren(...present(children));
  if (focused === document.activeElement) return;
  const copy = () => [...element.querySelectorAll("a")].find(({ href }) => href === focused.href);
  (focused.isConnected ? focused : copy())?.focus({ preventScroll: true });
}

export const card = (title, note, ...children) =>
  h("section.card", h("div", h("h2", title), note && h("p.faint", note)), children);

export const folded = (summary, ...children) => h("details", h("summary", summary), children);

/** A user's text in a table's cell, which must not make its column too wide. */
export const wraps = (...children) => h("span.wraps", children);

/** Warnings as paragraphs. Many columns with one fault make one, which unfolds to them all. */
export const warnings = (notices) =>
  [...Map.groupBy(notices, (notice) => notice.code).values()].flatMap((alike) => {
    const [first, ...others] = alike;
    if (others.length < 3) return alike.map(({ message }) => h("p.warning", reword(message)));
    const summary = `${reword(first.message)} The same holds for ${others.length} more columns.`;
    const names = others.map(({ column }) => column).join(", ");
    return h("details.warning", h("summary", summary), names);
  });

export const done = (...children) => h("p.done", { role: "status" }, children);

/** An error, or a problem that the service has described. */
export function failure({ message, code }) {
  const alert = h("p.error", { role: "alert" }, reword(message));
  if (code !== "needs_key") return alert;
  const onclick = () => askForKey().then(() => currentKey() && showAgain());
  return [alert, h("button.primary", { onclick }, "Enter a key")];
}

/** Build the present screen afresh. */
export const showAgain = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** Each row's first cell is its header. */
export function table(head, rows, { numbers = false, marked = -1 } = {}) {
  function labelled(content, j) {
    const cell = h("td", content);
    cell.dataset.label = head[j + 1]; // shown where the table is stacked
    return cell;
  }
  const line = ([first, ...rest], i) =>
    h(
      i === marked ? "tr.winner" : "tr",
      h("th", { scope: "row" }, wraps(first)),
      rest.map(labelled),
    );
  const titles = head.map((title) => h("th", { scope: "col" }, wraps(title)));
  const parts = [h("thead", h("tr", titles)), h("tbody", rows.map(line))];
  return h("div.scroll", { tabIndex: 0 }, h(numbers ? "table.numbers" : "table", parts));
}

export const numberTable = (head, rows, marked) => table(head, rows, { numbers: true, marked });

// A click is lost if its button is moved or replaced between the press and the release. That would
// be common, since the press takes the focus from a text box, whose change then starts a load.
let clicked = Promise.resolve();
addEventListener("pointerdown", ({ button, target }) => {
  if (button !== 0 || !target.closest("button, a, summary, .check")) return;
  clicked = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel"])
      addEventListener(type, () => setTimeout(resolve), { once: true });
  });
});

const running = new WeakMap();

/**
 * Fill `target` with what `make(signal)` resolves to, or with its error. Meanwhile the old content
 * is dimmed. A later call for the same target aborts this one, and so does leaving the screen.
 */
export async function load(target, make, waiting = "Loading…") {
  running.get(target)?.abort();
  const controller = new AbortController();
  running.set(target, controller);
  const { signal } = controller;
  addEventListener("hashchange", () => controller.abort(), { signal });
  target.ariaBusy = "true";
  if (!target.childElementCount) fill(target, h("p.loading", { role: "status" }, waiting));
  const content = await make(signal).catch(failure);
  await clicked;
  if (signal.aborted) return;
  target.ariaBusy = "false";
  fill(target, content);
}

/** An element that loads its own content. */
export function later(make, waiting) {
  const target = h("div.stack");
  load(target, make, waiting);
  return target;
}

/** A form whose submission runs `act`, once at a time, and shows the outcome in `target`. */
export function action(target, act, waiting, ...children) {
  async function onsubmit(event) {
    event.preventDefault();
    if (target.ariaBusy === "true") return;
    await load(target, act, waiting);
    target.firstElementChild?.scrollIntoView({ block: "nearest" });
  }
  return h("form.stack", { onsubmit }, children);
}

/** A form of some controls in a row, with the outcome of `act` below it. */
export function task(act, waiting, ...controls) {
  const outcome = h("div.stack");
  return [action(outcome, act, waiting, h("div.row", controls)), outcome];
}

/** A value that outlasts a reload, for as long as the tab is open. */
export const remembered = (key) => ({
  get: () => JSON.parse(sessionStorage.getItem(key)),
  set: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
});
