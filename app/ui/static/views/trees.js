// A browser for a model's trees.

import { ask, call } from "../api.js";
import { byPosition, field, select, stepper } from "../controls.js";
import { card, folded, h, load } from "../dom.js";
import { count, number, outputs, scale, signed } from "../format.js";

const OPEN_LEVELS = 6;
const FORMATS = [
  ["rules", "Rules"],
  ["svg", "Diagram"],
];

export async function trees(model) {
  if (!model.n_trees) return card("Trees", "The model has no trees: it predicts a constant.");
  const names = outputs(model);
  const output = select(byPosition(names ?? [""]));
  const format = select(FORMATS);
  const zoom = h("input", { type: "range", min: 0.1, max: 2, step: 0.05, value: 1 });
  const zoomField = field("Zoom", zoom);
  const view = h("div.scroll", { tabIndex: 0, role: "region", ariaLabel: "Tree" });
  const sized = (image) =>
    image && Object.assign(image, { width: image.naturalWidth * zoom.value });
  const note = h("span");
  let round = 0;

  function show() {
    const path = `models/${model.id}/trees/${round * output.length + output.selectedIndex}`;
    const rawScore = scale(model, output.selectedIndex);
    note.textContent = `A row ends in one leaf of each tree. The leaves add up to its raw score: ${rawScore}.`;
    zoomField.hidden = format.value !== "svg";
    load(view, async (signal) => {
      if (format.value === "rules")
        return rules((await ask(path, { signal })).nodes, model.features);
      const response = await call(`${path}?format=svg`, { signal });
      return sized(await picture(await response.blob(), round));
    });
  }
  output.onchange = format.onchange = show;
  zoom.oninput = () => sized(view.querySelector("img"));
  const step = (at) => {
    round = at;
    show();
  };
  return card(
    "Trees",
    note,
    h("div.row", field("Show as", format), names && field("Output", output), zoomField),
    stepper("Round", model.n_rounds, step),
    view,
  );
}

/** As an image, an SVG can neither run scripts nor load anything. */
async function picture(svg, round) {
  const image = h("img", {
    src: URL.createObjectURL(svg),
    alt: `Diagram of the tree of round ${round + 1}`,
  });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/** A tree as an outline of rules, whose branches fold. Each is built when it is unfolded. */
export function rules(nodes, features) {
  const withGaps = new Set(features.filter((each) => each.has_missing).map(({ name }) => name));
  function item(answer, id, depth) {
    const node = nodes[id];
    if (!node.rule) {
      const rows = Number.isInteger(node.cover)
        ? count(node.cover, "row")
        : `cover ${number(node.cover)}`;
      return h("li", answer, h("strong", signed(node.value)), ` (${rows})`);
    }
    const hasGaps = withGaps.has(node.feature) && !node.rule.endsWith(" missing");
    const side = (name, word) =>
      `${word}${hasGaps && node.missing === name ? ", or missing" : ""}: `;
    const branches = h("ul");
    const build = () =>
      branches.childElementCount ||
      branches.append(
        item(side("left", "yes"), node.left, depth + 1),
        item(side("right", "no"), node.right, depth + 1),
      );
    const open = depth < OPEN_LEVELS;
    if (open) build();
    return h(
      "li",
      h(
        "details",
        { open, ontoggle: build },
        h("summary", `${answer}${node.rule}?`),
        allLevels(node),
        branches,
      ),
    );
  }
  return h("ul.rules", item("", 0, 0));
}

/** The service shortens a rule of many levels. This unfolds to all of them. */
function allLevels({ rule, categories }) {
  if (!categories || !rule.endsWith(" more}")) return null;
  const levels = categories.map((level) => `"${level}"`).join(", ");
  return h("div.levels", folded(`All ${count(categories.length, "level")} of this rule`, levels));
}
