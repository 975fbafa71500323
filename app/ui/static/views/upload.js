// Choose a file, and say how to read it where the service cannot tell.

import { ask } from "../api.js";
import { asOptions, dropZone, field, itemList, select } from "../controls.js";
import { fill, h, load } from "../dom.js";
import { offerAdvice, offerControl, titleOf } from "../wording.js";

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
const FOLD = "Reading options";
// What a message says to set these to can be typed as it stands.
const TYPED = ["skip_rows", "latest_year", "missing_values"];

/** The control of each reading option. */
const readingControls = () => ({
  sheet: choice(),
  encoding: select(ENCODINGS),
  delimiter: choice(...asOptions(["comma", "semicolon", "tab", "bar", "space"])),
  header: choice(["true", "Names of the columns"], ["false", "A row of data"]),
  skip_rows: h("input", { type: "number", min: 0 }),
  decimal: choice([".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]),
  date_order: choice(["dmy", "Day first"], ["mdy", "Month first"], ["ymd", "Year first"]),
  timezone: select(ZONES),
  spelling: choice(["loose", "Oslo and oslo are one"], ["exact", "Oslo and oslo differ"]),
  latest_year: h("input", { type: "number", min: 100, max: 9999, placeholder: "such as 2030" }),
  missing_values: itemList({ placeholder: "such as -999" }),
});

/**
 * `show(form, signal)` gets the file and its options as form fields, whenever either changes.
 * `earlier` is such a form, to start from. `refresh()` on the result shows it again.
 */
export function upload(prompt, waiting, show, earlier) {
  const controls = new Map(Object.entries(readingControls()));
  const fields = new Map([...controls].map(([key, each]) => [key, field(titleOf(key), each)]));
  const summary = h("summary", FOLD);
  const options = h("details", summary, h("div.row", { onchange: refresh }, [...fields.values()]));
  const result = h("div.stack");
  let file = null;

  function chosenOptions() {
    const given = [...controls].filter(([, { value }]) => value.length);
    return Object.fromEntries(given.map(([key, { value }]) => [key, value]));
  }

  function refresh() {
    if (!file) return;
    const form = chosenOptions();
    const labels = Object.keys(form).map(titleOf).join(", ");
    summary.textContent = `${FOLD}${labels && `: ${labels}`}`;
    load(result, (signal) => show({ ...form, file }, signal), waiting).then(() => {
      options.open ||= result.querySelector(".error")?.textContent.includes(FOLD);
    });
  }

  // Options that were set for one file do not suit another, but do suit its mended copy.
  const keptFor = (chosen) => (!file || chosen.name === file.name ? chosenOptions() : {});

  async function take(chosen, given = keptFor(chosen)) {
    file = chosen;
    const sheets = await sheetsOf(chosen);
    if (file !== chosen) return;
    fill(controls.get("sheet"), ...choice(...asOptions(sheets)).children);
    fields.get("sheet").hidden = sheets.length < 2;
    options.open ||= sheets.length > 1;
    for (const [key, control] of controls) control.value = given[key] ?? "";
    controls.get("sheet").value ||= ""; // the copy may have lost that sheet
    fill(result);
    refresh();
  }

  for (const key of controls.keys()) {
    offerControl(key, FOLD);
    if (!TYPED.includes(key)) offerAdvice({ [key]: `set “${titleOf(key)}” under “${FOLD}”` });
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
