"""The plots of a report, as SVG inside HTML."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from gbdt_core.compute.rounding import rounded_outwards

_WIDTH, _HEIGHT, _LEFT, _BOTTOM = 420, 240, 60, 36
_COLOURS = ("#2b62b0", "#c2571a")


def as_html(value: Any, most: int = 2_000) -> str:
    """Return any value as escaped text of bounded length."""
    return escape(_shortened(_as_text(value), most))


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_as_text(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(f"({_as_text(e)})" if isinstance(e, list) else _as_text(e) for e in value)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "–" if value is None else str(value).encode(errors="replace").decode()


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def lines(title: str, curves: Mapping[str, tuple[Any, Any]], as_points: bool = False) -> str:
    """Return a figure of at most two curves, each given as its x and its y."""
    arrays = [np.array([list(x), list(y)], float) for x, y in curves.values()]
    arrays = [
        each[:, np.isfinite(each).all(axis=0)][:, :: each.shape[1] // 1000 + 1] for each in arrays
    ]
    if not (every := np.hstack(arrays)).size:
        return ""
    ranges = [rounded_outwards(axis.min(), axis.max()) for axis in every]
    low, high = np.transpose(ranges)
    size, floor = np.array([_WIDTH - _LEFT - 30, _BOTTOM + 10 - _HEIGHT]), _HEIGHT - _BOTTOM
    shapes = [f'<path d="M{_LEFT} 10V{floor}H{_WIDTH - 30}" fill="none" stroke="#889"/>']
    for share in (0.0, 0.5, 1.0):
        (x, y), (across, up) = (low + share * (high - low)).tolist(), share * size
        shapes.append(
            _label(_LEFT + across, floor + 14, x, "middle")
            + _label(_LEFT - 4, floor + up + 4, y, "end")
        )
    for k, (name, curve) in enumerate(zip(curves, arrays, strict=True)):
        places = (curve.T - low) / np.where(high > low, high - low, 1) * size + [_LEFT, floor]
        path = "".join(
            f"{'M' if as_points or not i else 'L'}{x:.1f} {y:.1f}{'h0' * as_points}"
            for i, (x, y) in enumerate(places)
        )
        style = (
            f'stroke="{_COLOURS[k]}" stroke-width="{4 if as_points else 2}" stroke-linecap="round"'
        )
        shapes.append(f'<path d="{path}" fill="none" {style} opacity="{0.5 if as_points else 1}"/>')
        shapes.append(
            f'<g fill="{_COLOURS[k]}">{_label(_LEFT + 120 * k, _HEIGHT - 4, name, "start")}</g>'
        )
    return _figure(title, _HEIGHT, shapes)


def bars(title: str, values: Mapping[Any, float]) -> str:
    """Return a figure with one labelled bar for each value."""
    low, high = min([0, *values.values()]), max([0, *values.values()])
    scale, shapes = (_WIDTH - 210) / ((high - low) or 1), []
    for k, (name, value) in enumerate(values.items()):
        start, y = 150 + (min(value, 0) - low) * scale, 18 * k + 13
        bar = (
            f'<rect x="{start:.1f}" y="{y - 10}" width="{abs(value) * scale:.1f}" height="12" '
            f'fill="{_COLOURS[0]}"/>'
        )
        shapes += [
            _label(146, y, name, "end"),
            bar,
            _label(start + abs(value) * scale + 4, y, value, "start"),
        ]
    return _figure(title, 18 * len(values) + 4, shapes)


def _label(x: float, y: float, text: Any, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{as_html(text, 24)}</text>'


def _figure(title: str, height: int, shapes: list[str]) -> str:
    caption = as_html(title, 200)
    svg = (
        f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'aria-label="{caption}">{"".join(shapes)}</svg>'
    )
    return f"<figure><figcaption>{caption}</figcaption>{svg}</figure>"
