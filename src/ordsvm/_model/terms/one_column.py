"""The terms of one column: a curve, a value for each category or bin, and weighted features."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from ordsvm import _native
from ordsvm._columns.bases import CurveBasis, ScaleBasis
from ordsvm._columns.binning import Binning
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import (
    AnyTransform,
    Interpolate,
    Missing,
    OneHot,
    Standardize,
    Transform,
    require_knots,
)
from ordsvm._columns.values import Categories, Numbers, Parsed
from ordsvm._model.terms.term import ColumnTerm, Term
from ordsvm._records import Finite, Floats, require


class Curve(ColumnTerm, frozen=True, tag="curve"):
    """A piecewise-linear function of a number or a date. A missing value scores `missing`.

    `values` are interpolated between the knots and held flat beyond them. To that is added
    slope × (x − first knot), so a straight line needs only one knot.
    """

    linear_fields = "values", "slope", "missing", "mean"

    column: str
    knots: Floats
    values: Floats
    slope: float = 0.0
    missing: Finite = 0.0

    def __post_init__(self) -> None:
        require_knots(self.column, self.knots, self.values)
        require(math.isfinite(self.slope), f"the slope of column {self.column!r} is not finite")

    @property
    def transforms(self) -> Sequence[Transform]:
        return [Missing(self.column)]

    def scores(self, parsed: Parsed) -> Floats:
        return next(self.scores_of_each([self], parsed))

    def scores_of_each(self, terms: Sequence["Curve"], parsed: Parsed) -> Iterator[Floats]:
        numbers = parsed[self.column]
        assert isinstance(numbers, Numbers)
        x, heights = numbers.values, np.array([term.values for term in terms])
        if len(self.knots) > 1:
            heights = _native.curve_heights(x, self.knots, heights)
        from_first_knot, missing_rows = x - self.knots[0], np.isnan(x).nonzero()
        for term, term_heights in zip(terms, heights, strict=True):
            scores = term_heights + term.slope * from_first_knot
            scores[missing_rows] = term.missing
            yield scores


class Lookup(ColumnTerm, frozen=True, tag="lookup"):
    """A value for each category. A category that is not among the keys scores 0."""

    linear_fields = "values", "mean"

    keys: OneHot
    values: Floats

    def __post_init__(self) -> None:
        fault = f"the categories of column {self.keys.column!r} do not each have a value"
        require(len(self.values) == self.keys.width, fault)

    @property
    def transforms(self) -> Sequence[Transform]:
        return [self.keys]

    @cached_property
    def table(self) -> Floats:
        """The values, followed by that of an unknown category, whose code is −1."""
        return np.append(self.values, 0.0)

    def scores(self, parsed: Parsed) -> Floats:
        return next(self.scores_of_each([self], parsed))

    def scores_of_each(self, terms: Sequence["Lookup"], parsed: Parsed) -> Iterator[Floats]:
        categories = parsed[self.keys.column]
        assert isinstance(categories, Categories)
        codes = self.keys.codes(categories)
        return (term.table[codes] for term in terms)


class Binned(ColumnTerm, frozen=True, tag="binned"):
    """The term of a scorecard: a value for each bin of a column.

    `values` are `fitted`, rounded to whole points. A new scaling rounds `fitted` afresh, so that
    errors do not pile up. `counts` has the weight of the training rows at each level, bin by bin.
    """

    linear_fields = "values", "fitted", "mean"

    binning: Binning
    values: Floats
    fitted: Floats
    counts: Floats

    def __post_init__(self) -> None:
        n_bins = self.binning.n_bins
        is_sound = len(self.values) == len(self.fitted) == n_bins and not len(self.counts) % n_bins
        require(
            is_sound and self.counts.sum() > 0 and self.counts.min() >= 0,
            f"the bins of column {self.binning.column!r} do not each have points and rows",
        )

    @property
    def transforms(self) -> Sequence[Transform]:
        return self.binning.transforms

    @property
    def counts_by_level(self) -> Floats:
        """The counts, of shape (bins, levels)."""
        return self.counts.reshape(self.binning.n_bins, -1)

    @property
    def shares(self) -> Floats:
        """Each bin's share of the training rows."""
        shares: Floats = self.counts_by_level.sum(axis=1) / self.counts.sum()
        return shares

    def scores(self, parsed: Parsed) -> Floats:
        values: Any = parsed[self.binning.column]
        return self.values[self.binning.bins(values)]


class Weights(ColumnTerm, frozen=True, tag="weights"):
    """A transform's features, such as a text's words, times a coefficient for each."""

    linear_fields = "coef", "mean"

    transform: AnyTransform
    coef: Floats

    def __post_init__(self) -> None:
        fault = f"the features of column {self.transform.column!r} do not each have a weight"
        require(len(self.coef) == self.transform.width, fault)

    @property
    def transforms(self) -> Sequence[Transform]:
        return [self.transform]

    def scores(self, parsed: Parsed) -> Floats:
        return next(self.scores_of_each([self], parsed))

    def scores_of_each(self, terms: Sequence["Weights"], parsed: Parsed) -> Iterator[Floats]:
        column: Any = parsed[self.transform.column]
        rows, features, values = self.transform.entries(column)
        for term in terms:
            sums = np.bincount(rows, term.coef[features] * values, len(column))
            yield np.asarray(sums, np.float64)

    def feature_effects(self) -> Iterable[tuple[Transform, Floats]]:
        return [(self.transform, self.coef)]


def linear_terms(encoder: Encoder, coef: Floats, means: Floats) -> tuple[Term, ...]:
    """The plainest terms that give the same score as these coefficients of an encoder's features.

    `means` are the features' means over the training rows.
    """
    terms: list[Term] = []
    curves: dict[str, tuple[int, Curve]] = {}  # each column's curve, and its index in `terms`
    for transform, span in encoder.spans:
        name, mean = transform.column, float(coef[span] @ means[span])
        if isinstance(transform, Missing) and name in curves:
            # The flag for a missing number becomes part of its column's curve.
            index, curve = curves.pop(name)
            terms[index] = replace(curve, missing=float(coef[span][0]), mean=curve.mean + mean)
            continue
        term = _plainest_term(transform, coef[span], mean)
        if isinstance(term, Curve):
            curves[name] = len(terms), term
        terms.append(term)
    return tuple(terms)


def _plainest_term(transform: Transform, coef: Floats, mean: float) -> Term:
    name = transform.column
    match transform:
        case Standardize(center=center, scale=scale):
            return Curve(name, np.array([center]), np.zeros(1), float(coef[0]) / scale, mean=mean)
        case Interpolate(knots=knots, values=values):
            return Curve(name, knots, float(coef[0]) * values, mean=mean)
        case CurveBasis(ramps=ramps):
            return Curve(name, ramps.knots, ramps.table @ coef, missing=mean, mean=mean)
        case ScaleBasis(keys=keys):
            return Lookup(keys, transform.table[:-1] @ coef, mean=mean)
        case OneHot():
            return Lookup(transform, coef, mean=mean)
        case _:
            return Weights(cast(AnyTransform, transform), coef, mean=mean)
