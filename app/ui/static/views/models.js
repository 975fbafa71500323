// The list of models.

import { ask } from "../api.js";
import { action, fill, h, table } from "../dom.js";
import { metric, number, title } from "../format.js";

const REFRESH_MILLISECONDS = 2000;

export async function models(signal) {
  const page = h("div.stack");
  let limit = 50;
  let shown = null;
  async function refresh() {
    const { items, next_cursor: more } = await newest(limit, signal);
    // Drawing again would take the keyboard's focus away, so only when a row has changed.
    const state = JSON.stringify([items.map(({ id, status }) => [id, status]), Boolean(more)]);
    if (state !== shown) fill(page, listing(items, more && showMore));
    shown = state;
  }
  async function showMore() {
    limit += 50;
    await refresh();
  }
  async function keepFresh() {
    if (signal.aborted) return;
    // The list stays as it is while the service is away.
    if (!document.hidden) await refresh().catch(() => {});
    setTimeout(keepFresh, REFRESH_MILLISECONDS);
  }
  await refresh();
  setTimeout(keepFresh, REFRESH_MILLISECONDS);
  return page;
}

async function newest(limit, signal) {
  let page = await ask("models?limit=50", { signal });
  const items = [...page.items];
  while (items.length < limit && page.next_cursor) {
    page = await ask(`models?limit=50&cursor=${page.next_cursor}`, { signal });
    items.push(...page.items);
  }
  return { ...page, items };
}

function listing(items, showMore) {
  if (!items.length) {
    return h(
      "section.card.empty",
      h("h1", "No models yet"),
      h("p.faint", "Bring a table and say which column to predict. The rest is chosen for you."),
      h("div.row", trainLink(), h("a.button", { href: "#/learn" }, "See how boosting works")),
    );
  }
  const head = ["Model", "Status", "Task", "Rows", "Validation", "Created"];
  const outcome = h("div.stack");
  return [
    h("div.row.spread", h("h1", "Models"), trainLink()),
    h("section.card", table(head, items.map(row))),
    showMore && [action(outcome, showMore, "Loading…", h("button", "Show more")), outcome],
  ];
}

const trainLink = () => h("a.button.primary", { href: "#/train" }, "Train a model");

function row(model) {
  const figures = model.metrics?.validation;
  const key = ["log_loss", "rmse"].find((name) => figures?.[name] != null);
  return [
    h("a", { href: `#/models/${model.id}` }, title(model)),
    h(`span.badge.${model.status}`, model.status),
    model.task ?? "–",
    number(model.n_rows),
    key ? `${metric(key)} ${number(figures[key])}` : "–",
    new Date(model.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ];
}
