// Choose a file, and say how to read it where the service cannot tell.

import { dropZone, field, fill, h, load, select } from "../dom.js";

const AUTOMATIC = ["", "Tell from the file"];

/** `show(form, signal)` gets the file and its options as form fields, whenever a control changes. */
export function upload(prompt, waiting, show, extraFields = []) {
  const controls = {
    decimal: [
      "Decimal mark",
      select([AUTOMATIC, [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]]),
    ],
    date_order: [
      "Date order",
      select([AUTOMATIC, ["dmy", "Day first"], ["mdy", "Month first"], ["ymd", "Year first"]]),
    ],
    encoding: ["Encoding", h("input", { placeholder: "utf-8" })],
    delimiter: ["Delimiter", h("input")],
    skip_rows: ["Rows to skip", h("input", { type: "number", min: 0 })],
    sheet: ["Sheet", h("input")],
  };
  const result = h("div.stack");
  let file = null;
  function send() {
    if (!file) return;
    const given = Object.entries(controls).map(([key, [, control]]) => [key, control.value]);
    fill(result);
    load(result, (signal) => show({ ...Object.fromEntries(given), file }, signal), waiting);
  }
  const onFile = (chosen) => {
    file = chosen;
    send();
  };
  const fields = Object.values(controls).map(([label, control]) => field(label, control));
  const options = h(
    "details",
    h("summary", "Reading options"),
    h("div.row", { onchange: send }, fields),
  );
  const extra = extraFields.length > 0 && h("div.row", { onchange: send }, extraFields);
  return [extra, dropZone(prompt, onFile), options, result];
}

export const stem = (file) => file.name.replace(/\.[^.]*$/, "");
