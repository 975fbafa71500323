// What a forecast makes of a table: its series, and when each other column is known.

import { card, table, wraps } from "../dom.js";
import { shorten } from "../format.js";

/** What the preview calls an input of a forecast, by when its values are known. */
export const KNOWN = {
  ahead: "input, known ahead",
  past: "input, past only",
  fixed: "input, fixed for a series",
};

const GAPS = { zero: "A value of 0", missing: "An unknown value" };
// A model of release 0.2.0 lists only what is known ahead.
const named = (names = []) => shorten(names.join(", "), 200);

/** Sentences about the `forecast` of a preview. */
export function plannedForecast({ n_series: nSeries, step, known_ahead: ahead, past_only: past }) {
  const sentences = [`${nSeries.toLocaleString("en")} series, with a step of ${step}.`];
  if (ahead.length) sentences.push(`A forecast will need the future values of ${named(ahead)}.`);
  else sentences.push("No column is known ahead.");
  if (past.length) {
    sentences.push(
      `Only the past of ${named(past)} is read.`,
      "Tick a column under “Known ahead” if you will know its future values.",
    );
  }
  return sentences.join(" ");
}

/** The card of a model's overview that says what its forecasts read. */
export function seriesRead({ forecast }) {
  if (!forecast) return null;
  const facts = [
    ["Series", forecast.n_series.toLocaleString("en")],
    ["Steps ahead", String(forecast.horizon)],
    ["Known ahead", named(forecast.known_ahead) || "No column"],
    ["Past only", named(forecast.past_only)],
    ["Fixed for a series", named(forecast.fixed)],
    ["An absent date means", GAPS[forecast.gaps]],
    ["Holidays", forecast.holidays],
  ];
  const rows = facts.filter(([, value]) => value).map(([name, value]) => [name, wraps(value)]);
  return card("What the forecast reads", null, table(["What", "Value"], rows));
}
