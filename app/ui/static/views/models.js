// The list of models.

import { ask } from "../api.js";
import { action, h, table } from "../dom.js";
import { metric, number, title } from "../format.js";

export async function models(signal) {
  const first = await ask("models?limit=50", { signal });
  if (!first.items.length) {
    return h(
      "section.card.empty",
      h("h1", "No models yet"),
      h("p.faint", "Bring a table and say which column to predict. The rest is chosen for you."),
      h("div.row", trainLink(), h("a.button", { href: "#/learn" }, "See how boosting works")),
    );
  }
  return [h("div.row.spread", h("h1", "Models"), trainLink()), listing(first)];
}

const trainLink = () => h("a.button.primary", { href: "#/train" }, "Train a model");

function listing({ items, next_cursor: cursor }) {
  const head = ["Model", "Status", "Task", "Rows", "Validation", "Created"];
  const list = h("section.card", table(head, items.map(row)));
  const more = async (signal) => {
    const page = await ask(`models?${new URLSearchParams({ limit: 50, cursor })}`, { signal });
    return listing({ ...page, items: [...items, ...page.items] });
  };
  const target = h("div.stack", list);
  if (cursor) target.append(action(target, more, "Loading…", h("button", "Show more")));
  return target;
}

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
