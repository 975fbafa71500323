// A series' history, its forecast with a band, and the reasons for one step of it.

import { ask, call, save } from "../api.js";
import { band, clockOf, dashed, dates, line, plot } from "../charts.js";
import { byPosition, field, levelInput, listed, select } from "../controls.js";
import { card, fill, folded, h, load, task, warnings } from "../dom.js";
import { apart, count, title } from "../format.js";
import { offerAdvice } from "../wording.js";
import { waterfall } from "./reasons.js";
import { upload } from "./upload.js";

const COVERAGES = [50, 80, 90, 95, 99].map((percent) => [percent, `${percent}%`]);
const FEWEST_STEPS_OF_HISTORY = 48;

export async function forecast(model) {
  const [page, newer] = [h("div.stack"), h("div.stack")];
  const choices = { name: null, coverage: "90", quantiles: "" }; // which outlast a change of table
  const needsTable = Boolean(model.forecast.needs_table);
  const details = folded("Forecast from a newer table", newer);
  details.open = needsTable;
  offerAdvice({ known_ahead: "train a new model with that column ticked under “Known ahead”" });

  async function withTable(form) {
    const back = !needsTable && h("button", { onclick: withoutTable }, "Forecast without it");
    const source = h("div.row.spread", h("p", `Forecasting from "${form.file.name}".`), back);
    const series = h("div.stack");
    fill(page, source, series);
    await load(series, (signal) => chooser(model, form, choices, signal), "Forecasting…");
  }
  async function withoutTable() {
    fill(newer, h("p.faint", tableNote(model)), upload("Choose a table", "", withTable));
    const series = h("div.stack");
    fill(page, series);
    if (!needsTable) await load(series, (signal) => chooser(model, null, choices, signal));
  }
  await withoutTable();
  return [details, page];
}

function tableNote({ target, forecast }) {
  const ahead = forecast.known_ahead;
  return [
    forecast.needs_table && "This model forecasts only from a table.",
    `Rows with a value of ${target} are newer history. Rows without one are the steps to forecast.`,
    ahead.length > 0 && `Those must hold what is known ahead: ${ahead.join(", ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

const nameOf = (series) => [series].flat().join(" · ");

/** The one of `names` that was typed. Its letter case counts only where it tells two apart. */
function typedName(names, typed) {
  if (names.includes(typed)) return typed;
  const fold = (text) => text.trim().normalize().toLowerCase();
  const alike = names.filter((name) => fold(name) === fold(typed));
  if (alike.length === 1) return alike[0];
  if (alike.length > 1) throw new Error(`Is that "${alike.join('" or "')}"? Type one of those.`);
  const all = `${names.length.toLocaleString("en")} series`;
  throw new Error(`None of the ${all} is called "${typed}". Choose one of the suggestions.`);
}

function typedQuantiles(text) {
  const quantiles = listed(text).map(Number);
  if (quantiles.every((quantile) => quantile > 0 && quantile < 1)) return quantiles;
  throw new Error('"Quantiles" takes numbers between 0 and 1, such as 0.1, 0.9.');
}

/** `table` holds the form fields of a newer table, if there is one. */
async function chooser(model, table, choices, signal) {
  const request = (options) => (table ? { form: { ...table, ...options } } : { json: options });
  const post = (route, options, signal) =>
    ask(`models/${model.id}/${route}`, { ...request(options), signal });
  const first = { contributions: "none", horizon: table ? null : 1 };
  const { series } = await post("forecast", first, signal);
  const byName = new Map(series.map((each) => [nameOf(each), each]));
  const names = [...byName.keys()];
  const hasNames = series[0] !== null;

  const start = byName.has(choices.name) ? choices.name : names[0];
  const control = levelInput("Series", names, start, { isClosed: true });
  const coverage = select(COVERAGES, { value: choices.coverage });
  const quantiles = h("input", { value: choices.quantiles, placeholder: "such as 0.1, 0.9" });
  const view = h("div.stack");

  function spread() {
    const levels = typedQuantiles(quantiles.value);
    return { interval: coverage.value / 100, quantiles: levels.length ? levels : null };
  }
  const show = () =>
    load(view, async (signal) => {
      const name = typedName(names, control.read());
      const options = spread();
      Object.assign(choices, { name, coverage: coverage.value, quantiles: quantiles.value });
      const ids = hasNames ? [byName.get(name)] : null;
      const ofSeries = (route, more) => post(route, { series_ids: ids, ...more }, signal);
      return drawn(model, hasNames ? name : model.target, options, ofSeries);
    });
  control.oninput = coverage.onchange = quantiles.onchange = show;
  show();

  async function download() {
    const options = { ...request(spread()), accept: "text/csv" };
    const response = await call(`models/${model.id}/forecast`, options);
    save(await response.blob(), `${title(model)}-forecast.csv`);
  }
  const controls = [
    names.length > 1 && field("Series", control),
    field("Interval", coverage),
    field("Quantiles", quantiles),
  ];
  const saving = task(download, "Forecasting…", h("button", "Download every series"));
  return [h("div.row", controls), view, saving];
}

/** The chart of the series that `name` names, with the `interval` and any `quantiles`. */
async function drawn(model, name, { interval, quantiles }, post) {
  const history = Math.max(4 * model.forecast.horizon, FEWEST_STEPS_OF_HISTORY);
  const [answer, shap] = await Promise.all([
    post("forecast", { interval, quantiles, contributions: "none", history }),
    post("explain", { top: model.features.length }),
  ]);
  const isDated = typeof answer.times[0] === "string";
  const place = isDated ? clockOf : Number;
  const points = (times, values) => times.map((time, i) => ({ x: place(time), y: values[i] }));
  const column = (rows, k) =>
    points(
      answer.times,
      rows.map((row) => row[k]),
    );
  const bandName = `${Math.round(100 * interval)}% interval`;
  const quantileLine = (quantile, k) =>
    line(`Quantile ${quantile}`, column(answer.quantiles, k), "orange", dashed);
  const series = [
    line("History", points(answer.history.times, answer.history.values), "grey"),
    line("Forecast", points(answer.times, answer.predictions), "blue", { pointRadius: 2 }),
    ...(quantiles ?? []).map(quantileLine),
    ...band(bandName, column(answer.intervals, 0), column(answer.intervals, 1)),
  ];
  const xAxis = isDated
    ? dates([...answer.history.times, ...answer.times].map(place))
    : { bounds: "data" };
  const heading = `Forecast of ${name}`;
  const chart = plot(heading, series, { x: model.forecast.time, y: model.target, xAxis });
  const note = `${count(answer.times.length, "step")}. The band is the ${bandName}.`;
  return [warnings(answer.warnings), card(heading, note, chart), reasons(model, shap)];
}

function reasons(model, shap) {
  const step = select(byPosition(shap.times));
  const view = h("div");
  step.onchange = () => {
    const i = step.selectedIndex;
    const text = apart([shap.predictions[i], shap.offsets[i]]);
    const shown = (value) => (typeof value === "number" ? Number(value.toPrecision(6)) : value);
    const row = Object.fromEntries(
      shap.reasons[i].map(({ feature, value }) => [feature, shown(value)]),
    );
    const own = {
      features: shap.features,
      values: [shap.values[i]],
      expected_value: shap.offsets[i],
    };
    view.replaceChildren(waterfall({ model, output: 0, text }, row, own));
  };
  step.onchange();
  return [h("div.row", field("Explain the step", step)), view];
}
