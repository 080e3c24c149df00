"""The expressions that stand between a model and the languages that it is exported to.

An expression has a value for each row. Wherever one may stand, so may a constant. NumPy's
operators build expressions, so a formula that was written for arrays, such as a link, lowers
itself. The idea is that of m2cgen's `ast.py`.

There are three groups. Every printer takes the arithmetic and the lookups of one column. It takes
a larger lookup only if its format has any ability that the class names. Array operations are for
a format with `Ability.ARRAYS`, and `spelt_out` turns them into arithmetic for the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from ordsvm._columns.binning import single_just_below
from ordsvm._columns.outliers import sentinel_range
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import OneHot
from ordsvm._columns.values import Dates
from ordsvm._errors import InputError
from ordsvm._records import Floats, Indices

# The bound on the argument of "bounded_exp". It leaves room to multiply without underflow.
LARGEST_EXPONENT = 500

_FUNCTIONS: dict[Any, str] = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.exp: "bounded_exp",
    np.floor: "floor",
    np.cos: "cos",
    np.sin: "sin",
}
_LONGEST_CHAIN = 50  # a flat sum is as deep as it is long, and SQLite stops at a depth of 1,000

_Node = TypeVar("_Node")


@dataclass_transform(frozen_default=True, eq_default=False)
def _node(cls: type[_Node]) -> type[_Node]:
    """Nodes compare by identity, so a printer can remember those that it has printed."""
    return dataclass(frozen=True, eq=False)(cls)


class Expression(np.lib.mixins.NDArrayOperatorsMixin):
    """It takes `np.where`, and the operators and ufuncs in `_FUNCTIONS`. See also `equals`."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    @property
    def width(self) -> int:
        """The number of values that each row has. An array has several, such as one a level."""
        return 1

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.negative:
            return Operation("*", (self, -1.0))
        return Operation(_FUNCTIONS[ufunc], operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return Operation("where", operands) if function is np.where else NotImplemented


def unprintable(expression: Expression, language: str) -> InputError:
    """For the rare model, built by hand, whose terms are combined as no training does."""
    return InputError(
        f"{language} cannot express this model's terms ({type(expression).__name__}). Score with "
        "`ordsvm predict`."
    )


# Arithmetic


@_node
class Variable(Expression):
    """A sum, a column's part of a sum, or the result of an earlier step."""

    name: str


@_node
class Operation(Expression):
    """A function of its operands, which for arrays is taken value by value.

    The function is a value of `_FUNCTIONS`, "=", "where", or a formula's "^", "exp", "log", "sqrt"
    or "abs". The operators "+", "*", "and" and "or" take any number of operands. In a language that
    stops at an overflow, "bounded_exp" clips its argument at `LARGEST_EXPONENT`.
    """

    function: str
    operands: tuple[Any, ...]

    @property
    def width(self) -> int:
        return max(map(_width_of, self.operands))


@_node
class Case(Expression):
    """The result of the first test that passes. The last result has no test."""

    tests: tuple[Expression, ...]
    results: tuple[Any, ...]


@_node
class NthSmallest(Expression):
    """The value with this rank, from 0, once the values are sorted. Needs `Ability.MOVING`."""

    values: tuple[Expression, ...]
    rank: int


def joined(function: str, operands: Sequence[Any]) -> Any:
    """The sum ("+") or product ("*") of the operands, or the test that all or any of them pass."""
    if len(operands) > _LONGEST_CHAIN:
        starts = range(0, len(operands), _LONGEST_CHAIN)
        chains = [joined(function, operands[start : start + _LONGEST_CHAIN]) for start in starts]
        return joined(function, chains)
    return Operation(function, tuple(operands)) if len(operands) > 1 else operands[0]


def equals(left: Any, right: Any) -> Operation:
    return Operation("=", (left, right))


def first_of(tests: Sequence[Any], results: Sequence[Any]) -> Any:
    """A `Case`, or the only result if there is no test."""
    return Case(tuple(tests), tuple(results)) if tests else results[0]


# Lookups of one column


@_node
class Number(Expression):
    """A column's number, or its date in days since 1970. It stands only within a `ByNumber`."""

    column: Column


@_node
class Piecewise(Expression):
    """A polynomial in (argument − origin) on each piece. The last piece has no end.

    `coefficients` has a row for each piece, from the power 0 up. An argument on an end belongs to
    the next piece. If the ends `are_cuts` of bins, so does a cut as single precision rounds it.
    """

    argument: Expression
    ends: Floats
    origins: Floats
    coefficients: Floats
    are_cuts: bool = False

    def single_below(self, end: float) -> float | None:
        """The one number below this end, if any, that belongs to the next piece."""
        return single_just_below(end) if self.are_cuts else None

    def polynomials(self, argument: Expression) -> list[Any]:
        """The value on each piece. `argument` is what the printer calls the node's argument."""
        values = []
        for origin, powers in zip(self.origins.tolist(), self.coefficients.tolist(), strict=True):
            # A function such as log can be undefined, and then a flat piece must be so too.
            if not any(powers[1:]) and isinstance(self.argument, Number):
                values.append(powers[0])
                continue
            distance = argument - origin if origin else argument
            value = powers[-1]
            for coefficient in reversed(powers[:-1]):  # Horner's rule
                value = coefficient + value * distance
            values.append(value)
        return values


@_node
class ByNumber(Expression):
    """`value`, an expression of the column's `Number`, unless the cell is a special one.

    Some `codes` and `words` have values of their own. Any other word that the column is known to
    hold counts as missing, and so do the sentinels that stand in for a missing value.
    """

    column: Column
    value: Any
    missing: float
    codes: dict[float, float] = field(default_factory=dict)
    words: dict[str, float] = field(default_factory=dict)

    @property
    def special_numbers(self) -> dict[float, float]:
        """The value of each sentinel and each code."""
        return dict.fromkeys(self.column.stand_ins, self.missing) | self.codes


@_node
class ByCategory(Expression):
    """A value for each of the keys' categories, and `otherwise` for a cell that is none of them.

    With a row of `values` for each category, it is an array. The `groups` of a scorecard list the
    categories that share a line of its table. A lookup that `is_table` may be very long.
    """

    column: Column
    keys: OneHot
    values: Floats
    otherwise: float = 0.0
    groups: Sequence[list[str]] = ()
    is_table: bool = False

    @property
    def width(self) -> int:
        return self.values.size // self.keys.width

    @property
    def by_category(self) -> dict[str, float]:
        return dict(zip(self.keys.categories, self.values.tolist(), strict=True))


def is_date(column: Column) -> bool:
    return column.role.gives is Dates


def spans_of_codes(column: Column, codes: Sequence[float]) -> list[tuple[float, float]]:
    """The ranges of numbers that count as these codes, also in a column of single precision."""
    with np.errstate(over="ignore"):
        singles = np.array([] if is_date(column) else codes, np.float32)
    values = {*codes, *singles[np.isfinite(singles)].tolist()}
    return [sentinel_range(value) for value in sorted(values)]


# Larger lookups


@_node
class Position:
    """Where a row lies on an axis of `size` nodes. A category is always on a node."""

    lookup: ByNumber | ByCategory
    size: int

    @property
    def is_on_node(self) -> bool:
        return isinstance(self.lookup, ByCategory)


@_node
class Interpolation(Expression):
    """A table of `values`, row by row, interpolated along each axis. Needs `Ability.FORMULAS`."""

    positions: tuple[Position, ...]
    values: Floats

    @property
    def padded_values(self) -> Floats:
        """A row on the last node of an axis reads beyond it, with a weight of zero."""
        return np.pad(self.values, (0, self.positions[-1].size + 1))


@_node
class ByIdAndDay(Expression):
    """A value for each listed pair of an id and a day, and otherwise 0. Needs `Ability.RATINGS`.

    A row's day is floor(`time` / `period`). `ids` are indices into the keys' categories.
    """

    column: Column
    keys: OneHot
    time: ByNumber
    period: float
    ids: Indices
    days: Floats
    values: Floats


@_node
class ByCell(Expression):
    """A value for each listed cell of a sparse table, and otherwise 0.

    A row's cell is the sum of its `coordinates`, which are whole numbers. `cells` are rising.
    """

    coordinates: tuple[ByCategory | ByNumber, ...]
    cells: Floats
    values: Floats


@_node
class Indicators(Expression):
    """An array with a 1 for the cell's category, and otherwise 0. Needs `Ability.RATINGS`."""

    column: Column
    keys: OneHot

    @property
    def width(self) -> int:
        return self.keys.width


@_node
class Tags(Expression):
    """An array with a 1 for each tag that the cell has, and otherwise 0. Needs `Ability.TAGS`."""

    column: Column
    tags: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.tags)


@_node
class ScaledVector(Expression):
    """The array (vector − center) / scale, or zeros if it is missing. Needs `Ability.VECTORS`."""

    column: Column
    center: Floats
    scale: float

    @property
    def width(self) -> int:
        return len(self.center)


@_node
class InnerProduct(Expression):
    """That of two arrays. It comes with ratings, tags, vectors and kernels."""

    left: Expression | Floats
    right: Expression


@_node
class CategoryDistance:
    """What a column of categories adds to the distance between a row and each support row.

    It adds nothing where the two have the same category, and otherwise the `costs` of both. The
    last cost is 0, for an unknown category. `support` has each support row's index into them.
    """

    column: Column
    keys: OneHot
    costs: Floats
    support: Indices


@_node
class KernelExpansion(Expression):
    """An array of Σ_j coefficients[k, j] × kernel(distance_j). Needs `Ability.KERNELS`.

    The distance to support row j is Σ_i |support[i, j] − weights[i] × features[i]| ^ power, plus
    what the `categories` add. `of_distance` takes a distance and the function exp.
    """

    features: Expression | None
    weights: Floats
    support: Floats
    categories: Sequence[CategoryDistance]
    power: int
    of_distance: Callable[[Any, Callable[[Any], Any]], Any]
    coefficients: Floats

    @property
    def width(self) -> int:
        return len(self.coefficients)


# Array operations


@_node
class Stack(Expression):
    """An array of the items' values, side by side."""

    items: tuple[Expression, ...]

    @property
    def width(self) -> int:
        return sum(item.width for item in self.items)


@_node
class Levels(Expression):
    """An array of the model's levels, lowest first."""

    values: Sequence[Any]

    @property
    def width(self) -> int:
        return len(self.values)


@_node
class _OfArray(Expression):
    array: Expression

    @property
    def width(self) -> int:
        return self.array.width


@_node
class Slice(_OfArray):
    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start


@_node
class Sorted(_OfArray):
    """The array's values in rising order."""


@_node
class RunningTotals(_OfArray):
    from_last: bool


@_node
class MatrixProduct(_OfArray):
    matrix: Floats

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])


@_node
class LevelOfFirstTrue(Expression):
    """The level at the first test that passes, or else the level that comes last."""

    tests: Expression
    levels: Levels
    from_last: bool = False


@_node
class LevelOfLeast(Expression):
    """The level at the least of the costs. Of equal costs, the first counts."""

    costs: Expression
    levels: Levels


def spelt_out(array: Any) -> list[Any]:
    """The array's values one by one, with no array operation left in them."""
    match array:
        case Operation(function, operands):
            columns = [spelt_out(operand) for operand in operands]
            width = max(map(len, columns))
            broadcast = [column * width if len(column) == 1 else column for column in columns]
            return [Operation(function, line) for line in zip(*broadcast, strict=True)]
        case Stack(items):
            return [value for item in items for value in spelt_out(item)]
        case Levels(values):
            return list(values)
        case _OfArray():
            return _spelt_out_function(array, spelt_out(array.array))
        case LevelOfFirstTrue(tests, levels, from_last):
            direction = -1 if from_last else 1
            all_but_last = spelt_out(tests)[::direction][: levels.width - 1]
            return [first_of(all_but_last, levels.values[::direction])]
        case LevelOfLeast(costs, levels):
            return [first_of(_are_least(spelt_out(costs)), levels.values)]
        case np.ndarray():
            return list(np.atleast_1d(array).tolist())
    return [array]


def _spelt_out_function(function: _OfArray, values: list[Any]) -> list[Any]:
    indices = range(len(values))
    match function:
        case Slice(_, start, stop):
            return values[start:stop]
        case Sorted():
            return [NthSmallest(tuple(values), rank) for rank in indices]
        case RunningTotals(_, from_last):
            runs = (values[index:] if from_last else values[: index + 1] for index in indices)
            return [joined("+", run) for run in runs]
    assert isinstance(function, MatrixProduct)
    return [_weighted_sum(values, weights) for weights in function.matrix.T.tolist()]


def _weighted_sum(values: list[Any], weights: list[float]) -> Any:
    products = [
        value if weight == 1 else value * weight
        for value, weight in zip(values, weights, strict=True)
        if weight
    ]
    return joined("+", products or [values[0] * 0.0])


def _are_least(costs: list[Any]) -> list[Any]:
    """For each cost but the last, the test that no later one is less."""
    return [
        joined("and", [cost <= later for later in costs[index + 1 :]])
        for index, cost in enumerate(costs[:-1])
    ]


def _width_of(operand: Any) -> int:
    return operand.width if isinstance(operand, Expression) else int(np.size(operand))
