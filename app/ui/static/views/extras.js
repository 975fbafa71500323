// What a scored file holds beside its predictions: intervals, ranks or the chances of lasting.
//
// Each kind gives its `fields` for the form, `read()` for the options of /predict that they
// stand for, and a `note` on the columns that those add.

import { checkbox, field, numberInput, select } from "../controls.js";
import { h } from "../dom.js";
import { canCover } from "./predict.js";

const COVERAGES = [0.9, 0.8, 0.95]; // the first is the default
const SHARES_OF_LATEST_EVENT = [0.25, 0.5, 0.75];

export function extras(model) {
  if (model.durations) return chances(model);
  if (model.group) return ranks(model);
  const coverages = COVERAGES.filter((coverage) => canCover(model, coverage));
  return coverages.length ? intervals(coverages) : { fields: [], read: () => ({}), note: "" };
}

function chances({ durations: [, latest], duration_unit: unit }) {
  const labels = SHARES_OF_LATEST_EVENT.map((_, i) => `Time ${i + 1}${unit ? `, in ${unit}` : ""}`);
  const boxes = SHARES_OF_LATEST_EVENT.map((share, i) =>
    numberInput(labels[i], { value: Number((share * latest).toPrecision(2)) }),
  );
  const times = () => boxes.map((box) => box.read()).filter((time) => time !== null);
  return {
    fields: boxes.map((box, i) => field(labels[i], box)),
    read: () => ({ times: times() }),
    note: "Each “survival” column is the chance of lasting past its time.",
  };
}

function ranks({ group }) {
  const box = h("input", { checked: true });
  return {
    fields: [checkbox(`Rank the rows within each ${group}`, box)],
    read: () => ({ ranks: box.checked }),
    note: `If the file has the column “${group}”, a “rank” of 1 is the first of its query.`,
  };
}

function intervals(coverages) {
  const options = coverages.map((coverage) => [coverage, `${100 * coverage}%`]);
  const coverage = select([...options, ["", "None"]]);
  return {
    fields: [field("Interval", coverage)],
    read: () => ({ interval: coverage.value }),
    note: "An interval runs from “low” to “high”.",
  };
}
