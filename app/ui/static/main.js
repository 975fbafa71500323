// Shows the view that the address's fragment names.

import { fill, load } from "./dom.js";
import { learn } from "./views/learn.js";
import { model } from "./views/model.js";
import { models } from "./views/models.js";
import { train } from "./views/train.js";

const main = document.querySelector("main");

async function show() {
  const [, first, id, tab] = location.hash.split("/");
  const section = first === "train" || first === "learn" ? first : "models";
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  const view = id ? (signal) => model(id, tab, signal) : { train, learn, models }[section];
  fill(main);
  await load(main, view);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · gbdt`;
}

addEventListener("hashchange", async () => {
  await show();
  // The link that was followed is gone; keep the keyboard near where it was.
  (main.querySelector("[aria-current]") ?? main).focus({ preventScroll: true });
});
show();
