// Shows the view that the address's fragment names.

import { fill, load } from "./dom.js";
import { learn } from "./views/learn.js";
import { model } from "./views/model.js";
import { models } from "./views/models.js";
import { train } from "./views/train.js";
import { withdrawAdvice } from "./wording.js";

const main = document.querySelector("main");
const places = new Map(); // how far each screen was scrolled
let shown = location.hash;

async function show() {
  const [, first, id, tab] = location.hash.split("/");
  const section = first === "train" || first === "learn" ? first : "models";
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  const views = {
    learn,
    train,
    models: (signal) => (id ? model(id, tab, signal) : models(signal)),
  };
  withdrawAdvice();
  fill(main);
  await load(main, views[section]);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · gbdt`;
}

history.scrollRestoration = "manual";
addEventListener("hashchange", async () => {
  places.set(shown || "#/", scrollY);
  shown = location.hash;
  await show();
  scrollTo(0, places.get(shown || "#/") ?? 0);
  // The link that was followed is gone; keep the keyboard near where it was.
  (main.querySelector("[aria-current]") ?? main).focus({ preventScroll: true });
});
show();
