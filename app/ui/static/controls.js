// The controls of the page's forms.

import { h } from "./dom.js";

const MOST_OPTIONS = 50;
const MOST_SUGGESTIONS = 5000;

export const field = (label, control) => h("label.field", h("span", label), control);

export const checkbox = (label, box) =>
  h("label.check", Object.assign(box, { type: "checkbox" }), label);

/** `options` are [value, label] pairs. */
export function select(options, properties = {}) {
  const items = options.map(([value, label]) => h("option", { value }, label));
  return Object.assign(h("select", items), properties);
}

/** Tick boxes, whose `value` lists the ticked `names`. `withhold(some)` takes those off the list. */
export function checklist(label, names) {
  const boxes = names.map((value) => h("input", { value }));
  const items = boxes.map((box) => checkbox(box.value, box));
  const group = h("fieldset", h("legend", label), h("div.checks", items));
  group.withhold = (some) => {
    const withheld = new Set(some);
    names.forEach((name, i) => (items[i].hidden = withheld.has(name)));
    group.hidden = group.disabled || items.every((item) => item.hidden);
  };
  return Object.defineProperty(group, "value", {
    get: () => names.filter((_, i) => boxes[i].checked && !items[i].hidden),
    set: (ticked) => boxes.forEach((box) => (box.checked = [ticked].flat().includes(box.value))),
  });
}

/** A list with a box for each item, so that an item may hold a comma. Its `value` is the list. */
export function itemList(properties = {}) {
  const list = h("span.either");
  const addBox = (value) => {
    const role = list.childElementCount ? { ariaLabel: "Another item", placeholder: "another" } : {};
    list.append(h("input", { value, autocomplete: "off", ...properties, ...role }));
  };
  list.addEventListener("input", () => list.lastChild.value && addBox(""));
  addBox("");
  return Object.defineProperty(list, "value", {
    get: () => [...list.children].map((box) => box.value.trim()).filter(Boolean),
    set: (items) => {
      list.replaceChildren();
      [...items, ""].forEach(addBox);
    },
  });
}

export const asOptions = (names) => names.map((name) => [name, name]);

export const byPosition = (names) => names.map((name, i) => [i, name]);

/** The items of a list that was typed with commas between them. */
export const listed = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

const NUMBER_FORMS = [
  [/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i, (text) => text],
  [/^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/, (text) => text.replaceAll(",", "")],
  [/^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+$/, (text) => text.replaceAll(".", "").replace(",", ".")],
];

/**
 * A box for a number, in which a comma may be the decimal mark. (A browser's own drops a comma
 * without a word.) `read()` gives the number or null, and throws a question if it is unclear.
 */
export function numberInput(label, properties) {
  const input = h("input", { inputMode: "decimal", autocomplete: "off", ...properties });
  input.read = () => {
    const text = input.value.replace(/\s/g, "").replace("−", "-");
    if (!text) return null;
    const readings = NUMBER_FORMS.flatMap(([form, plain]) => (form.test(text) ? plain(text) : []));
    if (readings.length === 1 && Number.isFinite(Number(readings[0]))) return Number(readings[0]);
    throw new Error(
      readings.length > 1
        ? `In "${label}", is ${text} meant as ${readings.join(" or as ")}? Type one of those.`
        : `"${label}" takes a number, such as 120.5.`,
    );
  };
  return input;
}

let nLists = 0;

/** A control for one of some levels or, unless it `isClosed`, any text. `read()` gives the text. */
export function levelInput(label, levels, value, { isClosed = false } = {}) {
  const box = h("input", { value, ariaLabel: label, autocomplete: "off" });
  if (levels.length > MOST_OPTIONS) {
    const items = levels.slice(0, MOST_SUGGESTIONS).map((value) => h("option", { value }));
    const list = h("datalist", { id: `levels-${nLists++}` }, items);
    box.setAttribute("list", list.id);
    return h("span.either", { read: () => box.value }, box, list);
  }
  const known = [...levels, ""];
  const others = isClosed ? [] : ["(missing)", "Another level…"];
  const list = select(byPosition([...levels, ...others]), { ariaLabel: label });
  list.selectedIndex = known.includes(value) ? known.indexOf(value) : known.length;
  box.ariaLabel = `Another level of ${label}`;
  box.hidden = known.includes(value);
  list.oninput = () => {
    box.value = known[list.selectedIndex] ?? "";
    box.hidden = list.selectedIndex < known.length;
  };
  return h("span.either", { read: () => box.value }, list, box);
}

export function dropZone(prompt, onFile) {
  const title = h("strong", prompt);
  const take = (file) => {
    if (!file) return;
    title.textContent = file.name;
    onFile(file);
  };
  const onchange = ({ target }) => {
    take(target.files[0]);
    target.value = ""; // so that the same file can be chosen again, once it is mended
  };
  const hover = (over) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", over);
    if (event.type === "drop") take(event.dataTransfer.files[0]);
  };
  const zone = h(
    "label.drop",
    { ondragover: hover(true), ondragleave: hover(false), ondrop: hover(false) },
    title,
    h("span.faint", "Drop a file here, or click to choose. CSV, TSV, JSON Lines, Parquet or xlsx."),
    h("input", { type: "file", onchange }),
  );
  return zone;
}

/** Previous, a slider and Next. People count from 1, and `onStep` is given a position from 0. */
export function stepper(label, count, onStep) {
  const slider = h("input", { type: "range", min: 1, max: count, value: 1, ariaLabel: label });
  const position = h("strong", { role: "status" });
  const step = (by) => () => {
    slider.valueAsNumber += by;
    show();
  };
  const previous = h("button", { onclick: step(-1) }, "Previous");
  const next = h("button", { onclick: step(1) }, "Next");
  function show() {
    const at = slider.valueAsNumber;
    position.textContent = `${label} ${at} of ${count}`;
    previous.ariaDisabled = String(at === 1);
    next.ariaDisabled = String(at === count);
    onStep(at - 1);
  }
  slider.oninput = show;
  show();
  return h("div.row.spread", position, slider, h("div.row", previous, next));
}
