"""The quantity that is explained: a row's score less its shift, at the boundary that decides it.

Explanations, reasons, importance, drift and the exports all take their contributions from here.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordsvm._columns.binning import Intervals
from ordsvm._columns.columns import parse_new
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import MultiHot, OneHot
from ordsvm._columns.values import Categories, Numbers, Parsed, Values, count_rows, with_row_count
from ordsvm._io.read import read_table
from ordsvm._model.policy import ENDS
from ordsvm._model.profile import Profile
from ordsvm._model.terms import Binned, Curve, Grid, KernelSum, Weights
from ordsvm._model.terms.term import Term, TermSums, combination
from ordsvm._model.threshold_model import LOG_SPREAD_LIMIT, Predictions, ThresholdModel
from ordsvm._records import Floats, Indices

LEAST_HARM = 1e-9  # anything smaller is rounding error, and no reason
_FEWEST_PROBE_ROWS = 256  # so that in a term of several columns, each value meets various others
_EVEN_STEPS = 65  # probes over a number's training range, for the terms that have no knots


class Decided(NamedTuple):
    """Some rows' predictions, and for each row the boundary that decides its level.

    A row's thresholds are sorted. So where they cross, the threshold at a boundary is one that
    another boundary's shift moved there. `sources` has the boundary whose shift that was.
    """

    predictions: Predictions
    ranks: Indices
    boundaries: Indices
    sources: Indices


class Margin:
    """At each boundary, margin = score − shift + spread_factor × (spread − 1).

    A row passes the boundary when its margin is above a figure that is the same for all rows. In a
    model with fixed thresholds and no spread, the margin is the score.
    """

    def __init__(self, fitted: ThresholdModel, profile: Profile | None) -> None:
        self._fitted = fitted
        self._profile = profile
        self._column_indices = {name: index for index, name in enumerate(fitted.names)}
        self._least_harms: dict[str, Floats] = {}

    @cached_property
    def terms(self) -> list[list[Term]]:
        """For each boundary, the terms of the score less its shift."""
        fitted = self._fitted
        if not fitted.shifts:
            return [fitted.merged_terms] * len(fitted.thresholds)
        return [_difference(fitted.terms, shift) for shift in fitted.shifts]

    @cached_property
    def spread_factors(self) -> Floats:
        """For each boundary, what a unit of spread adds to the margin.

        A wider spread pulls a boundary's odds toward even. That changes no decision that is taken
        at even odds. It does matter if a cost decides at other odds, or if the link is skewed.
        """
        fitted = self._fitted
        factors = np.full(len(fitted.thresholds), fitted.lean)
        if fitted.spread and fitted.rule.kind == "cost":
            of_typical_row = replace(fitted, shifts=(), shift_centres=None, spread=())
            if (cutoffs := of_typical_row.equivalent_cutoffs()) is not None:
                factors += fitted.thresholds - cutoffs
        return np.where(np.abs(factors) > LEAST_HARM, factors, 0.0)

    @cached_property
    def typical_log_spread(self) -> float:
        total = sum(term.baseline for term in self._fitted.spread)
        return float(np.clip(total, -LOG_SPREAD_LIMIT, LOG_SPREAD_LIMIT))

    @cached_property
    def is_score(self) -> bool:
        """Whether the margin is the score at every boundary."""
        return not (self._fitted.shifts or self.spread_factors.any())

    def decide(self, parsed: Parsed, worse: str | None) -> Decided:
        """`worse` is the end of the scale that reasons push toward, if one is known."""
        fitted = self._fitted
        sums = fitted.sums(parsed)
        predictions = Predictions.of_sums(fitted, sums)
        boundaries = predictions.deciding_boundaries(worse)
        sources = boundaries
        if fitted.shifts:
            _scores, _log_spreads, *shifts = sums
            unsorted_thresholds = np.column_stack(shifts) + fitted.threshold_bases
            order = np.argsort(unsorted_thresholds, axis=1, kind="stable")
            sources = order[np.arange(len(order)), boundaries]
        return Decided(predictions, predictions.ranks(), boundaries, sources)

    def baselines(self, decided: Decided) -> Floats:
        """A typical row's margin at each row's boundary. The contributions add the rest."""
        fitted = self._fitted
        typical = np.array([sum(term.baseline for term in terms) for terms in self.terms], float)
        typical += self.spread_factors * np.expm1(self.typical_log_spread)
        if not fitted.shifts:
            return typical[decided.sources]
        constant_shifts = (
            fitted.threshold_bases[decided.sources] - fitted.thresholds[decided.boundaries]
        )
        return np.asarray(typical[decided.sources] - constant_shifts)

    def contributions(self, parsed: Parsed, source: int) -> Floats:
        """What each column adds to the margin under the shift of the boundary `source`.

        The shape is (rows, columns).
        """
        contributions = self._shapley_values(self.terms[source], parsed)
        if self.spread_factors[source]:
            contributions += self.spread_factors[source] * self._contributions_to_spread(parsed)
        return contributions

    def reasons(self, decided: Decided, contributions: Floats, worse: str) -> Floats:
        """The strength of each column as a reason, or 0 if it is none, of shape (rows, columns).

        A reason pushes the row toward the `worse` end. A row can fall short of the best level
        although no column does that. Its reasons are then the columns that are below their best.
        """
        strengths = ENDS[worse] * contributions
        best_rank = len(self._fitted.thresholds) if worse == "low" else 0
        has_no_harm: NDArray[np.bool_] = np.asarray((strengths <= LEAST_HARM).all(axis=1))
        is_unexplained = has_no_harm & (decided.ranks != best_rank)
        if is_unexplained.any():
            strengths[is_unexplained] -= self.least_harms(worse)[decided.sources[is_unexplained]]
        return np.where(strengths > LEAST_HARM, strengths, 0.0)

    def least_harms(self, worse: str) -> Floats:
        """Each column's push toward `worse` when it is at its best, as (boundaries, columns)."""
        if worse not in self._least_harms:
            probes, sign = _probe_rows(self._fitted, self._profile), ENDS[worse]
            n_boundaries, n_columns = len(self.terms), len(self._column_indices)
            least = np.empty((1 if self.is_score else n_boundaries, n_columns))
            for source, harms in enumerate(least):
                harms[:] = (sign * self.contributions(probes, source)).min(axis=0)
                for term in self.terms[source]:
                    harms[self._column_indices[term.columns[0]]] -= _reach_of_features(term, -sign)
            self._least_harms[worse] = np.broadcast_to(least, (n_boundaries, n_columns))
        return self._least_harms[worse]

    def _shapley_values(self, terms: Iterable[Term], parsed: Parsed) -> Floats:
        """The Shapley values of a sum of terms are the sums of the terms' own."""
        n_rows = count_rows(parsed)
        totals = np.zeros((len(self._column_indices), n_rows))
        for term in terms:
            for name, contributions in term.contributions(parsed).items():
                totals[self._column_indices[name]] += contributions
        return totals.T

    def _contributions_to_spread(self, parsed: Parsed) -> Floats:
        """The columns share a row's change of spread as they share the change of its logarithm."""
        to_log_spread = self._shapley_values(self._fitted.spread, parsed)
        log_ratios, typical = to_log_spread.sum(axis=1), self.typical_log_spread
        changes = np.expm1(log_ratios.clip(-LOG_SPREAD_LIMIT - typical, LOG_SPREAD_LIMIT - typical))
        rates = np.divide(changes, log_ratios, out=np.ones(len(changes)), where=log_ratios != 0)
        return np.asarray(np.exp(typical) * rates[:, None] * to_log_spread)


def _difference(added: Sequence[Term], subtracted: Sequence[Term]) -> list[Term]:
    """Terms that differ only in their coefficients become one, so that a kernel is summed once."""
    terms = []
    for group in TermSums([added, subtracted]).groups:
        signs = [1.0 if sum_index == 0 else -1.0 for sum_index in group.sums]
        if group.terms[0].linear_fields:
            terms.append(combination(group.terms, signs))
        else:
            terms += [term.scaled(sign) for term, sign in zip(group.terms, signs, strict=True)]
    return terms


def _probe_rows(fitted: ThresholdModel, profile: Profile | None) -> Parsed:
    """Made-up rows that take each column through its values, to find where it is at its best.

    They come from the model alone, so a row's reasons do not depend on the rows that come with it.
    Every value of every column occurs, unless a kernel would make that slow.
    """
    terms_by_column: dict[str, list[Term]] = defaultdict(list)
    for term in fitted.all_terms:
        for name in term.columns:
            terms_by_column[name].append(term)
    values_by_column = {
        column.name: _probe_values(column, terms_by_column[column.name], profile)
        for column in fitted.columns
    }
    n_rows = _FEWEST_PROBE_ROWS
    if not any(isinstance(term, KernelSum) for term in fitted.all_terms):
        n_rows = max([n_rows, *map(len, values_by_column.values())])
    random = np.random.default_rng(0)
    probes = {
        name: values[random.permutation(n_rows) * len(values) // n_rows]
        for name, values in values_by_column.items()
    }
    return with_row_count(probes, n_rows)


def _probe_values(column: Column, terms: Sequence[Term], profile: Profile | None) -> Values:
    """The values worth trying in a column. Text, tags and vectors are only left blank."""
    kind = column.role.gives
    if issubclass(kind, Numbers):
        return _probe_numbers(kind, column, terms, profile)
    if kind is Categories:
        categories = {""}
        for term in terms:
            for transform in term.transforms:
                if isinstance(transform, OneHot) and transform.column == column.name:
                    categories.update(transform.categories)
        return Categories(np.arange(len(categories)), np.array(sorted(categories), object), {})
    blank = read_table(pd.DataFrame({column.name: [None]}), [column.name])
    return parse_new(blank, [column])[column.name]


def _probe_numbers(
    kind: type[Numbers], column: Column, terms: Sequence[Term], profile: Profile | None
) -> Numbers:
    """The possible peaks, then a scorecard's special codes, then the words among the numbers."""
    peaks = _possible_peaks(column.name, terms, profile)
    codes = [
        code
        for term in terms
        if isinstance(term, Binned) and isinstance(term.binning, Intervals)
        for code in term.binning.codes
    ]
    n_words = len(column.words)
    return kind(
        np.concatenate([peaks, np.full(len(codes) + n_words, np.nan)]),
        words=np.concatenate([np.full(len(peaks) + len(codes), -1), np.arange(n_words)]),
        coded=np.concatenate([peaks, codes, np.full(n_words, np.nan)]),
    )


def _possible_peaks(name: str, terms: Sequence[Term], profile: Profile | None) -> Floats:
    """A missing value, steps over the column's training range, and the terms' knots and bins."""
    peaks = [np.array([np.nan])]
    if profile and (histogram := profile.columns[name]).edges is not None:
        peaks += [histogram.edges, np.linspace(histogram.low, histogram.high, _EVEN_STEPS)]
    for term in terms:
        if isinstance(term, Curve):
            peaks.append(term.knots)
        elif isinstance(term, Grid):
            axes = [axis for axis in term.axes if axis.column == name]
            peaks += [axis.knots for axis in axes if axis.knots is not None]
        elif isinstance(term, Binned) and isinstance(term.binning, Intervals):
            peaks += [term.binning.cuts, np.array([-np.inf])]
    return np.unique(np.concatenate(peaks))


def _reach_of_features(term: Term, sign: int) -> float:
    """How far tags, words or a vector can move a term one way. The probes leave those blank.

    A row can hold every helpful tag at once, whereas a text's features have a length of 1.
    """
    if not isinstance(term, Weights) or term.transform.takes in (Numbers, Categories):
        return 0.0
    helpful = np.maximum(sign * term.coef, 0)
    return float(helpful.sum() if isinstance(term.transform, MultiHot) else np.linalg.norm(helpful))
