"""Names, numbers and measures as a reader should see them. `--help` imports this: keep it light."""

import unicodedata
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ordsvm._model.fitted_model import FittedModel

Result = Mapping[str, Any]  # A result or a part of one, as `--json` gives it.


class Measure(NamedTuple):
    title: str
    meaning: str
    number_format: str

    def show(self, value: float) -> str:
        return format(value, self.number_format)


MEASURES = {
    "rank_mae": Measure("MAE", "How many levels off, on average. Lower is better.", ".3f"),
    "macro_mae": Measure(
        "Macro MAE", "The MAE if rare levels count as much as common ones.", ".3f"
    ),
    "accuracy": Measure("Accuracy", "The share of rows given their true level.", ".1%"),
    "within_one_accuracy": Measure("Within one level", "Right, or one level off.", ".1%"),
    "quadratic_weighted_kappa": Measure(
        "Quadratic weighted kappa", "0 is guessing, 1 is perfect. Far misses cost most.", "z.3f"
    ),
    "kendall_tau": Measure(
        "Kendall's tau", "0 is guessing, 1 puts all rows in their true order.", "z.3f"
    ),
}

# These lead where there are two levels.
RANKING_MEASURES = {
    "auc": Measure(
        "AUC", "How often two rows of unlike levels are put in order. 0.5 is guessing.", "z.3f"
    ),
    "somers_d": Measure("Gini coefficient", "2 × AUC − 1. 0 is guessing, 1 is perfect.", "z.3f"),
    "ks_1": Measure("KS", "The widest gap between the two levels' shares below a score.", ".3f"),
}

WEIGHT_KINDS = {
    "counts": "Weights are taken as counts of cases (--weight-kind).",
    "sampling": "Weights are taken as sampling weights (--weight-kind).",
}

INTERVAL_ENDS = "_low_95", "_high_95"  # These follow a measure's name in a result.
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def number(value: float | None, number_format: str = "z.3f") -> str:
    """A missing value or NaN gives an empty cell."""
    return "" if value is None or value != value else format(value, number_format)


def p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else number(value, ".4f")


def interval(ends: Sequence[float], number_format: str = "z.3f") -> str:
    return " to ".join(format(end, number_format) for end in ends)


def interval_of(metrics: Mapping[str, float], name: str) -> str:
    return interval([metrics[name + end] for end in INTERVAL_ENDS if name + end in metrics])


def printable(value: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    if (text := str(value)).isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def legible(text: str) -> str:
    """Spell out the characters that XML forbids, or that would reverse the text around them."""
    if text.isprintable():
        return str(text)
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return (
        unicodedata.category(char) in ("Cc", "Cs")
        or unicodedata.bidirectional(char) in _DIRECTION_CONTROLS
        or char in "\ufffe\uffff"
    )


def shortened(text: str, width: int = 22) -> str:
    """Cut out the middle, since long names often differ only at one end."""
    text = legible(text)
    if any(unicodedata.east_asian_width(char) in "WF" for char in text):
        width = width * 3 // 5
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 1]}…{text[-tail:]}"


def distinct_short_names(names: Sequence[str], width: int) -> list[str]:
    """Shorten names. If that makes two of them alike, first drop the start that they all share."""
    short_names = [shortened(name, width) for name in names]
    n_shared = len(commonprefix(list(names)))  # noqa: RUF071 (these are not paths)
    if len(set(short_names)) == len(names) or n_shared < 2:
        return short_names
    return [shortened(f"…{name[n_shared:]}", width) for name in names]


def level_names(fitted: "FittedModel") -> list[str]:
    return [str(level) for level in fitted.scale.levels.tolist()]


def sides_of_boundary(fitted: "FittedModel") -> tuple[str, str]:
    """The levels below the model's boundary and those above it, such as "B or lower" and "C"."""
    levels = level_names(fitted)
    below, above = levels[: fitted.boundary + 1], levels[fitted.boundary + 1 :]
    lower = f"{below[-1]} or lower" if len(below) > 1 else below[0]
    upper = f"{above[0]} or higher" if len(above) > 1 else above[0]
    return lower, upper
