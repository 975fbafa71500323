// Score a file, and download the answers.

import { call } from "../api.js";
import { card, dropZone, field, fill, h, load, select } from "../dom.js";

const ROUTES = [
  ["predict", "Predictions"],
  ["explain", "With each column's effect"],
];
let address = null; // of the last download, which the browser holds until it is revoked

export async function score(model) {
  const route = select(ROUTES);
  const keep = h("input", { placeholder: "such as an id" });
  const result = h("div.stack");

  async function send(file, signal) {
    const form = { keep: keep.value, file };
    const response = await call(`models/${model.id}/${route.value}`, {
      form,
      accept: "text/csv",
      signal,
    });
    const answers = await response.blob();
    const lines = (await answers.slice(0, 20_000).text()).split("\n");
    URL.revokeObjectURL(address);
    address = URL.createObjectURL(answers);
    const download = `${file.name.replace(/\.[^.]*$/, "")}-scored.csv`;
    return card(
      "Scored",
      "One row for each of yours, in order. It starts like this.",
      h("div.scroll", { tabIndex: 0 }, h("pre", lines.slice(0, 8).join("\n"))),
      h("a.button.primary", { href: address, download }, `Download ${download}`),
    );
  }
  const onFile = (file) => {
    fill(result);
    load(result, (signal) => send(file, signal), "Scoring…");
  };
  return [
    h("div.row", field("Answer with", route), field("Column to copy through", keep)),
    dropZone("Choose rows to score", onFile),
    result,
  ];
}
