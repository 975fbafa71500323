// The page's building blocks. Strings only ever become text nodes, never markup.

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

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const card = (title, note, ...children) =>
  h("section.card", h("div", h("h2", title), note && h("p.faint", note)), children);

export const field = (label, control) => h("label.field", h("span", label), control);

/** `options` are [value, label] pairs. */
export function select(options, properties = {}) {
  const element = h(
    "select",
    options.map(([value, label]) => h("option", { value }, label)),
  );
  return Object.assign(element, properties);
}

/** Warnings as paragraphs. Many columns with one fault make one, which unfolds to them all. */
export const warnings = (notices) =>
  [...Map.groupBy(notices, (notice) => notice.code).values()].flatMap(([first, ...others]) => {
    if (others.length < 3) return [first, ...others].map(({ message }) => h("p.warning", message));
    const summary = `${first.message} The same holds for ${others.length} more columns.`;
    return h("details.warning", h("summary", summary), others.map(({ column }) => column).join(", "));
  });

export const failure = (message) => h("p.error", { role: "alert" }, message);

/** Each row's first cell is its header. */
export function table(head, rows, { numbers = false, marked = -1 } = {}) {
  const line = ([first, ...rest], i) =>
    h(
      i === marked ? "tr.winner" : "tr",
      h("th", { scope: "row" }, first),
      rest.map((c) => h("td", c)),
    );
  return h(
    "div.scroll",
    { tabIndex: 0 },
    h(
      numbers ? "table.numbers" : "table",
      h(
        "thead",
        h(
          "tr",
          head.map((title) => h("th", { scope: "col" }, title)),
        ),
      ),
      h("tbody", rows.map(line)),
    ),
  );
}

const running = new WeakMap();

/**
 * Fill `target` with what `make(signal)` resolves to, or with its error. Meanwhile the old content
 * is dimmed. A later call for the same target aborts this one.
 */
export async function load(target, make, waiting = "Loading…") {
  running.get(target)?.abort();
  const controller = new AbortController();
  running.set(target, controller);
  target.ariaBusy = "true";
  if (!target.childElementCount) fill(target, h("p.loading", { role: "status" }, waiting));
  const content = await make(controller.signal).catch((error) => failure(error.message));
  if (controller.signal.aborted) return;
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
  const onsubmit = (event) => {
    event.preventDefault();
    if (target.ariaBusy !== "true") load(target, act, waiting);
  };
  return h("form.stack", { onsubmit }, children);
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

/** Previous, a slider and Next, over 0..last. */
export function stepper(label, last, onStep) {
  const slider = h("input", { type: "range", min: 0, max: last, value: 0, ariaLabel: label });
  const position = h("strong", { role: "status" });
  const step = (by) => () => {
    slider.valueAsNumber += by;
    show();
  };
  const previous = h("button", { onclick: step(-1) }, "Previous");
  const next = h("button", { onclick: step(1) }, "Next");
  function show() {
    const at = slider.valueAsNumber;
    position.textContent = `${label} ${at} / ${last}`;
    previous.ariaDisabled = String(at === 0);
    next.ariaDisabled = String(at === last);
    onStep(at);
  }
  slider.oninput = show;
  show();
  return h("div.row.spread", position, slider, h("div.row", previous, next));
}
