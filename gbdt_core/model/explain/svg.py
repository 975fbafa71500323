"""Draw a tree as an SVG picture. It grows to the right, so that each leaf has its own line."""

import textwrap
from html import escape

import numpy as np

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.model.explain.rules import Rules

BOX_WIDTH, BOX_HEIGHT, X_STEP, Y_STEP, MARGIN = 182, 54, 220, 64, 8
LINE_LENGTH = 24  # the characters that fit in a box, at the font size below

STYLE = """
svg { --ink: #1c2430; --faint: #5c6878; --line: #aab3c0; --box: #f3f5f9;
      --up: #fbe3d4; --down: #d9e8fb; font: 11.5px ui-monospace, Menlo, Consolas, monospace }
@media (prefers-color-scheme: dark) {
  svg { --ink: #e6eaf0; --faint: #a3adbb; --line: #566174; --box: #232a35;
        --up: #5a331c; --down: #1d3a5f }
}
rect { fill: var(--box); stroke: var(--line) }
path { fill: none; stroke: var(--line) }
text { fill: var(--ink) }
.faint { fill: var(--faint); font-size: 10px }
.up { fill: var(--up) }
.down { fill: var(--down) }
"""


def draw(rules: Rules, index: int) -> str:
    """Return the SVG document of tree `index`. At a split, "yes" leads right and "no" down."""
    tree = rules.forest.tree(index)
    x, y = _layout(tree)
    shapes = []
    for n, node in enumerate(tree):
        cover = f"cover {node['cover']:g}"
        if node["input"] < 0:
            css_class = "up" if node["value"] >= 0 else "down"
            shapes.append(_box(x[n], y[n], f"{node['value']:+.6g}", cover, css_class))
            continue
        note = f"{cover}, gain {node['gain']:.3g}"
        shapes.append(_box(x[n], y[n], rules.branches(node)[0], note, "split"))
        shapes.append(_edges(x[n], y[n], y[node["right"]]))
    width, height = x.max() + BOX_WIDTH + MARGIN, y.max() + BOX_HEIGHT + MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}"><title>Tree {index}</title><style>{STYLE}</style>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def _layout(tree: Records) -> tuple[Ints, Ints]:
    """Return the x [node] and y [node] of each box's top left corner, in pixels."""
    splits = np.flatnonzero(tree["input"] >= 0)
    n_leaves = np.ones(len(tree), np.int64)
    for n in splits[::-1]:
        n_leaves[n] = n_leaves[tree[n]["left"]] + n_leaves[tree[n]["right"]]
    x, y = np.full(len(tree), MARGIN), np.full(len(tree), MARGIN)
    for n in splits:
        left, right = tree[n]["left"], tree[n]["right"]
        x[left] = x[right] = x[n] + X_STEP
        y[left], y[right] = y[n], y[n] + n_leaves[left] * Y_STEP
    return x, y


def _box(x: int, y: int, label: str, note: str, css_class: str) -> str:
    """Draw a node: its label in up to two lines, and a note below it."""
    lines = textwrap.wrap(label, LINE_LENGTH, max_lines=2, placeholder=" …")
    top = 30 - 7 * len(lines)
    return (
        f'<g transform="translate({x} {y})"><title>{escape(label)}</title>'
        f'<rect class="{css_class}" width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="6"/>'
        + "".join(f'<text x="7" y="{top + 14 * k}">{escape(t)}</text>' for k, t in enumerate(lines))
        + f'<text class="faint" x="7" y="{top + 14 * len(lines) + 1}">{note}</text></g>'
    )


def _edges(x: int, y: int, y_right: int) -> str:
    """Draw the labelled lines from the split at (x, y) to its two children."""
    end, middle = x + BOX_WIDTH, BOX_HEIGHT // 2
    return (
        f'<path d="M{end} {y + middle}H{x + X_STEP}'
        f'M{end - 24} {y + BOX_HEIGHT}V{y_right + middle}H{x + X_STEP}"/>'
        f'<text class="faint" x="{end + 10}" y="{y + middle - 5}">yes</text>'
        f'<text class="faint" x="{end + 10}" y="{y_right + middle - 5}">no</text>'
    )
