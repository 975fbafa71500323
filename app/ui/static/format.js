// Numbers and names as people read them.

const fourDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export function number(x) {
  if (x == null) return "–";
  const size = Math.abs(x);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return x.toExponential(2);
  return (size >= 1000 ? whole : fourDigits).format(x);
}

export const signed = (x) => (x > 0 ? "+" : "") + number(x);

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const cell = (value) => (typeof value === "number" ? number(value) : (value ?? "missing"));

export const shorten = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

const METRICS = {
  rmse: "RMSE",
  mae: "Mean absolute error",
  r2: "R²",
  auc: "AUC",
  brier: "Brier score",
};

export const metric = (key) =>
  METRICS[key] ?? key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");

export const title = (model) => model.name ?? model.target ?? `Model ${model.id.slice(0, 8)}`;

/** The names of a model's outputs, or null if it has just one. */
export function outputs(model) {
  if (!Array.isArray(model.base_value)) return null;
  return model.classes?.map(String) ?? model.quantiles.map((q) => `quantile ${q}`);
}

/** What a model's raw score measures. */
export function scale(model) {
  const positive = model.classes?.at(-1);
  if (model.link === "logit") return `log-odds of ${positive}`;
  if (model.link === "softmax") return "score of the class";
  if (model.link === "log") return `log of ${model.target}`;
  return model.classes ? `probability of ${positive}` : model.target;
}
