// Score a file, and download the answers.

import { call, headerWarnings, save } from "../api.js";
import { field, select } from "../controls.js";
import { card, h, table, warnings } from "../dom.js";
import { number } from "../format.js";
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
  const keep = h("input", { placeholder: "such as an id" });
  const request = (form) => ({
    form: { keep: keep.value ? [keep.value] : null, ...form },
    accept: "text/csv",
  });
  const path = () => `models/${model.id}/${route.value}`;
  let scoredWith = null;

  async function send(form, signal) {
    const options = JSON.stringify([route.value, keep.value]);
    const response = await call(path(), { ...request(form), signal });
    const answers = await response.blob();
    const text = await answers.text();
    const name = `${stem(form.file)}-scored.csv`;
    scoredWith = options;
    // An option that was typed a moment ago has not been sent yet.
    async function onclick() {
      const isCurrent = scoredWith === JSON.stringify([route.value, keep.value]);
      save(isCurrent ? answers : await (await call(path(), request(form))).blob(), name);
    }
    download.onclick = () => onclick().catch(chooser.refresh);
    download.textContent = `Download ${name}`;
    const start = h(
      "div.scroll",
      { tabIndex: 0 },
      h("pre", text.slice(0, 20_000).split("\n", 8).join("\n")),
    );
    return [
      card("Scored", "One row for each of yours, in order. It starts like this.", download, start),
      warnings(headerWarnings(response)),
      summary(text),
    ];
  }

  const download = h("button.primary");
  const chooser = upload("Choose rows to score", "Scoring…", send);
  let timer = null;
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(chooser.refresh, TYPING_MILLISECONDS);
  }
  return [
    h("div.row", { oninput }, field("Answer with", route), field("Column to copy through", keep)),
    chooser,
  ];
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
