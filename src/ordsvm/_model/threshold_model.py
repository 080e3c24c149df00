"""The steps from a row's values to its score, probabilities, level and points."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from msgspec import structs

from ordsvm._columns.roles.role import Column
from ordsvm._columns.values import Parsed
from ordsvm._model.decision import MEDIAN, DecisionRule, ends_of
from ordsvm._model.links import LINKS
from ordsvm._model.policy import NO_POLICY, End, PointsScale, Policy
from ordsvm._model.terms import Binned
from ordsvm._model.terms.term import Term, TermSums, combination
from ordsvm._records import Floats, Indices, require

# This is past any spread that means something, and short of underflow, which stops PostgreSQL.
LOG_SPREAD_LIMIT = 20.0
_LARGEST_MARGIN = 1e100  # an infinite margin would leave no difference between two thresholds
_DECISIVE_MARGIN = 30.0  # this far from every threshold, no decision changes any more


@dataclass(frozen=True, eq=False, kw_only=True)
class ThresholdModel:
    """What a fit returns: all that is needed to predict the ranks of parsed rows.

        score = Σ terms
        P(level ≤ k) = F(slope × (threshold_k − score) / exp(Σ spread))

    F is the link, centred on its median. `thresholds` are those of a typical row. Another row's are
    these plus its shifts, sorted. The shift of boundary k is Σ shifts[k] − shift_centres[k], which
    averages zero over the training rows.

    The thresholds only give the probabilities. It is `rule` that says which level a row gets.
    """

    terms: tuple[Term, ...]
    thresholds: Floats
    slope: float = 1.0
    columns: tuple[Column, ...] = ()
    link: str = "logit"
    shifts: tuple[tuple[Term, ...], ...] = ()  # either empty, or the terms of each boundary
    shift_centres: Floats | None = None
    spread: tuple[Term, ...] = ()
    rule: DecisionRule = MEDIAN
    policy: Policy = NO_POLICY
    range_floors: Floats | None = None  # set while ranges are asked for, and never saved

    def __post_init__(self) -> None:
        n_shifts, centres = len(self.shifts), self.shift_centres
        require(n_shifts in (0, len(self.thresholds)), "its shifts are not one for each boundary")
        require(centres is None or len(centres) == n_shifts, "its shifts do not each have a centre")
        require(
            self.is_parallel or self.rule.cutoffs is None,
            "it has cut-offs beside shifts or a spread",
        )

    def scores(self, parsed: Parsed) -> Floats:
        return self._score_sum(parsed)[0]

    def predictions(self, parsed: Parsed) -> "Predictions":
        return Predictions.of_sums(self, self.sums(parsed))

    # Building one model from others

    def scaled(self, factor: float) -> Self:
        """The model whose score, thresholds and shifts are `factor` times as large."""
        return replace(
            self,
            terms=tuple(term.scaled(factor) for term in self.terms),
            thresholds=factor * self.thresholds,
            shifts=tuple(tuple(term.scaled(factor) for term in shift) for shift in self.shifts),
            shift_centres=None if self.shift_centres is None else factor * self.shift_centres,
        )

    def __add__(self, other: "ThresholdModel") -> Self:
        """The model whose score and thresholds are the sums of the two models'."""
        require(self.is_parallel and other.is_parallel, "models with shifts or a spread are added")
        terms, thresholds = self.terms + other.terms, self.thresholds + other.thresholds
        return replace(self, terms=terms, thresholds=thresholds)

    def with_shifts(self, shifts: Sequence[tuple[Term, ...]], centres: Floats) -> Self:
        """The model whose boundary k also moves with the row, by Σ shifts[k] − centres[k].

        The typical row's thresholds hardly ever cross, but a saved model's must not. So they are
        sorted, and the centres make up the difference.
        """
        typical = np.sort(self.thresholds)
        centres = centres + typical - self.thresholds
        return replace(self, thresholds=typical, shifts=tuple(shifts), shift_centres=centres)

    # The terms

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def is_parallel(self) -> bool:
        """Whether a row's probabilities depend on its score alone."""
        return not (self.shifts or self.spread)

    @cached_property
    def all_terms(self) -> tuple[Term, ...]:
        """The terms of the score, the shifts and the spread."""
        return tuple(chain(self.terms, *self.shifts, self.spread))

    @cached_property
    def sums(self) -> TermSums:
        """Computes the score, the log of the spread, and then each boundary's shift."""
        return TermSums([self.terms, self.spread, *self.shifts])

    @cached_property
    def _score_sum(self) -> TermSums:
        return TermSums([self.terms])

    @cached_property
    def merged_terms(self) -> list[Term]:
        """The score's terms, with those that differ only in their coefficients added into one."""
        merged = []
        for terms, _ in self._score_sum.groups:
            if len(terms) > 1 and terms[0].linear_fields:
                merged.append(combination(terms, [1.0] * len(terms)))
            else:
                merged += terms
        return merged

    # The thresholds, and the limits between predicted levels

    @property
    def threshold_bases(self) -> Floats:
        """The constants to which each boundary's shift terms are added."""
        return self.thresholds - (0.0 if self.shift_centres is None else self.shift_centres)

    @property
    def lean(self) -> float:
        """How far the thresholds fall for each unit of spread above 1.

        As in R's `clm`, a spread stretches the link about zero, which need not be its median.
        """
        return LINKS[self.link].median / self.slope if self.spread else 0.0

    @cached_property
    def cuts(self) -> Floats:
        """The thresholds as the link takes them. The two differ if its median is not zero."""
        return self.thresholds + LINKS[self.link].median / self.slope

    @property
    def score_limits(self) -> Floats | None:
        """The highest score that each level but the last takes, or None if a cost decides.

        If the thresholds move with the row, these are the typical row's.
        """
        return self.rule.score_limits(self.thresholds)

    @property
    def public_thresholds(self) -> Floats:
        """The thresholds that users see: the limits or, if a cost decides, those of even odds."""
        return self.thresholds if self.score_limits is None else self.score_limits

    def equivalent_cutoffs(self) -> Floats | None:
        """The scores at which the predicted level rises, as under a cost. Bisection finds them.

        There are none unless the level depends on the score alone, never falls as the score rises,
        and reaches both ends of the scale.
        """
        if not self.is_parallel:
            return None
        steps = np.linspace(-_DECISIVE_MARGIN, _DECISIVE_MARGIN, 241) / self.slope
        scores = np.sort((self.cuts[:, None] + steps).ravel())
        ranks, boundaries = Predictions(self, scores).ranks(), np.arange(len(self.thresholds))
        if (np.diff(ranks) < 0).any() or np.ptp(ranks) < len(boundaries):
            return None
        first_above = ranks.searchsorted(boundaries, "right")
        low, high = scores[first_above - 1], scores[first_above]
        for _ in range(60):
            middle = (low + high) / 2
            is_low = Predictions(self, middle).ranks() <= boundaries
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return np.sort(low)

    # The points

    @cached_property
    def is_scorecard(self) -> bool:
        """Whether every term gives whole points for the bins of a column."""
        return bool(self.terms) and all(isinstance(term, Binned) for term in self.terms)

    @cached_property
    def points_scale(self) -> PointsScale:
        exact = PointsScale()
        if self.policy.scaling:
            exact = self.policy.scaling.exact_scale(self.thresholds, self.slope)
        if not self.is_scorecard:
            return exact
        # A scorecard's offset and factor are whole already, but for rounding error.
        return PointsScale(round(exact.offset, 0), round(exact.factor, 0), has_whole_terms=True)

    def points(self, scores: Any) -> Any:
        return self.points_scale.points(scores)

    @property
    def point_limits(self) -> Floats | None:
        """The `score_limits` in points. A total that falls on a limit takes the lower level."""
        limits = self.score_limits
        return None if limits is None else self.points_scale.limits(limits)

    @property
    def boundary(self) -> int:
        """The boundary that parts the worse levels from the better. By default it is the middle."""
        stated = (self.policy.scaling or self.policy).boundary
        return (len(self.thresholds) - 1) // 2 if stated is None else stated

    @property
    def worse(self) -> End | None:
        """The end that has fewer points or was stated to be worse, if there is one."""
        return (self.policy.scaling or self.policy).worse

    @property
    def unrounded(self) -> Self:
        """A scorecard as it was before its points were rounded. Any other model is unchanged."""
        return self._unrounded_scorecard if self.is_scorecard else self

    @cached_property
    def _unrounded_scorecard(self) -> Self:
        binned = [term for term in self.terms if isinstance(term, Binned)]
        terms = tuple(structs.replace(term, values=term.fitted) for term in binned)
        return replace(self, terms=terms)

    def unrounded_scores(self, parsed: Parsed, scores: Floats, rows: Any = slice(None)) -> Floats:
        """The `scores` of some `rows`, as they were before a scorecard's points were rounded.

        Drift is measured on these, because they keep their order when the points are rescaled.
        """
        if not self.is_scorecard:
            return np.asarray(scores[rows])
        return self.unrounded.scores({name: values[rows] for name, values in parsed.items()})


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model predicts for some rows. Indexing it selects rows."""

    fitted: ThresholdModel
    scores: Floats
    moved_thresholds: Floats | None = None  # of shape (rows, boundaries), each row sorted
    spreads: Floats | None = None

    @classmethod
    def of_sums(cls, fitted: ThresholdModel, sums: Iterable[Floats]) -> Self:
        """From the arrays that `ThresholdModel.sums` computes."""
        scores, log_spreads, *shifts = sums
        moved = spreads = None
        if shifts:
            moved = np.sort(np.column_stack(shifts) + fitted.threshold_bases, axis=1)
        if fitted.spread:
            spreads = np.exp(log_spreads.clip(-LOG_SPREAD_LIMIT, LOG_SPREAD_LIMIT))
            if fitted.lean:
                thresholds = fitted.thresholds if moved is None else moved
                moved = thresholds - fitted.lean * (spreads[:, None] - 1)
        return cls(fitted, scores, moved, spreads)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> Self:
        moved = None if self.moved_thresholds is None else self.moved_thresholds[rows]
        spreads = None if self.spreads is None else self.spreads[rows]
        return type(self)(self.fitted, self.scores[rows], moved, spreads)

    @property
    def thresholds(self) -> Floats:
        """The scores at which each row would have even odds, of shape (rows, boundaries)."""
        if self.moved_thresholds is not None:
            return self.moved_thresholds
        return np.broadcast_to(self.fitted.thresholds, (len(self), len(self.fitted.thresholds)))

    @property
    def compact_thresholds(self) -> Floats:
        """As `thresholds`, but only one vector if all rows have the same."""
        return self.fitted.thresholds if self.moved_thresholds is None else self.moved_thresholds

    def margins(self) -> Floats:
        """slope × (threshold − score) / spread, of shape (rows, boundaries)."""
        with np.errstate(over="ignore"):
            margins = (self.thresholds - self.scores[:, None]) * self.fitted.slope
            if self.spreads is not None:
                margins = margins / self.spreads[:, None]
        return np.asarray(margins.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))

    def probabilities(self) -> Floats:
        """The probability of each level, of shape (rows, levels)."""
        link, slope = LINKS[self.fitted.link], self.fitted.slope
        if self.moved_thresholds is not None or self.spreads is not None:
            return link.probabilities(np.zeros(len(self)), self.margins() + link.median)
        with np.errstate(over="ignore"):  # an infinite margin still has its probabilities
            return link.probabilities(slope * self.scores, slope * self.fitted.cuts)

    def ranks(self) -> Indices:
        """Each row's level by the model's decision rule, as a rank."""
        return self.fitted.rule.ranks(self)

    def deciding_boundaries(self, worse: str | None = None) -> Indices:
        """For each row, which of the two boundaries of its predicted level decides it.

        With a `worse` end, "low" or "high", that is the boundary which keeps the row from the next
        better level. Otherwise it is the one nearer to the row's score. The lowest and the highest
        level have only one. Boundaries are counted along the row's own sorted thresholds.
        """
        ranks, thresholds = self.ranks(), self.thresholds
        lower, upper = np.maximum(ranks - 1, 0), np.minimum(ranks, thresholds.shape[1] - 1)
        if worse is not None:
            return upper if worse == "low" else lower
        limits = self.fitted.rule.score_limits(thresholds)
        distances = np.abs((thresholds if limits is None else limits) - self.scores[:, None])
        rows = np.arange(len(ranks))
        return np.where(distances[rows, upper] <= distances[rows, lower], upper, lower)

    def range_ends(self) -> tuple[Indices, ...]:
        """The lowest and highest rank of each row's range, or nothing if none is asked for."""
        floors = self.fitted.range_floors
        return () if floors is None else ends_of(self.probabilities(), self.ranks(), floors)
