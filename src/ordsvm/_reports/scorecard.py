"""A model whose terms each read one column, as a table of points.

The table is a list of `Line`s: the base, each column's lines, and the cut-offs. The frame, the JSON
and the printed table are all made from it. If the model was trained as a scorecard, each of a
column's lines is a bin, and also tells of its training rows.
"""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordsvm._columns.binning import Binning, Groups
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import Cycle, MultiHot, Tfidf, Words
from ordsvm._columns.values import Dates, SparseRows, Vectors
from ordsvm._errors import InputError
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Binned, Curve, Lookup, Term, Weights
from ordsvm._records import Floats, Indices
from ordsvm._reports.document import Block, TextTable, table
from ordsvm._reports.performance import are_high_levels_worse, worse_and_better_levels
from ordsvm._reports.wording import level_names, number

_MICROSECONDS_A_DAY = 86_400e6
_MOST_PRINTED_WORDS = 20
_MOST_DRAWN_BINS = 30
# The order of a column's lines. A cycle's cosine and sine stay together.
_KIND_ORDER = {"knot": 0, "slope": 1, "category": 2, "missing": 3, "unknown": 4, "no number": 5}
_KIND_ORDER |= {"cosine": 6, "sine": 6, "tag": 7, "word": 8}
# Scaled points may fall as the level rises, so "increasing" would mislead.
_DIRECTIONS = {"increasing": " (raises the level)", "decreasing": " (lowers the level)"}
_ABOUT_KINDS = {
    "knot": "Between a column's knots its points are interpolated, and beyond them they are flat.",
    "slope": "A slope adds its points for each unit above its knot, and takes them for each below.",
    "cosine": "A cycle adds its points times the cosine or sine of 2π × days since 1970 / period.",
    "word": "A word adds its points times its TF-IDF in the row. --json lists every word.",
}
_ABOUT_SHIFTS = (
    "Its points under Shift k, with the base, add to the k-th threshold above. Put these in order, "
    "and the row's level is the lowest whose threshold is at or above its score."
)
_ABOUT_SPREAD = "Its points under Log spread make its probabilities vaguer, and leave its level."


class BinRows(NamedTuple):
    """A bin's training rows. `woe` is their weight of evidence. `iv` is the column's."""

    weight: float
    share: float
    level_shares: list[float]
    woe: float
    iv: float


class Line(NamedTuple):
    """`column` is None for the base and the cut-offs."""

    column: str | None
    kind: str
    value: Any
    points: float
    other_points: tuple[float, ...] = ()  # These go toward the shifts and the spread.
    low: Any = None  # An interval runs from `low` to just below `high`. None is no bound.
    high: Any = None
    rows: BinRows | None = None


class ColumnBins(NamedTuple):
    """The bins of one column that have training rows, to be drawn. `iv` is the column's."""

    labels: list[str]
    points: Floats
    shares: Floats
    bad_rates: Floats
    iv: float
    n_omitted: int


def has_scorecard(fitted: FittedModel) -> bool:
    """A word has one TF-IDF on a card, so a text must have one vocabulary."""
    texts = [
        transform.column
        for group in fitted.sums.groups
        for transform in group.terms[0].transforms
        if isinstance(transform, Tfidf)
    ]
    return all(map(_has_points, fitted.all_terms)) and len(set(texts)) == len(texts)


def _has_points(term: Term) -> bool:
    if isinstance(term, Weights):
        return isinstance(term.transform, Cycle | Tfidf | MultiHot | Words)
    return isinstance(term, Binned | Curve | Lookup)


def scorecard(fitted: FittedModel) -> pd.DataFrame:
    """The frame of `Model.scorecard`."""
    frame = pd.DataFrame(scorecard_records(fitted), dtype=object)
    numeric = [name for name in frame if name not in ("column", "kind", "low", "high", "value")]
    return frame.astype(dict.fromkeys(numeric, np.float64))


def scorecard_records(fitted: FittedModel) -> list[dict[str, Any]]:
    """Each line by its fields' public names. Only a table of bins has bounds and rows."""
    other_totals = _other_totals(fitted)
    about_rows = ["rows", "share", *(f"share_{name}" for name in level_names(fitted)), "woe", "iv"]
    has_bins, records = fitted.is_scorecard, []
    for line in scorecard_lines(fitted):
        record: dict[str, Any] = {"column": line.column, "kind": line.kind}
        if has_bins:
            record |= {"low": line.low, "high": line.high}
        record |= {"value": line.value, "points": line.points}
        record |= zip(other_totals, line.other_points, strict=True)
        if line.rows:
            weight, share, level_shares, woe, iv = line.rows
            record |= zip(about_rows, [weight, share, *level_shares, woe, iv], strict=True)
        elif has_bins:
            record |= dict.fromkeys(about_rows)
        records.append(record)
    return records


def _other_totals(fitted: FittedModel) -> list[str]:
    """The totals that columns earn points for, besides the score."""
    shifts = [f"shift_{boundary + 1}" for boundary in range(len(fitted.shifts))]
    return [*shifts, "log_spread"] if fitted.spread else shifts


def scorecard_lines(fitted: FittedModel) -> list[Line]:
    if not has_scorecard(fitted):
        raise InputError(_why_no_scorecard(fitted))
    scale, n_others = fitted.points_scale, len(_other_totals(fitted))
    other_bases = np.zeros(n_others)
    if fitted.shift_centres is not None:
        other_bases[: len(fitted.shifts)] -= fitted.shift_centres
    lines = [Line(None, "base", None, scale.offset, tuple(other_bases.tolist()))]
    # Adding 0.0 turns −0.0 into 0.0.
    lines += (line._replace(points=scale.factor * line.points + 0.0) for line in _columns(fitted))
    if (cutoffs := fitted.point_limits) is not None:  # A cost may come to no cut-offs.
        for level, cutoff in zip(fitted.scale.levels.tolist()[:-1], cutoffs.tolist(), strict=True):
            lines.append(Line(None, "cutoff", level, cutoff, (0.0,) * n_others))
    if not fitted.is_scorecard and not all(math.isfinite(line.points) for line in lines):
        raise InputError("The points are too large to hold. Give a smaller pdo or base_points.")
    return lines


def _why_no_scorecard(fitted: FittedModel) -> str:
    from ordsvm._export.obstacles import retraining  # Predicting must not wait for the exports.

    # Vectors have no points even in an additive model, so the advice is to drop their columns.
    vectors = {
        transform.column
        for transform in fitted.transforms
        if transform.takes in (Vectors, SparseRows)
    }
    advice = retraining(fitted, [name for name in fitted.names if name in vectors], "additive")
    alternative = f", or {advice}" if advice else ""
    return (
        "This model has no scorecard: it has a kernel, or another term whose score does not split "
        f"into points for each column. Use explain for the contributions to each row{alternative}."
    )


def _columns(fitted: FittedModel) -> list[Line]:
    """The lines of the terms that have points, in units of the score."""
    if fitted.is_scorecard:
        binned: Any = fitted.terms
        return [line for term in binned for line in _bin_lines(fitted, term)]
    totals = [fitted.terms, *fitted.shifts]
    if fitted.spread:
        totals.append(fitted.spread)
    terms_by_column: dict[str, list[tuple[int, Term]]] = defaultdict(list)
    for total_index, terms in enumerate(totals):
        for term in filter(_has_points, terms):
            terms_by_column[term.columns[0]].append((total_index, term))
    return [
        line
        for column in fitted.columns
        for line in _term_lines(column, terms_by_column[column.name], len(totals))
    ]


def _term_lines(column: Column, terms: list[tuple[int, Term]], n_totals: int) -> Iterator[Line]:
    """A column's terms, each with the index of the total that it adds to, share their lines."""
    curves = [term for _, term in terms if isinstance(term, Curve)]
    knots = np.unique(np.concatenate([[], *(curve.knots for curve in curves)]))
    points_of: dict[tuple[str, Any], Floats] = defaultdict(lambda: np.zeros(n_totals))
    labels: dict[str, str] = {}
    for total_index, term in terms:
        for kind, value, points in _entries(term, knots):
            points_of[kind, value][total_index] += points
        if isinstance(term, Lookup):
            labels |= zip(term.keys.categories, term.keys.labels, strict=True)

    def position(key: tuple[str, Any]) -> tuple[int, float]:
        """Words go by their weight, and other lines keep their order."""
        kind, _ = key
        return _KIND_ORDER[kind], -abs(points_of[key][0]) if kind == "word" else 0.0

    def line(kind: str, value: Any) -> Line:
        points = points_of[kind, value]
        if kind == "no number":  # A word in place of a number earns a missing value's points too.
            kind, points = "category", points + points_of.get(("missing", None), 0.0)
        elif kind == "category":
            value = labels[value]
        elif kind in ("knot", "slope") and column.role.gives is Dates:
            value = _as_date(value)
        return Line(column.name, kind, value, float(points[0]), tuple(points[1:].tolist()))

    for kind, value in sorted(points_of, key=position):
        if kind != "slope" or points_of[kind, value].any():
            yield line(kind, value)


def _entries(term: Term, knots: Floats) -> Iterator[tuple[str, Any, float]]:
    """Each line's kind, value and points. `knots` are those of all the column's curves."""
    match term:
        case Curve():
            heights = np.interp(knots, term.knots, term.values)
            heights += term.slope * (knots[0] - term.knots[0])
            yield from (("knot", *pair) for pair in zip(knots.tolist(), heights, strict=True))
            yield "slope", float(knots[0]), term.slope
            yield "missing", None, term.missing
        case Lookup():
            points = dict(zip(term.keys.categories, term.values, strict=True))
            yield "missing", None, points.pop("", 0.0)
            yield from (("category", *pair) for pair in points.items())
            yield "unknown", None, 0.0
        case Weights(transform=Cycle(period=period)):
            yield "cosine", period, term.coef[0]
            yield "sine", period, term.coef[1]
        case Weights(transform=Words(words=words)):
            yield from (("no number", *pair) for pair in zip(words, term.coef, strict=True))
        case Weights(transform=MultiHot(tags=tags)):
            yield from (("tag", *pair) for pair in zip(tags, term.coef, strict=True))
        case Weights(transform=Tfidf(terms=words)):
            yield from (("word", *pair) for pair in zip(words, term.coef, strict=True))


def _bin_lines(fitted: FittedModel, term: Binned) -> Iterator[Line]:
    name, counts = term.binning.column, term.counts_by_level
    is_date = fitted.columns[fitted.names.index(name)].role.gives is Dates
    totals, weight_of_a_row = counts.sum(axis=1), 1.0
    if fitted.training.weight_kind == "sampling" and fitted.training.rows:
        weight_of_a_row = totals.sum() / fitted.training.rows  # Their unit must change nothing.
    woe, iv = _evidence(counts / weight_of_a_row, fitted.boundary)
    woe = fitted.points_scale.factor * woe + 0.0  # It is positive where the points are high.
    for index, (kind, value, low, high) in enumerate(_bins(term.binning, is_date)):
        level_shares = counts[index] / (totals[index] or np.nan)
        rows = BinRows(totals[index], term.shares[index], level_shares.tolist(), woe[index], iv)
        yield Line(name, kind, value, term.values[index], low=low, high=high, rows=rows)


def bins_by_column(fitted: FittedModel) -> dict[str, ColumnBins]:
    """A scorecard's columns, the highest information value first. Of many bins, the largest."""
    by_column = {}
    for name, lines in groupby(scorecard_lines(fitted), lambda line: line.column):
        filled = [(line, line.rows) for line in lines if line.rows and line.rows.weight]
        if name is None or not filled:
            continue
        largest = np.argsort([-rows.share for _, rows in filled], kind="stable")[:_MOST_DRAWN_BINS]
        kept = [filled[index] for index in np.sort(largest)]
        by_column[name] = ColumnBins(
            labels=[bin_label(line) for line, _ in kept],
            points=np.array([line.points for line, _ in kept]),
            shares=np.array([rows.share for _, rows in kept]),
            bad_rates=np.array([_bad_rate(fitted, rows) for _, rows in kept]),
            iv=kept[0][1].iv,
            n_omitted=len(filled) - len(kept),
        )
    return dict(sorted(by_column.items(), key=lambda item: -item[1].iv))


def _bad_rate(fitted: FittedModel, rows: BinRows) -> float:
    """The share of a bin's rows that lie on the worse side of the model's boundary."""
    shares, n_lower = rows.level_shares, fitted.boundary + 1
    return sum(shares[n_lower:] if are_high_levels_worse(fitted) else shares[:n_lower])


def rate_title(fitted: FittedModel) -> str:
    """The low levels are called bad only if the user has said that they are."""
    return "Bad rate" if fitted.policy.worse or are_high_levels_worse(fitted) else "Low rate"


def _bins(binning: Binning, is_date: bool) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each bin's kind, value, and lower and upper bounds."""
    if isinstance(binning, Groups):
        groups: list[list[str]] = [[] for _ in range(binning.n_bins - 1)]
        for label, index in zip(binning.keys.labels, binning.places, strict=True):
            groups[index].append(label)
        for labels in groups:
            if any(labels):
                yield "group", _in_one_cell(labels), None, None
            else:
                yield "missing", None, None, None
        yield "unknown", None, None, None
        return
    convert = _as_date if is_date else float
    for low, high in pairwise([None, *map(convert, binning.cuts.tolist()), None]):
        yield "interval", None, low, high
    for code in (*map(convert, binning.codes), *binning.words):
        yield "special", code, None, None
    yield "missing", None, None, None


def _in_one_cell(categories: Sequence[str]) -> str:
    """The categories with bars between them, and in quotes where one holds a bar or a quote."""
    items = []
    for category in categories:
        if "|" in category or '"' in category:
            items.append('"' + category.replace('"', '""') + '"')
        else:
            items.append(category or "NA")  # This reads back as the missing value.
    return " | ".join(items)


def categories_in(cell: str) -> list[str]:
    """Read back the cell of a group of categories, which a user may have edited."""
    rows = csv.reader(io.StringIO(cell.replace("\r", "\n")), delimiter="|", skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def _evidence(counts: Floats, boundary: int) -> tuple[Floats, float]:
    """ln(a bin's share of the upper side / its share of the lower), and the information value.

    A bin with rows on one side only gets half a row more on each.
    """
    sides = np.array([counts[:, : boundary + 1].sum(axis=1), counts[:, boundary + 1 :].sum(axis=1)])
    is_one_sided = sides.any(axis=0) & ~sides.all(axis=0)
    with np.errstate(all="ignore"):
        lower, upper = (sides + 0.5 * is_one_sided) / sides.sum(axis=1, keepdims=True)
        woe = np.log(upper / lower)
        woe[np.isinf(woe)] = np.nan
    return woe, float(np.nansum((upper - lower) * woe))


def _as_date(days: float) -> pd.Timestamp | float:
    with suppress(OverflowError, ValueError):
        return pd.Timestamp(np.datetime64(round(days * _MICROSECONDS_A_DAY), "us"))
    return days


def points_of_contributions(
    fitted: FittedModel, columns: Indices, contributions: Floats
) -> Floats | None:
    """The points of the bins that gave these contributions, or None for a model without bins.

    `columns` index the model's. One past the last stands for several columns, and gets NaN.
    """
    if not fitted.is_scorecard:
        return None
    baselines = {term.columns[0]: term.baseline for term in fitted.terms}
    values = contributions + np.array([*map(baselines.get, fitted.names), np.nan])[columns]
    return np.asarray(fitted.points_scale.factor * np.rint(values) + 0.0)


def points_blocks(fitted: FittedModel) -> Iterator[Block]:
    """The printed scorecard, or as much of one as the model has."""
    if fitted.policy.scaling:
        yield from _scaled_blocks(fitted)
    elif has_scorecard(fitted):
        yield "A row's points add up to its score."
        if fitted.shifts:
            yield _ABOUT_SHIFTS
        if fitted.spread:
            yield _ABOUT_SPREAD
        yield from _table_of_points(fitted, scorecard_lines(fitted), decimals=4)
    else:
        for terms, sum_indices in fitted.sums.groups:
            if not _has_points(terms[0]):
                yield f"{_what_holds(sum_indices)} {terms[0].description}."
        yield "So the model has no scorecard. ordsvm explain splits each row's score by column."
        if lines := _columns(fitted):
            whole = "model" if _other_totals(fitted) else "score"
            yield f"These points are the rest of the {whole}."
            yield from _table_of_points(fitted, lines, decimals=4)


def points_blocks_after_fit(fitted: FittedModel) -> Iterator[Block]:
    """`fit` prints the points only of a model that was trained as a scorecard."""
    if fitted.is_scorecard:
        yield from points_blocks(fitted)
        if not fitted.policy.worse:
            yield "Higher levels have more points. If they are the worse, give --worse high."


def score_limits_table(fitted: FittedModel) -> Block:
    """Nothing if a cost decides, or for a scorecard, whose limits are printed in points."""
    if fitted.score_limits is None or fitted.is_scorecard:
        return ""
    title = "Highest score, for a row with typical thresholds" if fitted.shifts else "Highest score"
    limits = [*(f"{limit:z.4f}" for limit in fitted.score_limits), "no limit"]
    return table(["Level", title], zip(level_names(fitted), limits, strict=True))


def _what_holds(sum_indices: Sequence[int]) -> str:
    """The start of a sentence about a term that is in these of `FittedModel.sums`."""
    names = {0: "the score", 1: "the spread"}
    holders = dict.fromkeys(names.get(index, "each shift") for index in sorted(sum_indices))
    return f"{' and '.join(holders).capitalize()} {'hold' if len(holders) > 1 else 'holds'}"


def _scaled_blocks(fitted: FittedModel) -> Iterator[Block]:
    scaling, scale = fitted.policy.scaling, fitted.points_scale
    assert scaling is not None
    _, better_levels = worse_and_better_levels(fitted)
    # Recalibrating leaves these two with many digits.
    odds, pdo = (float(f"{value:.4g}") for value in (scaling.base_odds, scaling.pdo))
    yield (
        f"At {scaling.base_points:g} points the odds of level {better_levels} are "
        f"{odds:g} to 1. Every {pdo:g} points double them."
    )
    base = f"{scale.offset:.{scale.decimals}f}"
    if has_scorecard(fitted):
        yield f"A row has {base} points, plus those of its columns."
        yield from _table_of_points(fitted, scorecard_lines(fitted), scale.decimals)
    else:
        yield f"The model has no scorecard. A row has {base} {scale.factor:+.4f} × score points."
    if (limits := fitted.point_limits) is not None:
        title, beyond = "Points up to", "over"
        if are_high_levels_worse(fitted):
            title, beyond = "Points down to", "under"
        cutoffs = [f"{limit:z.{scale.decimals}f}" for limit in limits]
        cutoffs.append(f"all {beyond} {cutoffs[-1]}")
        yield table(["Level", title], zip(level_names(fitted), cutoffs, strict=True))


def _table_of_points(fitted: FittedModel, lines: Sequence[Line], decimals: int) -> list[Block]:
    """The lines as a table, with what a reader must know of them."""
    # The text around the table gives the cut-offs, and also the base unless the shifts have one.
    lines = [
        line for line in lines if line.column is not None or (line.kind == "base" and fitted.shifts)
    ]
    other_titles = [name.replace("_", " ").capitalize() for name in _other_totals(fitted)]
    rows: list[list[str]] = []
    for name, group in groupby(lines, lambda line: line.column or ""):
        column_lines = list(group)
        n_words = sum(line.kind == "word" for line in column_lines)
        n_unlisted = max(n_words - _MOST_PRINTED_WORDS, 0)
        title = name + _DIRECTIONS.get(fitted.directions.get(name, ""), "")
        for index, line in enumerate(column_lines[: len(column_lines) - n_unlisted]):
            rows.append(_row(fitted, line, decimals, title if index == 0 else None))
        if n_unlisted:
            rows.append(
                ["", "", f"and {n_unlisted:,} lighter words", ""] + [""] * len(other_titles)
            )

    if not fitted.is_scorecard:
        header = ["Column", "Kind", "Value", "Points", *other_titles]
        return [_about_kinds(lines), TextTable("", header, rows, n_text_columns=3)]
    rate = rate_title(fitted)
    header = ["Column", "Bin", "Points", "Rows", "Share", rate, "WoE", "IV"]
    worse_levels, _ = worse_and_better_levels(fitted)
    about_bins = (
        f"{rate} is the training rows' share of level {worse_levels}. WoE is the weight of "
        "evidence, and IV the column's information value."
    )
    return [TextTable("", header, rows, n_text_columns=2), about_bins]


def _row(fitted: FittedModel, line: Line, decimals: int, title: str | None) -> list[str]:
    """Only a column's first row has its `title` and its information value."""
    # A slope for each dollar of income would round to zero.
    spec = "+z.4g" if line.kind == "slope" else f"+z.{decimals}f"
    points = [format(value, spec) for value in (line.points, *line.other_points)]
    if line.rows is None:
        return [title or "", line.kind, _value_label(line), *points]
    return [
        title or "",
        bin_label(line),
        *points,
        f"{line.rows.weight:,.0f}",
        number(line.rows.share, ".1%"),
        number(_bad_rate(fitted, line.rows), ".1%"),
        number(line.rows.woe, "+z.3f"),
        "" if title is None else number(line.rows.iv),
    ]


def _about_kinds(lines: Sequence[Line]) -> str:
    kinds = {line.kind for line in lines}
    columns_of_knots = [line.column for line in lines if line.kind == "knot"]
    if len(columns_of_knots) == len(set(columns_of_knots)):  # Then nothing is interpolated.
        kinds.discard("knot")
    return " ".join(sentence for kind, sentence in _ABOUT_KINDS.items() if kind in kinds)


def bin_label(line: Line) -> str:
    if line.kind != "interval":
        labels = {"missing": "(missing)", "unknown": "(any other)"}
        return labels.get(line.kind) or _formatted(line.value)
    low, high = _formatted(line.low), _formatted(line.high)
    if low and high:
        return f"{low} to under {high}"
    if low:
        return f"{low} and over"
    return f"under {high}" if high else "(any value)"


def _value_label(line: Line) -> str:
    is_date = isinstance(line.value, datetime)
    if line.kind == "slope":
        return "per day" if is_date else "per unit"
    if line.kind in ("cosine", "sine"):
        return f"{line.value:.7g}-day period"
    if line.kind == "knot" and not is_date:
        rounded = format(line.value, ".4f" if abs(line.value) > 1 else ".5g")
        return _formatted(float(rounded))
    return _formatted(line.value)


def _formatted(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return f"{value:z,.10g}" if isinstance(value, float) else value or ""
