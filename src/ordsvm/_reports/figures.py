"""A model's figures by name, for `Model.plot` and the pages, and a page's section of effects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ordsvm._columns.dataset import Dataset
from ordsvm._errors import InputError
from ordsvm._io.text import counted, fold, listed, quoted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports import plots
from ordsvm._reports.bin_plots import bins_sketch
from ordsvm._reports.document import (
    Block,
    Group,
    Image,
    Paragraph,
    Styled,
    bullets,
    note,
    section,
    subheading,
    table,
)
from ordsvm._reports.effect_plots import effect_sketch
from ordsvm._reports.effects import (
    CategoryEffect,
    CurveEffect,
    Effect,
    Effects,
    WordEffect,
    importance_shares,
    threshold_ranges,
)
from ordsvm._reports.performance import Performance, RiskCurves, worse_and_better_levels
from ordsvm._reports.plots import Plot, score_unit
from ordsvm._reports.random_effects import effects_by_factor
from ordsvm._reports.scorecard import bins_by_column, rate_title
from ordsvm._reports.sketches import as_svg
from ordsvm._reports.wording import interval, level_names, shortened

_LEVELS_WIDTH = 32  # An axis has room for this many letters about a side of the boundary.
_EFFECTS_TITLE = "What drives the prediction"
_MOST_COLUMNS = 100  # A page draws this many. Each picture adds about 4 kB to it.
_ABOUT_MOVING_THRESHOLDS = (
    " The thresholds move too. Thin lines and dots show the change in the score less that in each "
    "threshold, from the lowest (pale) to the highest (dark): where they part, a column matters "
    "more at some levels than at others."
)


@dataclass(frozen=True, eq=False)
class Figures:
    """`rows` are for the figures of effects, and `performance` for those that judge the model.

    A figure that lacks what it needs says so.
    """

    fitted: FittedModel
    rows: Dataset | None = None
    performance: Performance | None = None

    def scores(self) -> Plot:
        ranges = threshold_ranges(self.fitted, self.rows) if self.rows else None
        return plots.scores_by_level(self._required_performance(), ranges)

    def calibration(self) -> Plot:
        return plots.calibration(self._required_performance())

    def confusion(self) -> Plot:
        return plots.confusion_map(self._required_performance())

    def counts(self) -> Plot:
        return plots.counts(self._required_performance())

    def roc(self) -> Plot:
        bad, good = worse_and_better_levels(self.fitted)
        curves = self._required_curves()
        return plots.roc(curves, shortened(bad, _LEVELS_WIDTH), shortened(good, _LEVELS_WIDTH))

    def cap(self) -> Plot:
        bad, _ = worse_and_better_levels(self.fitted)
        return plots.cap(self._required_curves(), shortened(bad, _LEVELS_WIDTH))

    @cached_property
    def column_shares(self) -> dict[str, float]:
        return importance_shares(self.fitted, self._required_rows())

    def random_effects(self, factor: Any = None) -> Plot:
        """By default those of the first grouping factor."""
        by_factor = effects_by_factor(self.fitted)
        name = next(iter(by_factor)) if factor is None else str(factor)
        if name not in by_factor:
            raise InputError(
                f"The model has no grouping factor {quoted(name)}, only {listed([*by_factor])}."
            )
        return plots.caterpillar(self.fitted, name, by_factor[name])

    def importance(self) -> Plot:
        percentages = {name: 100 * share for name, share in self.column_shares.items()}
        title = f"Share of what moves the {score_unit(self.fitted)}, %"
        return plots.bars_by_name(percentages, title)

    def effect(self, column: Any = None) -> Plot:
        """By default that of the most important column."""
        name = next(iter(self.column_shares)) if column is None else self._find(str(column))
        effect = Effects(self.fitted, self._required_rows()).of(name)
        if not isinstance(effect, WordEffect):
            sketch = effect_sketch(effect, effect.largest_change, score_unit(self.fitted))
            return plots.titled_sketch(sketch, name)
        words = [*effect.raising, *reversed(effect.lowering)]
        if not words:
            raise InputError(f"Column {quoted(name)} has no curve, categories or words to draw.")
        title = "Weight, in points" if self.fitted.policy.scaling else "Weight"
        return plots.bars_by_name({word: effect.weights[word] for word in words}, title)

    def bins(self, column: Any = None) -> Plot:
        """Those of a scorecard's column: by default the most important, or the most informative."""
        fitted, by_column = self.fitted, bins_by_column(self.fitted)
        if column is None:
            column = next(iter(self.column_shares if self.rows else by_column))
        name = self._find(str(column))
        sketch = bins_sketch(by_column[name], [by_column[name]], rate_title(fitted))
        bad, _ = worse_and_better_levels(fitted)
        caption = f"Points, and the training rows' rate of {shortened(bad, _LEVELS_WIDTH)}"
        if n_omitted := by_column[name].n_omitted:
            caption += f". Not shown: {counted(n_omitted, 'smaller bin')}."
        return plots.titled_bins(sketch, name, caption)

    def _find(self, column: str) -> str:
        names = self.fitted.names
        if column in names:
            return column
        if name := {fold(name): name for name in names}.get(fold(column)):
            return name
        raise InputError(f"The model has no column {quoted(column)}, only {listed(names, 30)}.")

    def _required_curves(self) -> RiskCurves:
        if (curves := self._required_performance().risk_curves) is None:
            raise InputError(
                "These rows all lie on one side of the boundary, so they have no curve."
            )
        return curves

    def _required_performance(self) -> Performance:
        if self.performance is None:
            raise InputError(
                "This figure needs rows whose levels are known, and this model holds none. "
                f"Give a table that has the column {quoted(self.fitted.target)}."
            )
        return self.performance

    def _required_rows(self) -> Dataset:
        if self.rows is None:
            raise InputError("This figure needs rows, and a saved model holds none. Give a table.")
        return self.rows


def bins_section(figures: Figures) -> Block:
    """What a scorecard's page has in place of `effects_section`. Its pictures need no rows."""
    fitted, by_column = figures.fitted, bins_by_column(figures.fitted)
    blocks: list[Block] = []
    names = list(by_column)
    if figures.rows:
        names = [name for name in figures.column_shares if name in by_column]
        blocks += _importance_blocks(figures)
    drawn = {name: by_column[name] for name in names[:_MOST_COLUMNS]}
    rate, (bad, _) = rate_title(fitted), worse_and_better_levels(fitted)

    pictures = []
    for name, bins in drawn.items():
        svg = as_svg(bins_sketch(bins, list(drawn.values()), rate))
        parts = [*_figure_heading(fitted, name), Image.of_svg(svg, f"The bins of {name}")]
        if bins.n_omitted:
            parts.append(note(f"Not shown: {counted(bins.n_omitted, 'smaller bin')}."))
        pictures.append(Group(parts, "figure"))
    which = "each column" if len(drawn) == len(names) else f"the {len(drawn)} leading columns"
    about = note(
        *(f"{rate} is the share of level “", shortened(bad, 40)),
        "” among a bin's training rows. A bin that had none is left out. Bars of a kind have the "
        "same scale in every column.",
    )
    blocks += [subheading(f"The bins of {which}"), about, Group(pictures, style="effects bins")]
    return section("effects", _EFFECTS_TITLE, *blocks)


def effects_section(figures: Figures, rows: Dataset) -> Block:
    """The part of a page that ranks the columns, and draws the effect of each leading one."""
    fitted, shares = figures.fitted, figures.column_shares
    can_move = any(shares.values()) or not fitted.is_parallel
    leading = list(shares)[:_MOST_COLUMNS] if can_move else []
    effects = [
        effect
        for effect in map(Effects(fitted, rows).of, leading)
        if not isinstance(effect, WordEffect) or effect.raising or effect.lowering
    ]
    if not effects:
        return section("effects", _EFFECTS_TITLE, note("No column moves the score."))

    largest = max(
        (effect.largest_change for effect in effects if not isinstance(effect, WordEffect)),
        default=0.0,
    )
    which = "each column" if len(effects) == len(shares) else f"the {len(effects)} leading columns"
    levels = level_names(fitted)
    if fitted.points_scale.factor < 0:
        levels.reverse()
    heading, more, less = "How the score moves", "A higher score leans", "a lower one"
    if fitted.policy.scaling:
        heading, more, less = "How the points move", "More points lean", "fewer"
    return section(
        "effects",
        _EFFECTS_TITLE,
        *_importance_blocks(figures),
        subheading(f"{heading} with {which}"),
        note(
            *(f"{more} towards “", shortened(levels[-1], 40)),
            *(f"”, {less} towards “", shortened(levels[0], 40)),
            "”. Other columns are kept as they are. Grey bars are shares of the training rows. "
            "Curves run from the 1st to the 99th percentile.",
            _ABOUT_MOVING_THRESHOLDS if fitted.shifts else "",
        ),
        Group([_effect_figure(fitted, effect, largest) for effect in effects], style="effects"),
    )


def _importance_blocks(figures: Figures) -> list[Block]:
    totals = "points" if figures.fitted.policy.scaling else "scores"
    about = note(
        f"Each column's share of what moves rows' {totals} away from a typical row's",
        ", or moves the threshold that decides a row" if figures.fitted.shifts else "",
        ". This describes the model; it does not show that a column causes the outcome.",
    )
    return [about, Group([_importance_table(figures.column_shares)], name="importance")]


def _importance_table(shares: dict[str, float]) -> Block:
    ranked, largest = list(shares.items()), max(shares.values()) or 1
    rows = [
        [name, f"{share:.1%}", Styled(bar=share / largest)]
        for name, share in ranked[:_MOST_COLUMNS]
    ]
    if others := [share for _, share in ranked[_MOST_COLUMNS:]]:
        label = Styled(counted(len(others), "other column"), style="note")
        rows.append([label, f"{sum(others):.1%}", ""])
    return table(["Column", "Share", ""], rows)


def _figure_heading(fitted: FittedModel, name: str) -> list[Block]:
    blocks: list[Block] = [Styled(shortened(name, 26), "figcaption", tooltip=name)]
    if direction := fitted.directions.get(name):
        raises_level, constraint = direction == "increasing", f"be {direction}"
        if fitted.policy.scaling:  # Points may fall as the level rises.
            constraint = "raise the level" if raises_level else "lower the level"
        arrow = "↗" if raises_level == (fitted.points_scale.factor > 0) else "↘"
        blocks.append(Paragraph(arrow, f" constrained to {constraint}", style="direction"))
    return blocks


def _effect_figure(fitted: FittedModel, effect: Effect, largest: float) -> Block:
    name, unit = effect.column, score_unit(fitted)
    blocks = _figure_heading(fitted, name)
    if isinstance(effect, WordEffect):
        raising = Group([note(f"Raise the {unit}"), bullets(effect.raising)])
        lowering = Group([note(f"Lower the {unit}"), bullets(effect.lowering)])
        blocks.append(Group([raising, lowering], style="words"))
    else:
        svg = as_svg(effect_sketch(effect, largest, unit))
        blocks.append(Image.of_svg(svg, f"The change in {unit} with {name}"))
        blocks += map(note, _what_is_not_drawn(effect))
    return Group(blocks, "figure")


def _what_is_not_drawn(effect: CurveEffect | CategoryEffect) -> Iterator[str]:
    if isinstance(effect, CategoryEffect) and effect.n_omitted:
        yield f"Not shown: {counted(effect.n_omitted, 'rarer value')}."
    if isinstance(effect, CurveEffect) and effect.missing:
        share, change = effect.missing
        yield f"Missing in {share:.1%} of rows: {change:+z.2f}"
    if factors := effect.spread_factors:
        yield f"Multiplies the spread by {interval(factors, '.2f')}."
    if isinstance(effect, CurveEffect) and effect.cycle_amplitude:
        yield f"Not shown: cycles of up to ±{effect.cycle_amplitude:.2f}."
