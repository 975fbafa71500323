// The page's charts, on Chart.js. It draws on a canvas, where a label can only be text.

import { h } from "./dom.js";
import { number, shorten } from "./format.js";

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

function frame(description, config) {
  const canvas = h("canvas", { role: "img", ariaLabel: description });
  const element = h("div.chart", canvas);
  element.chart = new Chart(canvas, config);
  return element;
}

const axis = (title, { ticks, ...rest } = {}) => ({
  title: { display: Boolean(title), text: shorten(title, 50), color: colour("faint") },
  grid: { color: colour("line") },
  border: { display: false },
  ticks: { color: colour("faint"), maxTicksLimit: 8, maxRotation: 0, ...ticks },
  ...rest,
});

/** Options for an axis of whole numbers, of dates in milliseconds, or of positions in `labels`. */
export const wholeNumbers = { bounds: "data", ticks: { precision: 0 } };
export const dates = {
  bounds: "data",
  ticks: { maxTicksLimit: 5, callback: (time) => new Date(time).toISOString().slice(0, 10) },
};
export const levels = (labels) => ({
  ticks: { precision: 0, callback: (i) => shorten(labels[i] ?? "", 14) },
});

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

export const byRound = (values) => values.map((y, x) => ({ x, y }));

export function plot(description, datasets, { x, y, xAxis, yAxis }) {
  const xText = xAxis?.ticks?.callback ?? number;
  const label = ({ dataset, parsed }) =>
    `${dataset.label}: ${number(parsed.y)} at ${xText(parsed.x)}`;
  const labels = { usePointStyle: true, boxHeight: 7 };
  return frame(description, {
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
  });
}

const NOTE_WIDTH = 72;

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
  const backgroundColor = ({ dataIndex }) => colour(items[dataIndex]?.tint ?? "blue")();
  // Chart.js gives the labels half the width at most, and cuts off what does not fit.
  function callback(i) {
    const room = Math.min(44, Math.floor((this.chart.width - NOTE_WIDTH) / 15));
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
        layout: { padding: { right: NOTE_WIDTH } },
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
  );
  element.style.height = `${56 + 29 * items.length}px`;
  return element;
}
