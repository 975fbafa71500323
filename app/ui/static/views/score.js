// Score a file, and download the answers.

import { call } from "../api.js";
import { card, field, h, select } from "../dom.js";
import { stem, upload } from "./upload.js";

const ROUTES = [
  ["predict", "Predictions"],
  ["explain", "Effects too"],
];
let address = null; // of the last download, which the browser holds until it is revoked

export async function score(model) {
  const route = select(ROUTES);
  const keep = h("input", { placeholder: "such as an id" });

  async function send(table, signal) {
    const form = { keep: keep.value, ...table };
    const response = await call(`models/${model.id}/${route.value}`, {
      form,
      accept: "text/csv",
      signal,
    });
    const answers = await response.blob();
    const lines = (await answers.slice(0, 20_000).text()).split("\n");
    URL.revokeObjectURL(address);
    address = URL.createObjectURL(answers);
    const download = `${stem(table.file)}-scored.csv`;
    return card(
      "Scored",
      "One row for each of yours, in order. It starts like this.",
      h("div.scroll", { tabIndex: 0 }, h("pre", lines.slice(0, 8).join("\n"))),
      h("a.button.primary", { href: address, download }, `Download ${download}`),
    );
  }
  const options = [field("Answer with", route), field("Column to copy through", keep)];
  return upload("Choose rows to score", "Scoring…", send, options);
}
