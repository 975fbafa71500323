// A series' history, its forecast with a band, and the reasons for one step of it.

import { ask, call, save } from "../api.js";
import { band, dates, line, plot, timeOf } from "../charts.js";
import { byPosition, field, levelInput, select } from "../controls.js";
import { card, folded, h, load, task, warnings } from "../dom.js";
import { apart, title } from "../format.js";
import { waterfall } from "./reasons.js";
import { upload } from "./upload.js";

const COVERAGE = 0.9;
const FEWEST_STEPS_OF_HISTORY = 48;

export async function forecast(model, signal) {
  const page = h("div.stack");
  const { known_ahead: ahead } = model.forecast;
  async function withTable(form, signal) {
    await load(page, () => chooser(model, form, signal));
  }
  await withTable(null, signal);
  const columns = ahead.length ? ` Those carry what is known ahead: ${ahead.join(", ")}.` : "";
  const note = `Rows with a value of ${model.target} are newer history. Rows without one are the steps to forecast.${columns}`;
  const newer = h(
    "div.stack",
    h("p.faint", note),
    upload("Choose a table", "Forecasting…", withTable),
  );
  return [folded("Forecast from a newer table", newer), page];
}

const nameOf = (series) => [series].flat().join(" · ");

/** `table` holds the form fields of a newer table, if there is one. */
async function chooser(model, table, signal) {
  const request = (options) => (table ? { form: { ...table, ...options } } : { json: options });
  const post = (route, options, signal) =>
    ask(`models/${model.id}/${route}`, { ...request(options), signal });
  const { series } = await post(
    "forecast",
    { contributions: "none", horizon: table ? null : 1 },
    signal,
  );
  const byName = new Map(series.map((each) => [nameOf(each), each]));
  const names = [...byName.keys()];
  const control = levelInput("Series", names, names[0], { isClosed: true });
  const view = h("div.stack");
  function show() {
    if (!byName.has(control.read())) return;
    const ids = model.forecast.series.length ? [byName.get(control.read())] : null;
    load(view, (signal) =>
      drawn(model, (route, options) => post(route, { series_ids: ids, ...options }, signal)),
    );
  }
  control.oninput = show;
  show();
  async function download() {
    const options = { ...request({ interval: COVERAGE }), accept: "text/csv" };
    save(
      await (await call(`models/${model.id}/forecast`, options)).blob(),
      `${title(model)}-forecast.csv`,
    );
  }
  const controls = [
    names.length > 1 && field("Series", control),
    h("button", "Download every series"),
  ];
  return [task(download, "Forecasting…", controls), view];
}

async function drawn(model, post) {
  const history = Math.max(4 * model.forecast.horizon, FEWEST_STEPS_OF_HISTORY);
  const [answer, shap] = await Promise.all([
    post("forecast", { interval: COVERAGE, contributions: "none", history }),
    post("explain", { top: model.features.length }),
  ]);
  const isDated = typeof answer.times[0] === "string";
  const place = isDated ? timeOf : Number;
  const points = (times, values) => times.map((time, i) => ({ x: place(time), y: values[i] }));
  const [low, high] = [0, 1].map((end) =>
    points(
      answer.times,
      answer.intervals.map((pair) => pair[end]),
    ),
  );
  const series = [
    line("History", points(answer.history.times, answer.history.values), "grey"),
    line("Forecast", points(answer.times, answer.predictions), "blue", { pointRadius: 2 }),
    ...band(`${100 * COVERAGE}% interval`, low, high),
  ];
  const xAxis = isDated
    ? dates([...answer.history.times, ...answer.times].map(place))
    : { bounds: "data" };
  const chart = plot("Forecast", series, { x: model.forecast.time, y: model.target, xAxis });
  const note = `The band is the ${100 * COVERAGE}% interval, from the errors of the backtest.`;
  return [warnings(answer.warnings), card("Forecast", note, chart), reasons(model, shap)];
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
