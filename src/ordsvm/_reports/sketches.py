"""A small picture as a list of marks, which can be written as SVG or drawn on Matplotlib's axes.

A page has up to a hundred such pictures. Matplotlib takes far longer to set up a figure for
each than it takes to write the marks out, so for a page it only chooses and formats the ticks.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, tostring

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.ticker import Formatter, Locator
from numpy.typing import NDArray

from ordsvm._records import Floats

GREY, AXIS_GREY = "#5b6675", "#b8c1cd"
FONTS = "Arial", "Liberation Sans", "DejaVu Sans"
FONT_SIZE = 9.5

# Lengths on the page are in points.
_POINTS_AN_INCH = 72
_TICK, _GAP, _AXIS_WIDTH = 3.5, 3.5, 0.8
_DIGIT_WIDTH = 0.56 * FONT_SIZE
_PADDING = 0.05  # of the marks' range, at each end of an axis of numbers that has no limits


class Area(NamedTuple):
    """A filled polygon."""

    x: NDArray[Any]
    y: Floats
    color: str


class Bars(NamedTuple):
    """Horizontal bars that start at `left`."""

    y: Floats
    widths: Floats
    height: float
    left: float
    colors: Sequence[str]


class Line(NamedTuple):
    """Points that are joined unless `width` is 0, and that have dots unless `dot_size` is."""

    x: NDArray[Any]
    y: Floats
    color: str
    width: float
    dot_size: float = 0.0
    has_steps: bool = False


class Text(NamedTuple):
    """Text that stands on its point, and starts or ends there."""

    x: float
    y: float
    text: str
    size: float
    color: str = "black"
    ends_there: bool = False


class ZeroLine(NamedTuple):
    """A thin line across the picture, where x or y is zero."""

    is_vertical: bool


Mark = Area | Bars | Line | Text | ZeroLine


class Scale(NamedTuple):
    """Without `limits` an axis spans the lines and areas. Without `ticks` it is not drawn."""

    limits: tuple[float, float] | None = None
    ticks: tuple[Locator, Formatter] | None = None
    title: str = ""


class Sketch(NamedTuple):
    """The size is in inches. `margins` are the axes' four edges, as shares of the size."""

    size: tuple[float, float]
    margins: dict[str, float]
    x: Scale
    y: Scale
    marks: Sequence[Mark]


def draw_sketch(axes: Axes, sketch: Sketch) -> None:
    for mark in sketch.marks:
        match mark:
            case Area(x, y, color):
                axes.fill(x, y, color=color, lw=0)
            case Bars(y, widths, height, left, colors):
                axes.barh(y, widths, height, left, color=colors)
            case Line(x, y, color, width, dot_size, has_steps):
                form = ("o" if dot_size else "") + ("-" if width else "")
                joins = "steps-post" if has_steps else "default"
                axes.plot(x, y, form, color=color, lw=width, ms=dot_size, drawstyle=joins)
                if _has_dates(x):
                    axes.margins(x=0)
            case Text(x, y, text, size, color, ends_there):
                side = "right" if ends_there else "left"
                axes.text(x, y, text, size=size, color=color, ha=side, va="bottom")
            case ZeroLine(is_vertical):
                (axes.axvline if is_vertical else axes.axhline)(0, color=GREY, lw=0.6)

    for name, axis, side in ("x", axes.xaxis, "bottom"), ("y", axes.yaxis, "left"):
        scale = getattr(sketch, name)
        axis.set_label_text(scale.title)
        if scale.limits:
            axes.set(**{f"{name}lim": scale.limits})
        if scale.ticks:
            axis.set_major_locator(scale.ticks[0])
            axis.set_major_formatter(scale.ticks[1])
        else:
            axis.set_ticks([])
            axes.spines[side].set_visible(False)


def as_svg(sketch: Sketch) -> bytes:
    width, height = (_POINTS_AN_INCH * inches for inches in sketch.size)
    edges = sketch.margins
    x_limits = sketch.x.limits or _x_limits(sketch.marks)
    assert sketch.y.limits
    x = _Ruler(x_limits, width * edges["left"], width * edges["right"])
    y = _Ruler(sketch.y.limits, height * (1 - edges["bottom"]), height * (1 - edges["top"]))
    svg = _element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        width=f"{width:g}pt",
        height=f"{height:g}pt",
        viewBox=f"0 0 {width:g} {height:g}",
        font_family=", ".join([*FONTS, "sans-serif"]),
        font_size=FONT_SIZE,
        stroke_linejoin="round",
        fill=GREY,
    )
    for mark in sketch.marks:
        svg.extend(_elements_of(mark, x, y))
    svg.extend([*_x_axis(sketch.x, x, y), *_y_axis(sketch.y, x, y)])
    return tostring(svg)


def _has_dates(values: Any) -> bool:
    """An axis of dates has no padding. After 9999-12-31, which means "no end", it would not fit."""
    return bool(np.asarray(values).dtype.kind == "M")


def _as_numbers(values: Any) -> Floats:
    if _has_dates(values):
        return np.asarray(date2num(values))  # type: ignore[no-untyped-call]
    return np.asarray(values, np.float64)


def _x_limits(marks: Sequence[Mark]) -> tuple[float, float]:
    values = np.concatenate([mark.x for mark in marks if isinstance(mark, Area | Line)])
    numbers = _as_numbers(values)
    low, high = float(numbers.min()), float(numbers.max())
    if low == high:  # Times under a second apart are rounded to the same one.
        low -= 1
    padding = 0.0 if _has_dates(values) else _PADDING * (high - low)
    return low - padding, high + padding


class _Ruler(NamedTuple):
    """An axis whose `limits` lie at `start` and `end` on the page."""

    limits: tuple[float, float]
    start: float
    end: float

    def places(self, values: Any) -> Any:
        low, high = self.limits
        return self.start + (_as_numbers(values) - low) / (high - low) * (self.end - self.start)

    def ticks(self, locator: Locator, formatter: Formatter) -> tuple[list[float], list[str], str]:
        """The ticks' places and labels, and what the labels leave out, such as a power of ten."""
        locator.create_dummy_axis()
        assert locator.axis is not None
        locator.axis.set_view_interval(*self.limits)
        formatter.set_axis(locator.axis)
        values = np.asarray(locator())
        values = values[(values >= min(self.limits)) & (values <= max(self.limits))]
        if not len(values):
            return [], [], ""
        labels = formatter.format_ticks(values.tolist())
        return self.places(values).tolist(), labels, formatter.get_offset()


def _elements_of(mark: Mark, x: _Ruler, y: _Ruler) -> Iterator[Element]:
    match mark:
        case Area():
            yield _polygon(x.places(mark.x), y.places(mark.y), mark.color)
        case Bars():
            for middle, width, color in zip(mark.y, mark.widths, mark.colors, strict=True):
                across = x.places(mark.left + width * np.array([0, 1, 1, 0]))
                down = y.places(middle + mark.height * np.array([-0.5, -0.5, 0.5, 0.5]))
                yield _polygon(across, down, color)
        case Line():
            across, down = x.places(mark.x), y.places(mark.y)
            if mark.dot_size:
                radius = (mark.dot_size + 1) / 2  # Matplotlib's dots have an edge of one point.
                for dot_x, dot_y in zip(across, down, strict=True):
                    yield _element("circle", cx=dot_x, cy=dot_y, r=radius, fill=mark.color)
            if mark.has_steps:
                across, down = across.repeat(2)[1:], down.repeat(2)[:-1]
            if mark.width:
                yield _polyline(across, down, mark.color, mark.width)
        case Text():
            baseline = y.places(mark.y) - 0.25 * mark.size
            anchor = "end" if mark.ends_there else "start"
            style = {"font_size": mark.size, "fill": mark.color}
            yield _text(x.places(mark.x), baseline, mark.text, anchor, **style)
        case ZeroLine(is_vertical=True):
            yield _polyline(x.places([0, 0]), [y.start, y.end], GREY, 0.6)
        case ZeroLine():
            yield _polyline([x.start, x.end], y.places([0, 0]), GREY, 0.6)


def _x_axis(scale: Scale, x: _Ruler, y: _Ruler) -> Iterator[Element]:
    if not scale.ticks:
        return
    yield _polyline([x.start, x.end], [y.start] * 2, AXIS_GREY, _AXIS_WIDTH)
    places, labels, left_out = x.ticks(*scale.ticks)
    baseline = y.start + _TICK + _GAP + 0.75 * FONT_SIZE
    for place, label in zip(places, labels, strict=True):
        yield _polyline([place] * 2, [y.start, y.start + _TICK], GREY, _AXIS_WIDTH)
        yield _text(place, baseline, label, "middle")
    baseline += 1.25 * FONT_SIZE
    yield _text((x.start + x.end) / 2, baseline, scale.title, "middle")
    yield _text(x.end, baseline, left_out, "end")


def _y_axis(scale: Scale, x: _Ruler, y: _Ruler) -> Iterator[Element]:
    if not scale.ticks:
        return
    yield _polyline([x.start] * 2, [y.start, y.end], AXIS_GREY, _AXIS_WIDTH)
    places, labels, left_out = y.ticks(*scale.ticks)
    labels_end = x.start - _TICK - _GAP
    for place, label in zip(places, labels, strict=True):
        yield _polyline([x.start - _TICK, x.start], [place] * 2, GREY, _AXIS_WIDTH)
        yield _text(labels_end, place + 0.35 * FONT_SIZE, label, "end")
    yield _text(x.start + _GAP, y.end + 0.75 * FONT_SIZE, left_out, "start")
    labels_start = labels_end - _DIGIT_WIDTH * max(map(len, labels), default=0)
    baseline = max(labels_start - _GAP, 0.75 * FONT_SIZE)
    yield _text(-(y.start + y.end) / 2, baseline, scale.title, "middle", transform="rotate(-90)")


def _polygon(across: Any, down: Any, color: str) -> Element:
    return _element("polygon", points=_points(across, down), fill=color)


def _polyline(across: Any, down: Any, color: str, width: float) -> Element:
    points = _points(across, down)
    return _element("polyline", points=points, fill="none", stroke=color, stroke_width=width)


def _points(across: Any, down: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))


def _text(x: float, y: float, text: str, anchor: str, **attributes: Any) -> Element:
    element = _element("text", x=x, y=y, text_anchor=anchor, **attributes)
    element.text = text
    return element


def _element(tag: str, **attributes: str | float) -> Element:
    """An underscore in an attribute's name stands for a hyphen."""
    element = Element(tag)
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
    return element
