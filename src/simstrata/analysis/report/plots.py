"""SVG plots. Everything is built as XML elements, so users' text can never become markup."""

import math
from collections.abc import Collection, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from simstrata.geometry.poses import Array

MAX_POINTS = 3000
_LEFT = 52
_TOP = 10
_RIGHT = 14
_BOTTOM = 40


def tag(name: str, /, *children: Element | str, **attributes: object) -> Element:
    """Build an element. In attribute names `_` becomes `-`, and a trailing one is dropped, as in `class_`."""
    values = {key: f"{v:.1f}" if isinstance(v, float) else str(v) for key, v in attributes.items()}
    element = Element(name, {key.rstrip("_").replace("_", "-"): value for key, value in values.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def _ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    scale = 10 ** math.floor(math.log10((high - low) / 6))
    step = max(least_step, next(m * scale for m in (1, 2, 5, 10) if (high - low) / (m * scale) <= 6.001))
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


class _Axes:
    def __init__(
        self, size: tuple[int, int], low: Array, high: Array, labels: tuple[str, str], counts: bool
    ) -> None:
        self._size = size
        self._low = low
        self._high = high
        right = _LEFT + size[0]
        bottom = _TOP + size[1]
        box = f"0 0 {right + _RIGHT} {bottom + _BOTTOM}"
        self.svg = tag("svg", viewBox=box, role="img", aria_label=f"{labels[1]} against {labels[0]}")
        for value in _ticks(low[0], high[0]):
            x = self.place(value, 0)[0]
            self.svg.append(tag("line", x1=x, x2=x, y1=_TOP, y2=bottom, class_="grid"))
            self.svg.append(tag("text", f"{value:.6g}", x=x, y=bottom + 15, text_anchor="middle"))
        for value in _ticks(low[1], high[1], int(counts)):
            y = self.place(0, value)[1]
            self.svg.append(tag("line", x1=_LEFT, x2=right, y1=y, y2=y, class_="grid"))
            self.svg.append(tag("text", f"{value:.6g}", x=_LEFT - 6, y=y + 4, text_anchor="end"))
        self.svg.append(tag("text", labels[0], x=_LEFT + size[0] / 2, y=bottom + 34, text_anchor="middle"))
        turn = f"translate(12 {_TOP + size[1] / 2}) rotate(-90)"
        self.svg.append(tag("text", labels[1], transform=turn, text_anchor="middle"))

    def place(self, x: float, y: float) -> tuple[float, float]:
        across, up = np.clip((np.array([x, y]) - self._low) / (self._high - self._low), 0, 1).tolist()
        return _LEFT + across * self._size[0], _TOP + (1 - up) * self._size[1]

    def box(self, low: tuple[float, float], high: tuple[float, float], kind: str) -> None:
        left, bottom = self.place(*low)
        right, top = self.place(*high)
        self.svg.append(tag("rect", x=left, y=top, width=right - left, height=bottom - top, class_=kind))


def histogram(values: Collection[float], label: str) -> Element:
    """Return an SVG histogram of one value per episode."""
    low, high = min(values), max(values)
    margin = max(0.05 * (high - low), 0.02 * abs(high), 1e-3)
    counts, edges = np.histogram(list(values), min(30, 5 + len(values) // 5), (low - margin, high + margin))
    corners = np.array([(edges[0], 0), (edges[-1], 1.05 * counts.max())])
    axes = _Axes((300, 150), corners[0], corners[1], (label, "episodes"), counts=True)
    for count, left, right in zip(counts, edges, edges[1:], strict=False):
        axes.box((left, 0), (right, count), "bar")
    return axes.svg


def start_plot(
    places: Array, kept: Array, bases: Mapping[str, Array], ranges: Mapping[str, tuple[float, float]]
) -> Element:
    """Plot start positions (attempts, 2) from above, to scale, with robot bases and advised `ranges`."""
    shown = np.array([*places, *bases.values()])
    centre = (shown.max(0) + shown.min(0)) / 2
    reach = max(0.56 * np.ptp(shown, axis=0).max(), 0.05)
    axes = _Axes((380, 380), centre - reach, centre + reach, ("x (m)", "y (m)"), counts=False)
    if ranges.keys() & {"x", "y"}:
        x, y = (ranges.get(axis, (places[:, i].min(), places[:, i].max())) for i, axis in enumerate("xy"))
        axes.box((x[0], y[0]), (x[1], y[1]), "window")
    drawn = np.random.default_rng(0).permutation(len(places))[:MAX_POINTS]
    size = 3.5 if len(drawn) < 300 else 2.0
    for i in drawn:
        x0, y0 = axes.place(*places[i])
        cross = f"M{x0 - size:.1f} {y0 - size:.1f}l{2 * size} {2 * size}m0 {-2 * size}l{-2 * size} {2 * size}"
        dot = tag("circle", cx=x0, cy=y0, r=size, class_="kept")
        axes.svg.append(dot if kept[i] else tag("path", d=cross, class_="failed"))
    for name, base in bases.items():
        x0, y0 = axes.place(*base)
        axes.svg.append(tag("rect", x=x0 - 5, y=y0 - 5, width=10, height=10, class_="base"))
        axes.svg.append(tag("text", name, x=x0, y=y0 - 10, text_anchor="middle"))
    return axes.svg
