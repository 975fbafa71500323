// The page's charts, on Chart.js. It draws on a canvas, where a label can only be text.

import { fill, folded, h, numberTable } from "./dom.js";
import { apart, exact, shorten } from "./format.js";

const DAY = 86_400_000; // milliseconds

/** Looked up at each drawing, so that a chart follows a change between light and dark. */
const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, locale: "en" });
Chart.defaults.font.family = "system-ui, sans-serif";

function applyTheme() {
  Chart.defaults.color = colour("faint")();
  for (const chart of Object.values(Chart.instances)) chart.update();
}
applyTheme();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);

// Chart.js holds on to every chart until it is destroyed.
const shown = new WeakSet();
new MutationObserver(() => {
  for (const chart of Object.values(Chart.instances)) {
    if (chart.canvas.isConnected) shown.add(chart);
    else if (shown.has(chart)) chart.destroy();
  }
}).observe(document.body, { childList: true, subtree: true });

/** A chart, and below it the table that `toTable()` makes of its numbers. */
function frame(description, config, toTable) {
  const canvas = h("canvas", { role: "img", ariaLabel: description });
  const [picture, numbers] = [h("div.chart", canvas), h("div.short")];
  const details = folded("Show as a table", numbers);
  details.ontoggle = () => fill(numbers, details.open && toTable());
  return h("figure", { picture, chart: new Chart(canvas, config) }, picture, details);
}

const axis = (title, { ticks, ...rest } = {}) => ({
  title: { display: Boolean(title), text: shorten(title, 50), color: colour("faint") },
  grid: { color: colour("line") },
  border: { display: false },
  ticks: {
    color: colour("faint"),
    maxTicksLimit: 8,
    maxRotation: 0,
    format: { useGrouping: "min2" },
    ...ticks,
  },
  ...rest,
});

/** Options for an axis of whole numbers, or of positions in `labels`. `text` writes a value. */
export const wholeNumbers = { bounds: "data", ticks: { precision: 0 } };
export const levels = (labels) => ({
  text: (i) => labels[i],
  ticks: { precision: 0, callback: (i) => shorten(labels[i] ?? "", 14) },
});

/** The place of an ISO date on an axis. One that names no zone is in UTC. */
export const timeOf = (text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text);

/** Likewise, but by what the clock showed in the date's own zone. */
export const clockOf = (text) => timeOf(text.replace(/[-+]\d\d:\d\d$/, ""));

/** Options for an axis of these times, whose ticks are some of the times themselves. */
export function dates(times) {
  const sorted = [...new Set(times)].sort((a, b) => a - b);
  const length = sorted.every((time) => time % DAY === 0) ? 10 : 16;
  const text = (time) => new Date(time).toISOString().slice(0, length).replace("T", " ");
  const at = (share) => sorted.find((t) => t - sorted[0] >= share * (sorted.at(-1) - sorted[0]));
  const ticks = [...new Set([0, 0.25, 0.5, 0.75, 1].map(at))].filter(Number.isFinite);
  const afterBuildTicks = (scale) => (scale.ticks = ticks.map((value) => ({ value })));
  return { bounds: "data", text, afterBuildTicks, ticks: { callback: text } };
}

const paint = (name) => ({ borderColor: colour(name), backgroundColor: colour(name) });

/** Series for `plot`. `data` is a list of {x, y}. */
export const dots = (label, data, tint, more) => ({
  label,
  data,
  ...paint(tint),
  borderWidth: 0,
  pointRadius: data.length > 100 ? 2 : 4,
  ...more,
});
export const line = (label, data, tint, more) => ({
  label,
  data,
  ...paint(tint),
  showLine: true,
  borderWidth: 2,
  pointRadius: data.length === 1 ? 3 : 0,
  ...more,
});

/** Two series, between which the area is shaded. */
export function band(label, low, high) {
  const edge = { borderWidth: 0, order: 1, pointRadius: low.length === 1 ? 3 : 0 };
  const shade = { fill: "-1", backgroundColor: colour("tint") };
  return [
    line(`${label}, low`, low, "grey", { ...edge, isUnlisted: true }),
    line(`${label}, high`, high, "grey", { ...edge, ...shade, isUnlisted: true }),
  ];
}

export const dashed = { borderDash: [5, 4] };

export const byRound = (values) => values.map((y, i) => ({ x: i + 1, y }));

export function plot(
  description,
  datasets,
  { x, y, xAxis: { text = exact, ...xAxis } = {}, yAxis },
) {
  const yText = () => apart(datasets.flatMap(({ data }) => data.map((point) => point.y)));
  const label = ({ dataset, parsed }) =>
    `${dataset.label}: ${yText()(parsed.y)} at ${text(parsed.x)}`;
  const filter = ({ datasetIndex }) => !datasets[datasetIndex].isUnlisted;
  const labels = { usePointStyle: true, boxHeight: 7, filter };
  function toTable() {
    const write = yText();
    const rows = datasets.flatMap(({ label, data }) =>
      data.map((p) => [label, text(p.x), write(p.y)]),
    );
    return numberTable(["Series", x, y], rows);
  }
  const config = {
    type: "scatter",
    data: { datasets },
    options: {
      interaction: { mode: "nearest", intersect: false },
      scales: { x: axis(x, xAxis), y: axis(y, yAxis) },
      plugins: {
        legend: { display: datasets.length > 1, align: "end", labels },
        tooltip: { callbacks: { label } },
      },
    },
  };
  return frame(description, config, toTable);
}

const caption = ({ label, detail }) => (detail ? `${label} ${detail}` : label);

/** Writes each bar's note beside its right end. */
const notes = (items) => ({
  id: "notes",
  afterDatasetsDraw(chart) {
    const { ctx } = chart;
    ctx.save();
    Object.assign(ctx, { fillStyle: colour("ink")(), textBaseline: "middle", textAlign: "left" });
    chart.getDatasetMeta(0).data.forEach((bar, i) => {
      ctx.fillText(items[i].note, Math.max(bar.x, bar.base) + 6, bar.y);
    });
    ctx.restore();
  },
});

/** Horizontal bars. Each item is {label, from, to, note}, and may have a tint and a detail. */
export function bars(description, items, x, onPick) {
  const data = items.map((item) => [item.from, item.to]);
  const noteWidth = 12 + 7 * Math.max(...items.map(({ note }) => note.length));
  const backgroundColor = ({ dataIndex }) => colour(items[dataIndex]?.tint ?? "blue")();
  // Chart.js gives the labels half the width at most, and cuts off what does not fit.
  function callback(i) {
    const room = Math.min(44, Math.floor((this.chart.width - noteWidth) / 15));
    const { label, detail } = items[i];
    const whole = caption(items[i]);
    return whole.length <= room
      ? whole
      : [label, detail].filter(Boolean).map((text) => shorten(text, room));
  }
  const ticks = {
    autoSkip: false,
    maxTicksLimit: undefined,
    color: colour("ink"),
    font: { lineHeight: 1 },
    callback,
  };
  const element = frame(
    `${description}: ${items.map((i) => `${caption(i)} ${i.note}`).join("; ")}`,
    {
      type: "bar",
      data: {
        labels: items.map(caption),
        datasets: [
          { data, backgroundColor, borderRadius: 3, borderSkipped: false, minBarLength: 2 },
        ],
      },
      options: {
        indexAxis: "y",
        layout: { padding: { right: noteWidth } },
        interaction: { mode: "index", axis: "y", intersect: false },
        onClick: (_, [bar]) => bar && onPick?.(bar.index),
        scales: {
          x: axis(x, { beginAtZero: false, ticks: { maxTicksLimit: 6 } }),
          y: axis("", { grid: { display: false }, ticks }),
        },
        plugins: {
          legend: { display: false },
          tooltip: { callbacks: { label: ({ dataIndex }) => items[dataIndex].note } },
        },
      },
      plugins: [notes(items)],
    },
    () =>
      numberTable(
        ["Bar", x],
        items.map((item) => [caption(item), item.note]),
      ),
  );
  element.picture.style.height = `${56 + 29 * items.length}px`;
  return element;
}
