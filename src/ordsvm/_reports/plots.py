"""The look that the figures share, and a function to draw each one with Matplotlib."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from matplotlib import rcParams, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, PercentFormatter
from rich.cells import cell_len

from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.training_record import GroupEffects
from ordsvm._records import Floats
from ordsvm._reports.comparison import Comparison
from ordsvm._reports.document import Image
from ordsvm._reports.performance import Performance, RiskCurves
from ordsvm._reports.sketches import AXIS_GREY, FONT_SIZE, FONTS, GREY, Sketch, draw_sketch
from ordsvm._reports.two_levels import positive_level
from ordsvm._reports.wording import distinct_short_names, level_names, shortened

MOST_LEVELS_IN_DETAIL = 12
_SCORE_BINS = 160
_FEWEST_ROWS_FOR_A_DENSITY = 8
_MOST_BARS = 20
_Z_95 = 1.959964
_MOST_NAMED_GROUPS, _MOST_DRAWN_GROUPS = 40, 400

BLUE, ORANGE, PALE = "#2563a8", "#c2620f", "#e3e8ef"
HISTOGRAM_GREY, _PALE_ORANGE = "#d5dce6", "#fbe9d5"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A level named "$5 to $10" is no formula.
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for every script.
    "svg.hashsalt": "ordsvm",  # The same run gives the same page.
    "font.sans-serif": list(FONTS),
    "font.size": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": AXIS_GREY,
    "axes.labelcolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "grid.color": PALE,
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
}
# Outside a browser, Matplotlib falls back only on the fonts that it is told of.
_FONTS_FOR_OTHER_SCRIPTS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Noto Sans Arabic"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)
_OUR_FIGURE_ID = "ordsvm"  # It marks the figures that we may resize.
_LETTER_INCHES, _LINE_INCHES = 0.07, 0.13
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])

Arguments = ParamSpec("Arguments")


class Plot:
    """A drawing that is yet to be made: as an image for a page, or on a user's axes."""

    def __init__(self, draw: Callable[[Axes], None]) -> None:
        self._draw = draw

    def image(self, description: str) -> Image:
        """Draw it as SVG, for a page."""
        svg = io.BytesIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure(layout="constrained")
            figure.set_gid(_OUR_FIGURE_ID)
            self._draw(figure.add_subplot())
            figure.savefig(svg, format="svg", metadata=_NO_METADATA, transparent=True)
        return Image.of_svg(svg.getvalue(), description)

    def on(self, axes: Axes | None) -> Axes:
        """Draw it on these axes or, with none, on a new figure of pyplot's."""
        figure = None
        if axes is None:
            from matplotlib import pyplot

            # This is outside the style, whose end would undo a notebook's set-up of its figures.
            figure = pyplot.figure(layout="constrained")
            figure.set_gid(_OUR_FIGURE_ID)
        installed = {font.name for font in fontManager.ttflist}
        fallbacks = [name for name in _FONTS_FOR_OTHER_SCRIPTS if name in installed]
        with style.context({**_STYLE, "font.family": [*rcParams["font.family"], *fallbacks]}):
            axes = figure.add_subplot() if figure else axes
            assert axes is not None
            axes.set_axisbelow(True)
            self._draw(axes)
            for label in *axes.get_xticklabels(), *axes.get_yticklabels():
                label.set_fontfamily(rcParams["font.family"])
        return axes


def _deferred(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Plot]:
    """Turn a function that draws on axes into one that gives a `Plot` to draw later."""

    @wraps(draw)
    def make_plot(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Plot:
        return Plot(lambda axes: draw(axes, *args, **kwargs))

    return make_plot


def _set_size(axes: Axes, width: float, height: float, **margins: float) -> None:
    """The size is in inches. A user's own figure is left as it is."""
    if isinstance(figure := axes.figure, Figure) and figure.get_gid() == _OUR_FIGURE_ID:
        figure.set_size_inches(width, height)
        if margins:  # Fixed margins line pictures up, and take half the time of a computed layout.
            figure.set_layout_engine(None)
            figure.subplots_adjust(**margins)


def score_unit(fitted: FittedModel) -> str:
    """A model with a stored scaling is drawn in points."""
    return "points" if fitted.policy.scaling else "score"


def _legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0.2)


def _name_ticks(
    axis: Axis, names: Sequence[str], most: int, width: int = 22, is_turned: bool = False
) -> None:
    """Put the names at 0, 1, 2..., skipping evenly past `most`, or where they would overlap."""
    labels = distinct_short_names(names, width)
    if axis is axis.axes.xaxis:
        inches = axis.axes.bbox.width / axis.axes.figure.dpi
        n_that_fit = int(inches / (_LETTER_INCHES * (2 + max(map(cell_len, labels)))))
        if n_that_fit < len(names) <= most:  # Turning them is better than leaving a few out.
            is_turned = True
        most = min(most, int(inches / _LINE_INCHES) if is_turned else n_that_fit)
    positions = range(0, len(names), math.ceil(len(names) / max(most, 1)))
    axis.set_ticks(positions, [labels[position] for position in positions], parse_math=False)
    axis.set_tick_params(length=0, labelrotation=90 if is_turned else 0)


@_deferred
def confusion_map(axes: Axes, performance: Performance) -> None:
    """A page has it only for levels too many to print a count in every cell."""
    _set_size(axes, 6.6, 5.4)
    totals = performance.confusion.sum(axis=1, keepdims=True)
    shares = performance.confusion / np.where(totals > 0, totals, 1)
    cells = axes.imshow(shares, cmap="Blues", vmin=0, interpolation="none")
    axes.figure.colorbar(
        cells, ax=axes, format=PercentFormatter(1), label="Share of the true level", shrink=0.7
    )
    levels = level_names(performance.fitted)
    _name_ticks(axes.xaxis, levels, most=16, width=16, is_turned=True)
    _name_ticks(axes.yaxis, levels, most=16, width=16)
    axes.set(xlabel="Predicted level", ylabel="True level")


@_deferred
def scores_by_level(axes: Axes, performance: Performance, threshold_ranges: Floats | None) -> None:
    """The scores at each true level. `threshold_ranges` are given if the thresholds move."""
    fitted = performance.fitted
    levels, thresholds, points = level_names(fitted), fitted.public_thresholds, fitted.points
    is_detailed = len(levels) <= MOST_LEVELS_IN_DETAIL
    _set_size(axes, 9.4, min(1.0 + 0.42 * len(levels), 6.0))
    low, high = _score_range(performance.scores, thresholds)
    edges, ranks = points(np.clip([low, *thresholds, high], low, high)), np.arange(len(levels))
    # Points may fall as the score rises. The axis still rises to the right.
    (low, high), thresholds = sorted([points(low), points(high)]), points(thresholds)
    whose = "" if threshold_ranges is None else ", for a typical row"
    label = f"Predicted rightly{whose}"
    axes.barh(ranks, np.diff(edges), 1, edges[:-1], color=_PALE_ORANGE, label=label)
    width, label = 1.0 if is_detailed else 0.3, f"Threshold{whose}"
    if fitted.policy.scaling:
        label = "Cut-off"
    axes.vlines(thresholds, -0.5, len(levels) - 0.5, ORANGE, "--", lw=width, label=label)
    if threshold_ranges is not None:
        (lows, highs), label = threshold_ranges, "Threshold in 80% of rows"
        axes.hlines(ranks[1:] - 0.5, lows, highs, ORANGE, lw=3 * width, label=label, zorder=3)
    for rank in ranks:
        is_at_level = (performance.ranks == rank) & (performance.weights > 0)
        scores, weights = points(performance.scores[is_at_level]), performance.weights[is_at_level]
        if is_detailed:
            _density(axes, rank - 0.5, scores, weights, (low, high))
        elif len(scores):
            quantiles = np.quantile(scores, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
            axes.plot(quantiles, [rank] * 3, "-o", c=BLUE, lw=1, ms=3, markevery=[1])
    _name_ticks(axes.yaxis, levels, most=24)
    axes.set(xlim=(low, high), xlabel=score_unit(fitted).capitalize())
    axes.set(ylim=(-0.5, len(levels) - 0.5), ylabel="True level")
    _legend_above(axes)


def _score_range(scores: Floats, thresholds: Floats) -> tuple[float, float]:
    """Outliers and far thresholds, such as those of empty levels, must not squeeze the rest."""
    low, high = np.quantile(scores, [0.002, 0.998])
    span = max(high - low, 1.0)
    near = thresholds[(thresholds > low - span) & (thresholds < high + span)]
    return near.min(initial=low) - 0.06 * span, near.max(initial=high) + 0.06 * span


def _density(
    axes: Axes, floor: float, scores: Floats, weights: Floats, limits: tuple[float, float]
) -> None:
    """A smooth hill that stands on `floor`, or a dot for each score if there are few."""
    axes.axhline(floor, color=PALE, lw=0.8, zorder=1)
    scores = np.clip(scores, *limits)
    if not len(scores):
        axes.text(sum(limits) / 2, floor + 0.5, "no rows", color=GREY, ha="center", va="center")
    elif len(scores) < _FEWEST_ROWS_FOR_A_DENSITY:
        axes.plot(scores, np.full(len(scores), floor + 0.3), "o", color=BLUE, ms=4, alpha=0.7)
    else:
        histogram, edges = np.histogram(scores, _SCORE_BINS, limits, weights=weights)
        bandwidth = 0.8 * scores.std() * len(scores) ** -0.2  # This is near Silverman's rule.
        steps = np.subtract.outer(edges[1:], edges[1:]) / max(bandwidth, edges[1] - edges[0])
        heights = np.exp(-(steps**2) / 2) @ histogram
        tops = floor + 0.88 * heights / heights.max()
        axes.fill_between((edges[1:] + edges[:-1]) / 2, floor, tops, color=BLUE, alpha=0.6, lw=0)


@_deferred
def calibration(axes: Axes, performance: Performance) -> None:
    _set_size(axes, 4.5, 3.7, left=0.16, right=0.985, bottom=0.125, top=0.985)
    if performance.n_levels == 2:
        by_decile = performance.reliability_by_decile()
        top = min(1.0, 1.1 * np.max(by_decile, initial=0)) or 1.0
        axes.plot([0, top], [0, top], ":", color=GREY, lw=1, label="Perfect")
        axes.plot(*by_decile, "-o", color=BLUE, ms=4, label="Rows of like probability")
        title = f"Predicted probability of {shortened(positive_level(performance.fitted))}"
    else:
        of_levels = performance.reliability_of_levels()
        of_tails = performance.reliability_of_tails()
        axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1, label="Perfect")
        axes.plot(*of_levels, "-o", color=BLUE, ms=4, label="Exactly a level")
        axes.plot(*of_tails, "-s", color=ORANGE, ms=4, label="A level or higher")
        title = "Predicted probability"
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:z.4g}%"))
    axes.set_xlabel(title, parse_math=False, fontfamily=rcParams["font.family"])
    axes.set_ylabel("Observed frequency")
    axes.grid()
    axes.legend(loc="upper left")


@_deferred
def counts(axes: Axes, performance: Performance) -> None:
    _set_size(axes, 9.4, 2.4)
    ranks = np.arange(performance.n_levels)
    expected = performance.weights @ performance.probabilities
    axes.bar(ranks - 0.2, expected, 0.4, color=HISTOGRAM_GREY, label="Expected")
    axes.bar(ranks + 0.2, performance.confusion.sum(axis=1), 0.4, color=BLUE, label="Observed")
    _name_ticks(axes.xaxis, level_names(performance.fitted), most=12, width=14)
    axes.set(ylabel="Rows")
    _legend_above(axes)


@_deferred
def roc(axes: Axes, curves: RiskCurves, bad: str, good: str) -> None:
    axes.plot(curves.of_good, curves.of_bad, color=BLUE, label=f"ROC, area {curves.roc_area:.3f}")
    _on_unit_square(axes, f"Share of {good}", f"Share of {bad}")


@_deferred
def cap(axes: Axes, curves: RiskCurves, bad: str) -> None:
    label = f"CAP, accuracy ratio {2 * curves.roc_area - 1:z.3f}"
    axes.plot(curves.of_all, curves.of_bad, color=BLUE, label=label)
    axes.plot([0, curves.bad_rate, 1], [0, 1, 1], "--", color=ORANGE, lw=1, label="Perfect")
    _on_unit_square(axes, "Share of all rows, the likeliest first", f"Share of {bad}")


def _on_unit_square(axes: Axes, x_title: str, y_title: str) -> None:
    _set_size(axes, 4.5, 3.7)
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1, label="Guessing")
    for axis, title in (axes.xaxis, x_title), (axes.yaxis, y_title):
        axis.set_major_formatter(PercentFormatter(1))
        axis.set_label_text(title, parse_math=False, fontfamily=rcParams["font.family"])
    axes.grid()
    axes.legend(loc="lower right")


@_deferred
def titled_sketch(axes: Axes, sketch: Sketch, title: str) -> None:
    """On its own a sketch is larger than on a page, where it has a caption and no title."""
    _set_size(axes, 4.5, 1.5 * sketch.size[1], **(sketch.margins | {"top": 0.88}))
    draw_sketch(axes, sketch)
    axes.set_title(shortened(title, 40), parse_math=False, fontfamily=rcParams["font.family"])


@_deferred
def titled_bins(axes: Axes, sketch: Sketch, title: str, caption: str) -> None:
    """On its own a column's bins have a title above them and a caption below."""
    width, height = 1.15 * sketch.size[0], 1.15 * sketch.size[1] + 0.7
    room = {"bottom": 0.3 / height, "top": 1 - 0.4 / height}
    _set_size(axes, width, height, **(sketch.margins | room))
    draw_sketch(axes, sketch)
    axes.set_title(shortened(title, 40), parse_math=False, fontfamily=rcParams["font.family"])
    axes.set_xlabel(caption, parse_math=False, fontfamily=rcParams["font.family"])


@_deferred
def bars_by_name(axes: Axes, values: Mapping[str, float], title: str) -> None:
    """The first of the values, from the top down."""
    names, widths = list(values)[:_MOST_BARS], list(values.values())[:_MOST_BARS]
    _set_size(axes, 7.0, 0.7 + 0.27 * len(names))
    axes.barh(range(len(names)), widths, color=[ORANGE if width < 0 else BLUE for width in widths])
    axes.axvline(0, color=GREY, lw=0.6)
    _name_ticks(axes.yaxis, names, most=_MOST_BARS, width=30)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=title)
    axes.grid(axis="x")


@_deferred
def caterpillar(axes: Axes, fitted: FittedModel, factor: str, effects: GroupEffects) -> None:
    """Each group's mode and 95% interval, in order. Of very many, an even choice is drawn."""
    to_points = fitted.points_scale.factor
    all_modes = to_points * np.array(effects.modes)
    n_groups, order = len(all_modes), np.argsort(all_modes, kind="stable")
    n_drawn, is_named = min(n_groups, _MOST_DRAWN_GROUPS), n_groups <= _MOST_NAMED_GROUPS
    positions = np.linspace(0, n_groups - 1, n_drawn).round().astype(int)
    drawn = order[positions]
    modes, errors = all_modes[drawn], abs(to_points) * np.array(effects.std_errors)[drawn]
    low, high = modes - _Z_95 * errors, modes + _Z_95 * errors

    _set_size(axes, 7.0, 1.1 + 0.2 * n_groups if is_named else 4.2)
    colors = np.select([low > 0, high < 0], [BLUE, ORANGE], AXIS_GREY).tolist()
    axes.axvline(0, color=GREY, lw=0.8)
    ranks = positions if is_named else positions + 1
    axes.hlines(ranks, low, high, colors, lw=1.5 if is_named else min(1.5, 160 / n_drawn))
    axes.plot(modes, ranks, "o", color="#1f2933", ms=4 if is_named else 1.5)
    title = shortened(factor, 40)
    if is_named:
        _name_ticks(axes.yaxis, [effects.labels[group] for group in drawn], n_groups, width=30)
        axes.set_ylim(-0.7, n_groups - 0.3)
    else:
        axes.set_ylabel("Groups, from the lowest intercept")
        axes.margins(y=0.02)
        title += f": {n_groups:,} groups"
        if n_drawn < n_groups:
            title += f", of which {n_drawn} are drawn at even steps"
    axes.set_title(title, parse_math=False, fontfamily=rcParams["font.family"])
    unit = " in points" if fitted.policy.scaling else ""
    axes.set_xlabel(f"Random intercept{unit}, with 95% interval")
    axes.grid(axis="x")


@_deferred
def segments(axes: Axes, fitted: FittedModel, by_segment: Mapping[str, Any]) -> None:
    _set_size(axes, 9.4, 2.4)
    measure, title = ("auc", "AUC") if len(fitted.scale) == 2 else ("somers_d", "Somers' D")
    for position, segment in enumerate(by_segment.values()):
        value, low, high = (
            segment["metrics"].get(measure + end, np.nan) for end in ("", "_low_95", "_high_95")
        )
        axes.plot([position, position], [low, high], color=BLUE, lw=1.5)
        axes.plot(position, value, "o", color=BLUE, ms=5)
    _name_ticks(axes.xaxis, list(by_segment), most=10, width=14)
    axes.set(xlim=(-0.5, len(by_segment) - 0.5), ylabel=f"{title}, with 95% interval")
    axes.grid(axis="y")


def drift_by_column(fitted: FittedModel, drift: Mapping[str, Any]) -> Plot:
    factor = fitted.points_scale.factor
    changes = {name: factor * column["score_change"] for name, column in drift["columns"].items()}
    return bars_by_name(changes, f"Change in the mean {score_unit(fitted)}")


@_deferred
def drift_by_period(axes: Axes, drift: Mapping[str, Any]) -> None:
    _set_size(axes, 9.4, 2.4)
    periods = drift["by"]
    psis = [period["score_psi"] for period in periods.values()]
    axes.plot(psis, "-o", color=BLUE, ms=4, label="The score")
    axes.axhline(drift["limit"], color=ORANGE, ls="--", lw=1, label="Limit")
    _name_ticks(axes.xaxis, list(periods), most=10, width=14)
    axes.set(xlim=(-0.5, len(periods) - 0.5), ylim=(0, None), ylabel="PSI")
    axes.grid(axis="y")
    _legend_above(axes)


@_deferred
def distances_behind(axes: Axes, comparison: Comparison) -> None:
    entries, measure = comparison.entries, comparison.measure
    _set_size(axes, 9.4, 0.7 + 0.27 * len(entries))
    axes.axvline(0, color=GREY, lw=0.8)
    for position, entry in enumerate(entries):
        color = BLUE if entry.behind_low <= 0 else GREY
        axes.plot([entry.behind_low, entry.behind_high], [position, position], color=color, lw=2)
        axes.plot(entry.behind, position, "o", color=color)
    _name_ticks(axes.yaxis, [entry.method for entry in entries], most=len(entries), width=40)
    if measure.number_format.endswith("%"):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel=f"{measure.title}: distance behind the best")
    axes.grid(axis="x")
