// Choose a file, and say how to read it where the service cannot tell.

import { ask } from "../api.js";
import { asOptions, dropZone, field, listed, select } from "../controls.js";
import { fill, h, load } from "../dom.js";
import { offerAdvice } from "../wording.js";

const AUTOMATIC = ["", "Tell from the file"];
const ENCODINGS = [
  ["", "UTF-8"],
  ["utf-16", "UTF-16 (Excel's Unicode Text)"],
  ["cp1252", "Western European (Windows)"],
  ["mac_roman", "Western European (Mac)"],
  ["cp1250", "Central European"],
  ["cp1257", "Baltic"],
  ["cp1251", "Cyrillic"],
  ["cp1253", "Greek"],
  ["cp1254", "Turkish"],
  ["cp1255", "Hebrew"],
  ["cp1256", "Arabic"],
  ["cp874", "Thai"],
  ["gb18030", "Simplified Chinese"],
  ["big5", "Traditional Chinese"],
  ["cp932", "Japanese (Shift JIS)"],
  ["cp949", "Korean"],
];
const PLACES = Intl.supportedValuesOf("timeZone").filter((zone) => zone !== "UTC");
const ZONES = [["", "As the times are written"], ["UTC", "UTC"], ...asOptions(PLACES)];
const choice = (...options) => select([AUTOMATIC, ...options]);

/** For each reading option, its label and a function that makes its control. */
const OPTIONS = {
  sheet: ["Sheet", () => choice()],
  encoding: ["Encoding", () => select(ENCODINGS)],
  delimiter: [
    "Delimiter",
    () => choice(...asOptions(["comma", "semicolon", "tab", "bar", "space"])),
  ],
  header: [
    "First line",
    () => choice(["true", "Names of the columns"], ["false", "A row of data"]),
  ],
  skip_rows: ["Rows to skip", () => h("input", { type: "number", min: 0 })],
  decimal: ["Decimal mark", () => choice([".", "Point: 1,234.5"], [",", "Comma: 1.234,5"])],
  date_order: [
    "Date order",
    () => choice(["dmy", "Day first"], ["mdy", "Month first"], ["ymd", "Year first"]),
  ],
  timezone: ["Time zone", () => select(ZONES)],
  spelling: [
    "Letter case",
    () => choice(["loose", "Oslo and oslo are one"], ["exact", "Oslo and oslo differ"]),
  ],
  latest_year: [
    "Two-digit years end in",
    () => h("input", { type: "number", min: 100, max: 9999, placeholder: "such as 2030" }),
  ],
  missing_values: ["Also missing", () => h("input", { placeholder: "such as -999, n.a." })],
};

/**
 * `show(form, signal)` gets the file and its options as form fields, whenever either changes.
 * `earlier` is such a form, to start from. `refresh()` on the result shows it again.
 */
export function upload(prompt, waiting, show, earlier) {
  const controls = new Map(Object.entries(OPTIONS).map(([key, [, make]]) => [key, make()]));
  const fields = new Map([...controls].map(([key, each]) => [key, field(OPTIONS[key][0], each)]));
  const summary = h("summary", "Reading options");
  const options = h("details", summary, h("div.row", { onchange: refresh }, [...fields.values()]));
  const result = h("div.stack");
  let file = null;

  function refresh() {
    if (!file) return;
    const given = [...controls].filter(([, { value }]) => value !== "");
    const labels = given.map(([key]) => OPTIONS[key][0]).join(", ");
    summary.textContent = `Reading options${labels && `: ${labels}`}`;
    const form = Object.fromEntries(given.map(([key, { value }]) => [key, value]));
    form.missing_values &&= listed(form.missing_values);
    load(result, (signal) => show({ ...form, file }, signal), waiting).then(() => {
      options.open ||= result.querySelector(".error")?.textContent.includes("Reading options");
    });
  }

  async function take(chosen, given = {}) {
    file = chosen;
    const sheets = await sheetsOf(chosen);
    if (file !== chosen) return;
    fill(controls.get("sheet"), ...choice(...asOptions(sheets)).children);
    fields.get("sheet").hidden = sheets.length < 2;
    options.open ||= sheets.length > 1;
    for (const [key, control] of controls) control.value = given[key] ?? "";
    fill(result);
    refresh();
  }

  for (const [key, [label]] of Object.entries(OPTIONS)) {
    offerAdvice({ [key]: `set “${label}” under “Reading options”` });
  }
  fields.get("sheet").hidden = true;
  if (earlier) take(earlier.file, earlier);
  const zone = dropZone(earlier?.file.name ?? prompt, take);
  return h("div.stack", { refresh }, zone, options, result);
}

/** A workbook's sheets. If the one that is read is no table, the refusal lists them. */
async function sheetsOf(file) {
  if (!/\.xlsx$/i.test(file.name)) return [];
  try {
    return (await ask("tables/inspect", { form: { file } })).sheets ?? [];
  } catch ({ message }) {
    const names = message.split("set sheet to one of ")[1]?.match(/"(?:[^"\\]|\\.)*"/g);
    return names?.map((name) => JSON.parse(name)) ?? [];
  }
}

export const stem = (file) => file.name.replace(/\.[^.]*$/, "");
