"""The picture of one column of a scorecard: each bin's share of the rows, bad rate and points."""

from collections.abc import Sequence

import numpy as np

from ordsvm._records import Floats
from ordsvm._reports.plots import BLUE, HISTOGRAM_GREY, ORANGE
from ordsvm._reports.scorecard import ColumnBins
from ordsvm._reports.sketches import GREY, Bars, Line, Mark, Scale, Sketch, Text
from ordsvm._reports.wording import shortened

_RED = "#b23b3b"
_WIDTH, _LINE_HEIGHT = 4.7, 0.21  # inches
_TEXT_SIZE, _BAR_HEIGHT = 8.5, 0.7
_TEXT_DROP = 0.38  # Text stands on its point, so this centres it on a line.

# The three panels lie side by side on one axis, whose unit is the point. Their places and sizes are
# in multiples of the longest bar of points, which starts at zero.
_LEFT, _RIGHT = -12.4, 2.0
_SHARES_START, _RATES_START, _LONGEST_BAR = -7.1, -4.1, 1.4
_GAP = 0.12


def bins_sketch(bins: ColumnBins, beside: Sequence[ColumnBins], rate_title: str) -> Sketch:
    """Bars have one scale in all the columns that it is drawn `beside`, itself among them."""
    unit = max(np.abs(column.points).max() for column in beside) or 1.0
    highest_rate = max(column.bad_rates.max() for column in beside) or 1.0
    largest_share = max(column.shares.max() for column in beside)
    n_bins = len(bins.labels)
    lines = np.arange(float(n_bins))

    def text(x: float, line: float, words: str, color: str = "black") -> Text:
        return Text(unit * x, line + _TEXT_DROP, words, _TEXT_SIZE, color)

    def panel(start: float, title: str, values: Floats, most: float, color: str) -> list[Mark]:
        lengths = _LONGEST_BAR * values / most
        marks: list[Mark] = [
            text(start, -1.1, title, GREY),
            Bars(lines, unit * lengths, _BAR_HEIGHT, unit * start, [color] * n_bins),
        ]
        for line, length, value in zip(lines, lengths, values, strict=True):
            marks.append(text(start + length + _GAP, line, f"{value:.1%}"))
        return marks

    colors = [BLUE if points > 0 else ORANGE for points in bins.points]
    marks = [
        text(_LEFT, -1.1, "Bin", GREY),
        *panel(_SHARES_START, "Share of rows", bins.shares, largest_share, HISTOGRAM_GREY),
        *panel(_RATES_START, rate_title, bins.bad_rates, highest_rate, _RED),
        text(-0.5, -1.1, "Points", GREY),
        Bars(lines, bins.points, _BAR_HEIGHT, 0, colors),
        Line(np.zeros(2), np.array([-0.5, n_bins - 0.5]), GREY, 0.6),
    ]
    for line, label, points in zip(lines, bins.labels, bins.points, strict=True):
        marks.append(text(_LEFT, line, shortened(label, 25)))
        marks.append(text(_RIGHT, line, f"{points:+z.0f}")._replace(ends_there=True))
    margins = {"left": 0.02, "right": 0.98, "bottom": 0.0, "top": 1.0}
    across, down = Scale((unit * _LEFT, unit * _RIGHT)), Scale((n_bins - 0.3, -1.7))
    return Sketch((_WIDTH, _LINE_HEIGHT * (n_bins + 1.4)), margins, across, down, marks)
