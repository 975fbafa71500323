// Score a file, and download the answers.

import { call, headerWarnings, save } from "../api.js";
import { field, itemList, select } from "../controls.js";
import { card, h, table, warnings } from "../dom.js";
import { number } from "../format.js";
import { extras } from "./extras.js";
import { stem, upload } from "./upload.js";

const ROUTES = [
  ["predict", "Predictions"],
  ["explain", "Effects too"],
];
const FAULTS = {
  unseen_category: "A level that training never saw",
  out_of_range: "A number far outside the training range",
};
const TYPING_MILLISECONDS = 600;
// The last cell of a line of CSV, if it holds warnings such as `out_of_range: income`.
const WARNINGS_CELL = /,(?:"([a-z_]+: (?:[^"]|"")*)"|([a-z_]+: [^,"\n]*))$/gm;

export async function score(model) {
  const route = select(ROUTES);
  const keep = itemList({ placeholder: "such as an id" });
  const extra = extras(model);
  const extraFields = h("div.row", { hidden: !extra.fields.length }, extra.fields);
  const predicts = () => route.value === "predict";
  const options = () => ({ keep: keep.value, ...(predicts() && extra.read()) });
  const choices = () => JSON.stringify([route.value, options()]);
  const served = new WeakSet(); // a file counts as served once, however often it is scored
  let scoredWith = null;

  async function scored(table, signal) {
    const isServed = predicts();
    const form = { ...options(), ...table };
    if (isServed && served.has(table.file)) form.monitor = false;
    const request = { form, accept: "text/csv", signal };
    const response = await call(`models/${model.id}/${route.value}`, request);
    if (isServed) served.add(table.file);
    return response;
  }

  async function send(form, signal) {
    const chosen = choices();
    const response = await scored(form, signal);
    const answers = await response.blob();
    const text = await answers.text();
    const name = `${stem(form.file)}-scored.csv`;
    scoredWith = chosen;
    // An option that was typed a moment ago has not been sent yet.
    async function onclick() {
      const isCurrent = scoredWith === choices();
      save(isCurrent ? answers : await (await scored(form)).blob(), name);
    }
    download.onclick = () => onclick().catch(chooser.refresh);
    download.textContent = `Download ${name}`;
    const start = h(
      "div.scroll",
      { tabIndex: 0 },
      h("pre", text.slice(0, 20_000).split("\n", 8).join("\n")),
    );
    const notes = [
      "One row for each of yours, in order.",
      model.outputs[0].note,
      predicts() && extra.note,
      "It starts like this.",
    ];
    return [
      card("Scored", notes.filter(Boolean).join(" "), download, start),
      warnings(headerWarnings(response)),
      summary(text),
    ];
  }

  const download = h("button.primary");
  const chooser = upload("Choose rows to score", "Scoring…", send);
  let timer = null;
  function oninput() {
    extraFields.hidden = !predicts() || !extra.fields.length;
    clearTimeout(timer);
    timer = setTimeout(chooser.refresh, TYPING_MILLISECONDS);
  }
  const fields = [field("Answer with", route), field("Column to copy through", keep), extraFields];
  return [h("div.row", { oninput }, fields), chooser];
}

function summary(csv) {
  const counts = new Map();
  for (const [, quoted, bare] of csv.matchAll(WARNINGS_CELL)) {
    for (const warning of (bare ?? quoted.replaceAll('""', '"')).split(/; (?=[a-z_]+: )/)) {
      counts.set(warning, (counts.get(warning) ?? 0) + 1);
    }
  }
  if (!counts.size) return card("Warnings", "No row has a warning.");
  const rows = [...counts]
    .sort(([, a], [, b]) => b - a)
    .map(([warning, n]) => {
      const [, code, column] = warning.match(/^(\w+): (.*)/s);
      return [column, FAULTS[code] ?? code.replaceAll("_", " "), number(n)];
    });
  const note = "The last column of the file says which rows have them.";
  return card("Warnings", note, table(["Column", "Warning", "Rows"], rows));
}
