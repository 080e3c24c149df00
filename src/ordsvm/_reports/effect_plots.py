"""The picture of one column's effect: a curve for a number or a date, and bars for categories."""

from collections.abc import Iterable
from copy import copy
from functools import cache

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import to_hex
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import Formatter, Locator, MaxNLocator, ScalarFormatter

from ordsvm._records import Floats
from ordsvm._reports.effects import CategoryEffect, CurveEffect
from ordsvm._reports.plots import BLUE, HISTOGRAM_GREY, ORANGE, PALE
from ordsvm._reports.sketches import GREY, Area, Bars, Line, Mark, Scale, Sketch, Text, ZeroLine
from ordsvm._reports.wording import shortened

_MOST_MARKED_POINTS = 12


def effect_sketch(effect: CurveEffect | CategoryEffect, largest: float, unit: str) -> Sketch:
    """A page draws all effects from −largest to largest, so that their sizes can be compared."""
    limits = -1.1 * (largest or 1), 1.1 * (largest or 1)
    ticks = MaxNLocator(4, symmetric=True), copy(_number_formatter())
    changes = Scale(limits, ticks, f"Change in {unit}")
    return _curve(effect, changes) if isinstance(effect, CurveEffect) else _bars(effect, changes)


def _curve(effect: CurveEffect, changes: Scale) -> Sketch:
    assert changes.limits
    floor, ceiling = changes.limits
    heights = floor + 0.45 * (ceiling - floor) * effect.shares / effect.shares.max()
    outline = np.array([floor, *heights.repeat(2), floor])
    has_dots = len(effect.values) <= _MOST_MARKED_POINTS and not effect.has_steps
    marks: list[Mark] = [
        Area(effect.edges.repeat(2), outline, HISTOGRAM_GREY),
        ZeroLine(is_vertical=False),
        *(Line(effect.values, line, color, 0.8) for line, color in _shaded_margins(effect)),
        Line(effect.values, effect.of_score, BLUE, 2, 3.5 if has_dots else 0, effect.has_steps),
    ]
    margins = {"left": 0.2, "right": 0.93, "bottom": 0.19, "top": 0.97}
    return Sketch((3.0, 2.1), margins, Scale(ticks=_ticks_of_values(effect)), changes, marks)


def _bars(effect: CategoryEffect, changes: Scale) -> Sketch:
    assert changes.limits
    left, right = changes.limits
    count = len(effect.categories)
    positions = np.arange(float(count))
    colors = [BLUE if change > 0 else ORANGE for change in effect.of_score]
    marks: list[Mark] = [
        Bars(positions - 0.22, (right - left) * effect.shares, 0.9, left, [PALE] * count),
        Bars(positions, effect.of_score, 0.3, 0, colors),
        ZeroLine(is_vertical=True),
        *(Line(line, positions, color, 0, 2) for line, color in _shaded_margins(effect)),
    ]
    # Above its bar a name has the whole width. Beside it, long names would be cut alike.
    for position, category, share in zip(positions, effect.categories, effect.shares, strict=True):
        marks.append(Text(left, position - 0.18, shortened(category, 38), 8.5))
        marks.append(Text(right, position - 0.18, f"{share:.0%}", 8, GREY, ends_there=True))
    height = max(2.1, 0.5 + 0.3 * count)
    margins = {"left": 0.05, "right": 0.95, "bottom": 0.45 / height, "top": 1.0}
    return Sketch((3.0, height), margins, changes, Scale((count - 0.6, -0.8)), marks)


def _shaded_margins(effect: CurveEffect | CategoryEffect) -> Iterable[tuple[Floats, str]]:
    """Each boundary's changes and its colour, which is darker for a higher one."""
    margins = effect.of_margins
    return zip(margins, _greens(len(margins)), strict=True)


@cache
def _greens(count: int) -> list[str]:
    return [to_hex(shade) for shade in colormaps["Greens"](np.linspace(0.4, 1, count))]


def _ticks_of_values(effect: CurveEffect) -> tuple[Locator, Formatter]:
    if effect.values.dtype.kind == "M":
        dates = AutoDateLocator("UTC", minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        return dates, ConciseDateFormatter(dates, "UTC", usetex=False)  # type: ignore[no-untyped-call]
    has_whole_ends = not (effect.values[[0, -1]] % 1).any()
    return MaxNLocator(4, integer=has_whole_ends), copy(_number_formatter())


@cache
def _number_formatter() -> Formatter:
    """Every setting is stated, so that a page does not depend on the user's own style.

    A formatter remembers its axis, so each axis takes a copy.
    """
    with rc_context({"text.usetex": False}):
        formatter = ScalarFormatter(useOffset=False, useMathText=False, useLocale=False)
    formatter.set_powerlimits((-3, 6))
    return formatter
