// The list of models.

import { ask, pause } from "../api.js";
import { asOptions, field, select } from "../controls.js";
import { done, failure, fill, folded, h, table, task, wraps } from "../dom.js";
import { metric, moment, number, title } from "../format.js";
import { stem } from "./upload.js";

const REFRESH_MILLISECONDS = 2000;
const PAGE = 50;
const TASKS = "regression binary multiclass multioutput multilabel ranking survival forecast";
const MAIN_METRICS = ["ndcg_at_10", "concordance", "mase", "log_loss", "rmse"];
const UNITLESS_METRICS = ["log_loss", "r2"]; // only such can be averaged over several targets
const FORMATS = [
  ["json", "This service's JSON"],
  ["lightgbm", "LightGBM"],
  ["xgboost", "XGBoost"],
];

// What the list shows outlasts a visit to a model.
const place = { q: "", task: "", tag: "", limit: PAGE };
let news = null;

/** Go to the list, and say there what has just happened. */
export function backToList(message) {
  news = message;
  location.hash = "#/";
}

export async function models(signal) {
  const list = h("div.stack");
  const search = h("input", { type: "search", value: place.q, maxLength: 200 });
  const kind = select([["", "Any"], ...asOptions(TASKS.split(" "))], { value: place.task });
  const tag = h("input", { type: "search", value: place.tag, maxLength: 200 });
  const fields = [field("Search", search), field("Task", kind), field("With the tag", tag)];
  const filters = h("div.row", { oninput: filter }, fields);
  let shown = null;

  async function refresh() {
    const wanted = JSON.stringify(place);
    const page = await newest(place, signal);
    const rows = page.items.map(({ id, status, name, tags }) => [id, status, name, tags]);
    const state = JSON.stringify([wanted, rows, Boolean(page.next_cursor)]);
    if (wanted !== JSON.stringify(place) || state === shown) return;
    shown = state;
    filters.hidden = !rows.length && !place.q && !place.task && !place.tag;
    fill(list, filters.hidden ? welcome() : listing(page, showMore, showTagged));
  }
  const showFailure = (error) => signal.aborted || fill(list, failure(error));
  function filter() {
    const q = search.value.trim();
    Object.assign(place, { q, task: kind.value, tag: tag.value.trim(), limit: PAGE });
    refresh().catch(showFailure);
  }
  function showTagged(name) {
    tag.value = name;
    filter();
  }
  function showMore() {
    place.limit += PAGE;
    refresh().catch(showFailure);
  }
  async function keepFresh() {
    for (await pause(REFRESH_MILLISECONDS); !signal.aborted; await pause(REFRESH_MILLISECONDS)) {
      if (!document.hidden) await refresh();
    }
  }

  await refresh();
  keepFresh().catch(showFailure);
  const notice = news && done(news);
  news = null;
  return [h("div.row.spread", h("h1", "Models"), trainLink()), notice, filters, list, importer()];
}

async function newest({ limit, ...filters }, signal) {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  query.set("limit", PAGE);
  const items = [];
  for (;;) {
    const page = await ask(`models?${query}`, { signal });
    items.push(...page.items);
    if (items.length >= limit || !page.next_cursor) return { ...page, items };
    query.set("cursor", page.next_cursor);
  }
}

const trainLink = () => h("a.button.primary", { href: "#/train" }, "Train a model");

const welcome = () =>
  h(
    "section.card.empty",
    h("h2", "No models yet"),
    h("p.faint", "Bring a table and say which column to predict. The rest is chosen for you."),
    h("div.row", h("a.button", { href: "#/learn" }, "See how boosting works")),
  );

function listing({ items, next_cursor: more }, showMore, showTagged) {
  if (!items.length) return h("p.faint", { role: "status" }, "No model matches.");
  const head = ["Model", "Status", "Predicts", "Task", "Tags", "Rows", "Validation", "Created"];
  const rows = items.map((model) => row(model, showTagged));
  return [
    h("section.card.tall.stacked", table(head, rows)),
    more && h("button", { onclick: showMore }, "Show more"),
  ];
}

function row(model, showTagged) {
  const tags = model.tags.map((tag) => h("button.badge", { onclick: () => showTagged(tag) }, tag));
  return [
    h("a", { href: `#/models/${model.id}` }, title(model)),
    h(`span.badge.${model.status}`, model.status),
    wraps(model.target ?? "–"),
    model.task ?? "–",
    wraps(h("span.tags", tags)),
    number(model.n_rows),
    mainFigure(model),
    moment(model.created_at),
  ];
}

function mainFigure({ metrics, targets }) {
  const figures = metrics?.validation;
  const key = (targets ? UNITLESS_METRICS : MAIN_METRICS).find((name) => figures?.[name] != null);
  if (!key) return "–";
  return `${metric(key)} ${number(figures[key])}${targets ? " on average" : ""}`;
}

function importer() {
  const picker = h("input", { type: "file", required: true });
  const format = select(FORMATS);
  async function send() {
    const [file] = picker.files;
    const name = stem(file).trim().slice(0, 200) || "imported";
    const query = new URLSearchParams({ format: format.value, name });
    location.hash = `#/models/${(await ask(`models/import?${query}`, { file })).id}`;
  }
  const controls = [field("Saved model", picker), field("Format", format), h("button", "Import")];
  return folded("Import a model", h("div.stack", task(send, "Importing…", controls)));
}
