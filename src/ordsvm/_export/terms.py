"""Lower a model's terms to expressions. No other step of an export tells their kinds apart."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ordsvm._columns.binning import Groups
from ordsvm._columns.blocks import Polynomials, stepped
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import Coordinates, Interpolate, Missing, MultiHot, OneHot, Words
from ordsvm._columns.values import Numbers
from ordsvm._errors import InputError
from ordsvm._export.expressions import (
    ByCategory,
    ByCell,
    ByIdAndDay,
    ByNumber,
    CategoryDistance,
    Expression,
    Indicators,
    InnerProduct,
    Interpolation,
    KernelExpansion,
    Number,
    Operation,
    Piecewise,
    Position,
    ScaledVector,
    Stack,
    Tags,
    joined,
)
from ordsvm._export.formats import Ability
from ordsvm._export.program import Namer, Part
from ordsvm._io.text import quoted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import (
    Binned,
    CellTable,
    Curve,
    Daily,
    FormulaTerm,
    Grid,
    KernelSum,
    Lookup,
    Product,
    Term,
    Weights,
)
from ordsvm._model.terms.joint import Axis, remainder
from ordsvm._native.kernels import DISTANCE_POWERS
from ordsvm._records import Floats, Indices

# What a format needs for the expressions of each kind of term. A kind not listed has no export.
ABILITY_FOR_TERM: dict[type[Term], Ability] = {
    Binned: Ability.NONE,
    Curve: Ability.NONE,
    Lookup: Ability.NONE,
    CellTable: Ability.NONE,
    Weights: Ability.FORMULAS,
    FormulaTerm: Ability.FORMULAS,
    Grid: Ability.FORMULAS,
    Product: Ability.RATINGS,
    Daily: Ability.RATINGS,
    KernelSum: Ability.KERNELS,
}


class TermLowering:
    """What several of a model's terms share, such as an axis or a kernel, becomes one node."""

    def __init__(self, fitted: FittedModel, namer: Namer) -> None:
        self._columns = {column.name: column for column in fitted.columns}
        self._groups, self._namer = fitted.sums.groups, namer
        self._positions: dict[Hashable, Position] = {}
        self._factors: dict[Hashable, Expression] = {}
        self._kernel_sums: dict[Term, Expression] = {}

    def parts(self, terms: Sequence[Term], stem: str, is_explained: bool) -> list[Part]:
        """Each column's part of the terms' sum, in the model's order. `stem` starts their names.

        A term of several columns counts with its first. But if the sum `is_explained`, a grid is
        split between its two.
        """
        by_column: dict[str, list[Term]] = defaultdict(list)
        for term in terms:
            if is_explained and isinstance(term, Grid):
                for column, share in term.by_column().items():
                    by_column[column].append(share)
            else:
                by_column[term.columns[0]].append(term)

        columns = [column for column in self._columns if column in by_column]
        parts = []
        for name, column in zip(self._namer.for_columns(stem, columns), columns, strict=True):
            addends = self._addends(self._columns[column], by_column[column])
            # A kernel's baseline is slow to work out, and only reasons need a mean.
            mean = sum(term.baseline for term in by_column[column]) if is_explained else 0.0
            parts.append(Part(name, column, addends, float(mean)))
        return parts

    def _addends(self, column: Column, terms: list[Term]) -> list[Expression]:
        """Terms that read the cell alike are merged, so that a program reads it only once."""
        of_number = [term for term in terms if _reads_one_number(term)]
        lookups = [term for term in terms if isinstance(term, Lookup)]
        addends: list[Expression] = []
        if of_number:
            addends.append(_merged_function(column, of_number))
        if lookups:
            addends.append(_merged_lookup(column, lookups))
        others = (term for term in terms if term not in of_number and term not in lookups)
        return [*addends, *(self._lowered(column, term) for term in others)]

    def _lowered(self, column: Column, term: Term) -> Any:
        match term:
            case Binned():
                return _bins(column, term)
            case Weights():
                return InnerProduct(term.coef, self._features(term.transform))
            case Grid():
                return Interpolation(tuple(map(self._position, term.axes)), term.values)
            case FormulaTerm():
                products = [
                    joined("*", [self._factor(factor, coef) for factor, coef in product])
                    for product in term.products()
                ]
                return joined("+", [*products, float(term.constant)] if term.constant else products)
            case Product():
                return InnerProduct(self._vector(term.left), self._vector(term.right))
            case Daily():
                return self._by_id_and_day(column, term)
            case CellTable():
                return self._by_cell(term)
        assert isinstance(term, KernelSum)
        return self._kernel_sum(term)

    def _features(self, transform: Any) -> Expression:
        """The array of a transform's features."""
        column = self._columns[transform.column]
        match transform:
            case OneHot():
                return Indicators(column, transform)
            case MultiHot():
                return Tags(column, transform.tags)
            case Coordinates():
                return ScaledVector(column, transform.center, transform.scale)
        return Stack(tuple(_features_of_number(column, transform)))

    def _vector(self, factor: Any) -> Expression:
        """One side of a `Product`."""
        if factor.table is None:
            return self._features(factor.transform)
        keys = factor.transform
        table = factor.table.reshape(keys.width, -1)
        return ByCategory(self._columns[keys.column], keys, table, is_table=True)

    def _by_id_and_day(self, column: Column, term: Daily) -> ByIdAndDay:
        times = self._columns[term.column]
        unlisted_time = float((term.days[0] - 1) * term.period)
        time = ByNumber(times, Number(times), missing=unlisted_time)
        days, ids = term.days_and_keys
        return ByIdAndDay(column, term.keys, time, term.period, ids, days, term.values)

    def _by_cell(self, term: CellTable) -> ByCell:
        coordinates: list[ByCategory | ByNumber] = []
        for axis, stride in zip(term.axes, term.strides, strict=True):
            column = self._columns[axis.column]
            offsets = stride * np.arange(1.0, axis.size)
            if isinstance(axis.transform, OneHot):
                coordinates.append(ByCategory(column, axis.transform, offsets, is_table=True))
            else:
                assert axis.numbers is not None
                codes = dict(zip(axis.numbers.tolist(), offsets.tolist(), strict=True))
                zero = Piecewise(Number(column), np.empty(0), np.zeros(1), np.zeros((1, 1)))
                coordinates.append(ByNumber(column, zero, missing=0.0, codes=codes))
        return ByCell(tuple(coordinates), term.cells, term.values)

    def _factor(self, factor: Any, coef: Floats) -> Expression:
        """The features of one of a formula's factors, times coefficients."""
        key = factor, coef.tobytes()
        if key not in self._factors:
            column = self._columns[factor.column]
            if isinstance(factor, OneHot):
                self._factors[key] = ByCategory(column, factor, coef)
            elif isinstance(factor, Polynomials):
                self._factors[key] = _polynomial(column, factor.combined(coef))
            else:  # the indicator of a missing value
                self._factors[key] = ByNumber(column, 0.0, missing=float(coef[0]))
        return self._factors[key]

    def _position(self, axis: Axis) -> Position:
        # A model file stores equal axes apart, so they are recognised by their nodes.
        nodes = axis.transform.categories if isinstance(axis.transform, OneHot) else axis.steps
        key = axis.column, axis.period, nodes, None if axis.knots is None else axis.knots.tobytes()
        if key not in self._positions:
            lookup = _position_on(axis, self._columns[axis.column])
            self._positions[key] = Position(lookup, axis.size)
        return self._positions[key]

    def _kernel_sum(self, term: KernelSum) -> Expression:
        """Terms that differ only in their coefficients share one expansion, and pick from it."""
        if term not in self._kernel_sums:
            alike: list[Any] = next(group.terms for group in self._groups if term in group.terms)
            expansion = self._expansion(term, np.array([other.coef for other in alike]))
            for other, unit_vector in zip(alike, np.eye(len(alike)), strict=True):
                self._kernel_sums[other] = InnerProduct(unit_vector, expansion)
        return self._kernel_sums[term]

    def _expansion(self, term: KernelSum, coefficients: Floats) -> KernelExpansion:
        from scipy.sparse import csc_array  # slow to import, and other models do without

        support, weights = csc_array(term.support.matrix), term.feature_weights
        power = DISTANCE_POWERS[term.name]
        features, indices, categories = [], [], []
        for transform, span in term.encoder.spans:
            # One index stands for a category's indicators, of which there may be thousands.
            if isinstance(transform, OneHot):
                costs = np.append(np.abs(weights[span]) ** power, 0.0)
                in_support = _support_categories(support[:, span], weights[span], transform)
                column = self._columns[transform.column]
                categories.append(CategoryDistance(column, transform, costs, in_support))
            else:
                features.append(self._features(transform))
                indices += [*range(span.start, span.stop)]
        return KernelExpansion(
            Stack(tuple(features)) if features else None,
            weights[indices],
            support[:, indices].toarray().T,
            categories,
            power,
            term.kernel.of_distance,
            coefficients,
        )


def _reads_one_number(term: Term) -> bool:
    is_weights = isinstance(term, Weights) and issubclass(term.transform.takes, Numbers)
    return is_weights or isinstance(term, Curve)


def _merged_function(column: Column, terms: Sequence[Term]) -> ByNumber:
    """The sum of a number's curves and weighted features."""
    curves = [term for term in terms if isinstance(term, Curve)]
    addends: list[Any] = [_sum_of_curves(Number(column), curves)] if curves else []
    missing = float(sum(curve.missing for curve in curves))
    beyond_missing: dict[str, float] = defaultdict(float)  # a word earns `missing`, and this too
    for term in terms:
        if isinstance(term, Weights):
            features = _features_of_number(column, term.transform)
            for feature, weight in zip(features, term.coef.tolist(), strict=True):
                if isinstance(feature.value, Expression):  # an indicator is 0 for every number
                    addends.append(weight * feature.value)
                missing += weight * feature.missing
                for word in feature.words:
                    beyond_missing[word] += weight
    words = {word: missing + weight for word, weight in beyond_missing.items()}
    return ByNumber(column, joined("+", addends or [0.0]), missing, words=words)


def _features_of_number(column: Column, transform: Any) -> list[ByNumber]:
    number = Number(column)
    if isinstance(transform, Missing):
        return [ByNumber(column, 0.0, missing=1.0)]
    if isinstance(transform, Words):
        return [ByNumber(column, 0.0, missing=0.0, words={word: 1.0}) for word in transform.words]
    if isinstance(transform, Interpolate):
        values = [_sum_of_curves(number, [Curve(column.name, transform.knots, transform.values)])]
    else:
        values = transform.features(number)
    return [ByNumber(column, value, missing=0.0) for value in values]


def _sum_of_curves(argument: Expression, curves: list[Curve]) -> Piecewise:
    knots = np.unique(np.concatenate([curve.knots for curve in curves]))
    outer_slope = sum(curve.slope for curve in curves)
    with np.errstate(all="ignore"):
        heights = np.sum([_heights(curve, knots) for curve in curves], axis=0)
        slopes = np.r_[outer_slope, np.diff(heights) / np.diff(knots), outer_slope]
    if not (np.isfinite(heights).all() and np.isfinite(slopes).all()):
        raise InputError(f"The weight of column {quoted(curves[0].column)} is too large to export.")
    # One piece leads up to the first knot, and another starts at each knot where the line bends.
    bends = np.flatnonzero(slopes[1:] != slopes[:-1])
    starts = np.r_[0, bends]
    coefficients = np.column_stack([heights[starts], slopes[np.r_[0, bends + 1]]])
    return Piecewise(argument, knots[bends], knots[starts], coefficients)


def _heights(curve: Curve, knots: Floats) -> Any:
    return np.interp(knots, curve.knots, curve.values) + curve.slope * (knots - curve.knots[0])


def _polynomial(column: Column, feature: Polynomials) -> ByNumber:
    def call(function: str, operand: Expression, exponent: float) -> Operation:
        return Operation(function, (operand, float(exponent)) if function == "^" else (operand,))

    argument = stepped(feature.steps, Number(column), call)
    value = Piecewise(argument, feature.origins[1:], feature.origins, feature.table[..., 0])
    return ByNumber(column, value, float(feature.missing[0]))


def _merged_lookup(column: Column, lookups: list[Lookup]) -> ByCategory:
    values: dict[str, float] = defaultdict(float)
    for lookup in lookups:
        for category, value in zip(lookup.keys.categories, lookup.values.tolist(), strict=True):
            values[category] += value
    keys = lookups[0].keys
    if len(values) > keys.width:
        spellings = tuple(text for lookup in lookups for text in lookup.keys.spellings)
        keys = OneHot(column.name, tuple(values), keys.omits_rare, spellings, is_id=keys.is_id)
    return ByCategory(column, keys, np.array(list(values.values())), is_table=keys.is_id)


def _bins(column: Column, term: Binned) -> ByNumber | ByCategory:
    binning = term.binning
    *points, last_points = term.values.tolist()
    if isinstance(binning, Groups):
        groups: list[list[str]] = [[] for _ in points]
        for category, group in zip(binning.keys.categories, binning.places, strict=True):
            groups[group].append(category)
        values = np.take(points, binning.places)
        return ByCategory(column, binning.keys, values, last_points, groups)
    # The bins are the intervals, then the codes, then the words, and last the missing value.
    first_code = binning.n_ordered
    first_word = first_code + len(binning.codes)
    heights = np.array(points[:first_code])[:, None]
    return ByNumber(
        column,
        Piecewise(Number(column), binning.cuts, np.zeros(first_code), heights, are_cuts=True),
        missing=last_points,
        codes=dict(zip(binning.codes, points[first_code:first_word], strict=True)),
        words=dict(zip(binning.words, points[first_word:], strict=True)),
    )


def _position_on(axis: Axis, column: Column) -> ByNumber | ByCategory:
    """The last node is for a missing number or an unknown category."""
    last = float(axis.size - 1)
    if isinstance(axis.transform, OneHot):
        return ByCategory(column, axis.transform, np.arange(last), otherwise=last)
    assert axis.knots is not None
    curve = Curve(axis.column, axis.knots, axis.knot_places)
    return ByNumber(column, _sum_of_curves(remainder(Number(column), axis.period), [curve]), last)


def _support_categories(indicators: Any, weights: Floats, keys: OneHot) -> Indices:
    """The index of each support row's category, or one past the last if it has none."""
    indicators = indicators.tocoo()
    indicators.eliminate_zeros()
    rows, categories = indicators.coords
    has_one_at_most = len(np.unique(rows)) == len(rows)
    if not (has_one_at_most and np.array_equal(indicators.data, weights[categories])):
        raise InputError(
            f"The model's support rows do not each hold one category of {quoted(keys.column)}, "
            "as those of a trained model do, so it cannot be exported."
        )
    indices = np.full(indicators.shape[0], keys.width, np.int64)
    indices[rows] = categories
    return indices
