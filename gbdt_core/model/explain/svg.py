"""Draw a tree as an SVG picture. It grows to the right, so that each leaf has its own line."""

import textwrap
from html import escape

import numpy as np

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.model.explain.rules import Rules

# These are in pixels.
BOX_WIDTH = 182
X_STEP = 220
Y_GAP = 10
MARGIN = 8
LINE_HEIGHT = 14

MAX_LINES = 12  # a longer rule is whole only in its tooltip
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
    labels = [
        f"{node['value']:+.6g}" if node["input"] < 0 else rules.branches(node)[0] for node in tree
    ]
    box_height = 26 + LINE_HEIGHT * max(2, *(len(_lines(label)) for label in labels))
    x, y = _layout(tree, box_height + Y_GAP)
    shapes = []
    for n, node in enumerate(tree):
        note = f"cover {node['cover']:g}"
        if node["input"] < 0:
            css_class = "up" if node["value"] >= 0 else "down"
            shapes.append(_box(x[n], y[n], box_height, labels[n], note, css_class))
        else:
            note += f", gain {node['gain']:.3g}"
            shapes.append(_box(x[n], y[n], box_height, labels[n], note, "split"))
            shapes.append(_edges(x[n], y[n], y[node["right"]], box_height))
    width, height = x.max() + BOX_WIDTH + MARGIN, y.max() + box_height + MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}"><title>Tree {index}</title><style>{STYLE}</style>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def _layout(tree: Records, y_step: int) -> tuple[Ints, Ints]:
    """Return the x [node] and y [node] of each box's top left corner, in pixels."""
    splits = np.flatnonzero(tree["input"] >= 0)
    n_leaves = np.ones(len(tree), np.int64)
    for n in splits[::-1]:
        n_leaves[n] = n_leaves[tree[n]["left"]] + n_leaves[tree[n]["right"]]
    x, y = np.full(len(tree), MARGIN), np.full(len(tree), MARGIN)
    for n in splits:
        left, right = tree[n]["left"], tree[n]["right"]
        x[left] = x[right] = x[n] + X_STEP
        y[left] = y[n]
        y[right] = y[n] + n_leaves[left] * y_step
    return x, y


def _lines(label: str) -> list[str]:
    return textwrap.wrap(label, LINE_LENGTH, max_lines=MAX_LINES, placeholder=" …")


def _box(x: int, y: int, height: int, label: str, note: str, css_class: str) -> str:
    """Draw a node: its label, and a note below it."""
    lines = _lines(label)
    top = (height - LINE_HEIGHT * len(lines)) // 2 + 3
    *starts, end = (top + LINE_HEIGHT * k for k in range(len(lines) + 1))
    texts = zip(starts, map(escape, lines), strict=True)
    return (
        f'<g transform="translate({x} {y})"><title>{escape(label)}</title>'
        f'<rect class="{css_class}" width="{BOX_WIDTH}" height="{height}" rx="6"/>'
        + "".join(f'<text x="7" y="{start}">{text}</text>' for start, text in texts)
        + f'<text class="faint" x="7" y="{end + 1}">{note}</text></g>'
    )


def _edges(x: int, y: int, y_right: int, box_height: int) -> str:
    """Draw the labelled lines from the split at (x, y) to its two children."""
    end = x + BOX_WIDTH
    middle = box_height // 2
    return (
        f'<path d="M{end} {y + middle}H{x + X_STEP}'
        f'M{end - 24} {y + box_height}V{y_right + middle}H{x + X_STEP}"/>'
        f'<text class="faint" x="{end + 10}" y="{y + middle - 5}">yes</text>'
        f'<text class="faint" x="{end + 10}" y="{y_right + middle - 5}">no</text>'
    )
