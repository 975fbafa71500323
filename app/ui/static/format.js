// Numbers and names as people read them.

const MOST_DIGITS = 15;
const LONGEST_SCALE = 200;
const magnitude = (x) => Math.floor(Math.log10(Math.abs(x)));

/** Writes a number with so many decimals. Years such as 2021 get no comma. */
const withDecimals = (decimals, { padded = false } = {}) => {
  const digits = Math.min(Math.max(decimals, 0), 20);
  const options = { maximumFractionDigits: digits, minimumFractionDigits: padded ? digits : 0 };
  return new Intl.NumberFormat("en", { ...options, useGrouping: "min2", signDisplay: "negative" });
};

const isExtreme = (x) => Math.abs(x) >= 1e15 || (x !== 0 && Math.abs(x) < 1e-4);
const formats = Array.from({ length: 8 }, (_, decimals) => withDecimals(decimals));

/** Four digits, or all the whole ones. */
export function number(x) {
  if (x == null) return "–";
  return isExtreme(x) ? x.toExponential(2) : formats[Math.max(3 - magnitude(x || 1), 0)].format(x);
}

/** A value that the user gave, or a threshold between two of those. */
export const exact = (x) => String(Number(x.toPrecision(12)));

/** A function that writes numbers with enough decimals to show how far these values lie apart. */
export function apart(values) {
  const sorted = [...new Set(values.filter(Number.isFinite))].sort((a, b) => a - b);
  const size = Math.max(Math.abs(sorted[0]), Math.abs(sorted.at(-1))) || 1;
  // Of a few values, every two must differ. Of many, it is enough to see their spread.
  const gaps = sorted.length > 5 ? [] : sorted.slice(1).map((x, i) => x - sorted[i]);
  const steps = [size / 100, (sorted.at(-1) - sorted[0]) / 10, ...gaps];
  const decimals = 1 - magnitude(Math.min(...steps.filter((step) => step > size * 1e-12)));
  const digits = Math.min(decimals + magnitude(size), MOST_DIGITS);
  const { format } = withDecimals(decimals, { padded: true });
  return (x) => (x == null ? "–" : isExtreme(size) ? x.toExponential(digits) : format(x));
}

export const signed = (x, text = number) => (x > 0 ? "+" : "") + text(x);

/** A share that is near 0 or 1, but not quite there, gets the digits to show it. */
export function percent(share) {
  if (share == null) return "–";
  const room = 100 * Math.min(Math.abs(share), Math.abs(1 - share));
  return `${(100 * share).toFixed(room > 1e-6 && room < 0.1 ? -magnitude(room) : 1)}%`;
}

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const cell = (value) => (typeof value === "number" ? exact(value) : (value ?? "missing"));

export const shorten = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

const METRICS = {
  rmse: "RMSE",
  mae: "Mean absolute error",
  mase: "MASE",
  wape: "WAPE",
  pinball: "Pinball loss",
  coverage: "Coverage of the 90% interval",
  r2: "R²",
  auc: "AUC",
  ks: "KS",
  f1: "F1",
  map: "Mean average precision",
  mrr: "Mean reciprocal rank",
  brier: "Brier score",
};

export const metric = (key) =>
  METRICS[key] ??
  key
    .replace("ndcg", "NDCG")
    .replaceAll("_", " ")
    .replace(/^./, (c) => c.toUpperCase());

/** The keys of a set of metrics that are single numbers. */
export const metricKeys = (metrics) =>
  Object.keys(metrics).filter(
    (key) => !["n_rows", "positive_class"].includes(key) && typeof metrics[key] === "number",
  );

export const title = (model) =>
  model.name?.trim() || model.target || `Model ${model.id.slice(0, 8)}`;

/** A title that tells apart two models of one name. */
export const titleWithId = (model) => `${title(model)} (${model.id.slice(0, 8)})`;

/** The names of a model's outputs, or null if it has just one. */
export const outputs = (model) =>
  model.outputs.length > 1 ? model.outputs.map(({ name }) => name) : null;

/** What the raw score of one output measures or, if none is given, those of all outputs. */
export function scale(model, output) {
  const chosen = output === undefined ? model.outputs : [model.outputs.at(output)];
  return shorten(chosen.map((each) => each.raw_score).join("; "), LONGEST_SCALE);
}

/** What the prediction of one of a model's outputs measures. */
export const measure = (model, output) => model.outputs.at(output).prediction;
