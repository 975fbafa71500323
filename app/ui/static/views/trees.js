// A browser for a model's trees.

import { call } from "../api.js";
import { card, field, h, load, select, stepper } from "../dom.js";
import { outputs, scale } from "../format.js";

export async function trees(model) {
  if (!model.n_trees) return card("Trees", "The model has no trees: it predicts a constant.");
  const names = outputs(model);
  const output = select((names ?? [""]).map((name, i) => [i, name]));
  const format = select([
    ["svg", "Diagram"],
    ["text", "Rules"],
  ]);
  const view = h("div.scroll", { tabIndex: 0, role: "region", ariaLabel: "Tree" });
  let round = 0;

  function show() {
    const index = round * output.length + output.selectedIndex;
    const path = `models/${model.id}/trees/${index}?format=${format.value}`;
    load(view, async (signal) => {
      const response = await call(path, { signal });
      return format.value === "svg"
        ? picture(await response.blob(), index)
        : h("pre", await response.text());
    });
  }
  output.onchange = format.onchange = show;
  const step = (at) => {
    round = at;
    show();
  };
  return card(
    "Trees",
    `A row ends in one leaf of each tree. The leaves add up to its raw score: ${scale(model)}.`,
    h("div.row", field("Show as", format), names && field("Output", output)),
    stepper("Round", model.n_rounds - 1, step),
    view,
  );
}

/** As an image, an SVG can neither run scripts nor load anything. */
async function picture(svg, index) {
  const image = h("img", { src: URL.createObjectURL(svg), alt: `Diagram of tree ${index}` });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}
