"""The terms that join a few columns.

`Grid`, `Daily` and `FormulaTerm` each hold a table with an axis for each column: dense and
interpolated, sparse, or over crossed features. `Product` holds such a table as two thin factors.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ordsvm import _native
from ordsvm._columns import blocks as crossing
from ordsvm._columns.transforms import AnyTransform, Missing, OneHot, Transform, require_knots
from ordsvm._columns.values import Parsed
from ordsvm._io.text import listed, quoted
from ordsvm._model.terms.term import JointTerm
from ordsvm._records import Finite, Floats, Indices, Positive, Record, require

_ROWS_AT_ONCE = 100_000  # this bounds the memory for a product's vectors


class Axis(Record, frozen=True, omit_defaults=True):
    """An axis of a grid. It gives each row a position among the nodes, which may lie between two.

    With no `knots`, each category is a node. Otherwise each knot is a node, and `steps` − 1 more
    lie evenly between it and the next. The last node is for a missing number or an unknown
    category. With a `period`, a number stands for its remainder. `shares` are the nodes' shares
    of the training rows.
    """

    transform: OneHot | Missing
    shares: Floats
    knots: Floats | None = None
    steps: Annotated[int, Meta(ge=1)] = 1
    period: Positive | None = None

    def __post_init__(self) -> None:
        if self.knots is not None:
            require_knots(self.column, self.knots, self.knots)
        is_sound = (
            isinstance(self.transform, OneHot) == (self.knots is None)
            and len(self.shares) == self.size
            and self.shares.min() >= 0
            and math.isclose(self.shares.sum(), 1)
        )
        require(is_sound, f"the nodes of column {self.column!r} do not each have a share")

    @property
    def column(self) -> str:
        return self.transform.column

    @property
    def size(self) -> int:
        """The number of nodes."""
        if self.knots is None:
            return self.transform.width + 1
        return (len(self.knots) - 1) * self.steps + 2

    @property
    def knot_places(self) -> Floats:
        """The positions of the knots among the nodes."""
        return np.arange(0.0, self.size - 1, self.steps)

    def places(self, parsed: Parsed) -> Floats:
        """The rows' positions, from 0 to `size` − 1. A number past the knots is at the nearest."""
        values: Any = parsed[self.column]
        if isinstance(self.transform, OneHot):
            return (self.transform.codes(values) % self.size).astype(np.float64)
        assert self.knots is not None
        x = remainder(values.values, self.period)
        [places] = _native.curve_heights(x, self.knots, self.knot_places[None])
        return np.where(np.isnan(x), self.size - 1, places)


def remainder(x: Any, period: float | None, floor: Any = np.floor) -> Any:
    """x modulo the period, in the arithmetic that every export has."""
    return x if period is None else x - floor(x / period) * period


class Grid(JointTerm, frozen=True, tag="grid"):
    """A table of values for a pair of columns, or for the fine detail or the cycle of one.

    `values` has one for each node, row by row, and is interpolated along each axis. `mean` is the
    term's mean when its columns are drawn independently from the training rows.
    """

    linear_fields = "values", "mean"

    axes: Annotated[tuple[Axis, ...], Meta(min_length=1, max_length=2)]
    values: Floats
    mean: Finite = 0.0

    def __post_init__(self) -> None:
        fault = f"the grid of {listed(self.columns)} does not have a value for each node"
        require(len(self.values) == math.prod(axis.size for axis in self.axes), fault)

    @property
    def transforms(self) -> Sequence[Transform]:
        return [axis.transform for axis in self.axes]

    @property
    def description(self) -> str:
        return f"a grid of values for {listed(self.columns)}"

    @property
    def table(self) -> Floats:
        return self.values.reshape([axis.size for axis in self.axes])

    def scores(self, parsed: Parsed) -> Floats:
        return _interpolated(self.table, [axis.places(parsed) for axis in self.axes])

    @property
    def baseline(self) -> float:
        return self.mean

    def expected_scores(self, parsed: Parsed) -> Mapping[tuple[int, ...], Any]:
        if len(self.columns) == 1:
            return {(): self.mean, (0,): self.scores(parsed)}
        first, second = self.axes
        positions = [first.places(parsed), second.places(parsed)]
        return {
            (): self.mean,
            (0,): _interpolated(self.table @ second.shares, positions[:1]),
            (1,): _interpolated(first.shares @ self.table, positions[1:]),
            (0, 1): _interpolated(self.table, positions),
        }

    def by_column(self) -> dict[str, "Grid"]:
        """Grids that add up to this one. Each, less its mean, is a column's Shapley value.

        An export needs them in this form, to look a row's reasons up.
        """
        if len(self.columns) == 1:
            return {self.columns[0]: self}
        first, second = self.axes
        lead = np.subtract.outer(self.table @ second.shares, first.shares @ self.table).ravel()
        return {
            first.column: Grid(self.axes, (self.values + lead) / 2, self.mean / 2),
            second.column: Grid(self.axes, (self.values - lead) / 2, self.mean / 2),
        }


def _interpolated(table: Floats, positions: Sequence[Floats], earlier_node: Any = 0) -> Floats:
    """Interpolate along the table's last axes, of which there is one for each of `positions`.

    `earlier_node` is the flat index of each row's node on the axes before those.
    """
    if not positions:
        return np.asarray(table.ravel()[earlier_node])
    size, nodes = table.shape[-len(positions)], positions[0].astype(np.intp)
    low = _interpolated(table, positions[1:], earlier_node * size + nodes)
    fractions = positions[0] - nodes
    if not fractions.any():
        return low
    next_nodes = np.minimum(nodes + 1, size - 1)
    high = _interpolated(table, positions[1:], earlier_node * size + next_nodes)
    return np.asarray(low + fractions * (high - low))


class Daily(JointTerm, frozen=True, tag="daily"):
    """A value for each id on each day, such as a rater's mood in one sitting.

    A row's day is floor(x / `period`), where x is its value in `column`. Only some pairs of a day
    and a key are listed, and any other scores 0. `pairs` holds their codes in rising order, each
    the day's index in `days` × the number of keys + the key's index. `shares` are the pairs' shares
    of the training rows.
    """

    linear_fields = ("values",)

    keys: OneHot
    column: str
    period: Positive
    days: Floats
    pairs: Floats
    values: Floats
    shares: Floats

    def __post_init__(self) -> None:
        pairs, n_possible = self.pairs, len(self.days) * self.keys.width
        is_sound = 0 < len(pairs) == len(self.values) == len(self.shares) and not (pairs % 1).any()
        is_rising = (np.diff(self.days) > 0).all() and (np.diff(pairs) > 0).all()
        require(
            is_sound and is_rising and 0 <= pairs[0] <= pairs[-1] < n_possible,
            f"the days of column {self.keys.column!r} do not rise, each with a value",
        )

    @property
    def transforms(self) -> Sequence[Transform]:
        return [self.keys, Missing(self.column)]

    @property
    def description(self) -> str:
        return f"a value for each {quoted(self.keys.column)} on each day of {quoted(self.column)}"

    @property
    def days_and_keys(self) -> tuple[Floats, Indices]:
        """Each listed pair's day, and the index of its key."""
        days, keys = np.divmod(self.pairs.astype(np.intp), self.keys.width)
        return self.days[days], keys

    def scores(self, parsed: Parsed) -> Floats:
        return self._values_at(*self._indices(parsed))

    @property
    def baseline(self) -> float:
        return self._means()[0]

    def expected_scores(self, parsed: Parsed) -> Mapping[tuple[int, ...], Any]:
        days, keys = self._indices(parsed)
        mean, means_by_key, means_by_day = self._means()
        return {
            (): mean,
            (0,): means_by_key[keys],
            (1,): means_by_day[days],
            (0, 1): self._values_at(days, keys),
        }

    def _indices(self, parsed: Parsed) -> tuple[Indices, Indices]:
        """The index of each row's day and of its key, or −1 if that is unknown."""
        times: Any = parsed[self.column]
        ids: Any = parsed[self.keys.column]
        return indices_in(self.days, np.floor(times.values / self.period)), self.keys.codes(ids)

    def _values_at(self, days: Indices, keys: Indices) -> Floats:
        pairs = np.where((days < 0) | (keys < 0), -1, days * self.keys.width + keys)
        return np.append(self.values, 0.0)[indices_in(self.pairs, pairs)]

    def _means(self) -> tuple[float, Floats, Floats]:
        """The overall mean, each key's mean over the days, and each day's over the keys.

        The arrays end with a zero, for an unknown key or day.
        """
        days, keys = np.divmod(self.pairs.astype(np.intp), self.keys.width)
        n_keys, n_days = self.keys.width + 1, len(self.days) + 1
        key_shares = np.bincount(keys, self.shares, n_keys)
        day_shares = np.bincount(days, self.shares)
        by_key: Any = np.bincount(keys, self.values * day_shares[days], n_keys)
        by_day: Any = np.bincount(days, self.values * key_shares[keys], n_days)
        return float(by_key @ key_shares), by_key, by_day


def indices_in(rising: Floats, values: Any) -> Indices:
    """The index of each value in a rising array, or −1 if it is not there."""
    indices = np.searchsorted(rising, values).clip(max=len(rising) - 1)
    return np.where(rising[indices] == values, indices, -1)


def by_column(factors: Sequence[crossing.Factor]) -> list[list[crossing.Factor]]:
    """The runs of factors that read the same column."""
    return [list(run) for _, run in groupby(factors, lambda factor: factor.column)]


class FormulaTerm(JointTerm, frozen=True, tag="formula"):
    """A term of a formula: `constant`, plus `coef` times the products of its factors' features.

    The factors of one column stand together. For each column, `means` has the training means of
    the products of that column's factors.
    """

    linear_fields = "coef", "constant"

    factors: Annotated[
        tuple[crossing.Factor, ...], Meta(min_length=1, max_length=crossing.MOST_FACTORS)
    ]
    means: tuple[Floats, ...]
    coef: Floats
    constant: Finite = 0.0

    def __post_init__(self) -> None:
        widths = [math.prod(factor.width for factor in run) for run in by_column(self.factors)]
        is_sound = list(map(len, self.means)) == widths and len(widths) == len(self.columns)
        fault = f"the features of {listed(self.columns)} do not each have a weight and a mean"
        require(is_sound and len(self.coef) == math.prod(widths), fault)

    @property
    def transforms(self) -> Sequence[Transform]:
        return self.factors

    def scores(self, parsed: Parsed) -> Floats:
        return next(self.scores_of_each([self], parsed))

    def scores_of_each(self, terms: Sequence["FormulaTerm"], parsed: Parsed) -> Iterator[Floats]:
        features, values = crossing.crossed(self.factors, parsed)
        return ((term.coef[features] * values).sum(axis=1) + term.constant for term in terms)

    @property
    def baseline(self) -> float:
        return float(self._averaged_coef(())[0]) + self.constant

    def expected_scores(self, parsed: Parsed) -> Mapping[tuple[int, ...], Any]:
        runs = by_column(self.factors)
        expected: dict[tuple[int, ...], Any] = {(): self.baseline}
        for n_known in range(1, len(runs) + 1):
            for known in combinations(range(len(runs)), n_known):
                factors = [factor for index in known for factor in runs[index]]
                features, values = crossing.crossed(factors, parsed)
                products = self._averaged_coef(known)[features] * values
                expected[known] = products.sum(axis=1) + self.constant
        return expected

    def _averaged_coef(self, known: Sequence[int]) -> Floats:
        """The coefficients of the `known` columns, once the others are at their means."""
        table = self.coef.reshape(list(map(len, self.means)))
        for axis in reversed(range(len(self.means))):
            if axis not in known:
                table = np.tensordot(table, self.means[axis], (axis, 0))
        return table.ravel()

    def products(self) -> Iterator[list[tuple[crossing.Factor, Floats]]]:
        """For the exports, some products that add up to the term less its constant.

        A product has a multiplicand for each factor: its features times some coefficients. The
        widest factor takes the term's coefficients, and each of the others selects one feature.
        """
        widths = [factor.width for factor in self.factors]
        widest = int(np.argmax(widths))
        others = [factor for index, factor in enumerate(self.factors) if index != widest]
        table = np.moveaxis(self.coef.reshape(widths), widest, -1)
        for features in np.ndindex(table.shape[:-1]):
            is_first = not any(features)  # it is kept even if zero, so that the sum is not empty
            if is_first or table[features].any():
                selectors = [
                    (factor, np.eye(factor.width)[feature])
                    for factor, feature in zip(others, features, strict=True)
                ]
                yield [*selectors, (self.factors[widest], table[features])]


class Factor(Record, frozen=True, omit_defaults=True):
    """One side of a `Product`, which gives each row a vector.

    The vector is the transform's features or, if there is a `table`, the table's row for the
    category. An unknown category has zeros. `mean` is the mean vector over the training rows.
    """

    transform: AnyTransform
    mean: Floats
    table: Floats | None = None  # a matrix, stored row by row

    def __post_init__(self) -> None:
        width, rank = self.transform.width, len(self.mean)
        if self.table is None:
            is_sound = width == rank
        else:
            is_sound = isinstance(self.transform, OneHot) and len(self.table) == width * rank > 0
        require(is_sound, f"the vectors of column {self.transform.column!r} lack their shape")

    def vectors(self, values: Any) -> Floats:
        if self.table is None:
            features = np.zeros((len(values), len(self.mean)))
            self.transform.fill(values, features)
            return features
        assert isinstance(self.transform, OneHot)
        codes = self.transform.codes(values)
        vectors = self.table.reshape(-1, len(self.mean))[codes]
        vectors[codes < 0] = 0
        return vectors


class Product(JointTerm, frozen=True, tag="product"):
    """The dot product of two columns' vectors, such as the latent factors of a user and a film."""

    left: Factor
    right: Factor

    def __post_init__(self) -> None:
        left, right = self.transforms
        is_sound = len(self.left.mean) == len(self.right.mean) and left.column != right.column
        require(is_sound, f"the factors of column {left.column!r} do not match")

    @property
    def transforms(self) -> Sequence[Transform]:
        return [self.left.transform, self.right.transform]

    @property
    def description(self) -> str:
        return f"a product of vectors for {listed(self.columns)}"

    def scaled(self, factor: float) -> "Product":
        """The factor goes into a table of vectors, which at least one side has."""
        side = "right" if self.left.table is None else "left"
        old = getattr(self, side)
        new = replace(old, mean=factor * old.mean, table=factor * old.table)
        return replace(self, **{side: new})

    def scores(self, parsed: Parsed) -> Floats:
        n_rows = len(parsed[self.left.transform.column])
        batches = []
        for start in range(0, max(n_rows, 1), _ROWS_AT_ONCE):
            left, right = self._vectors(parsed, slice(start, start + _ROWS_AT_ONCE))
            batches.append(np.einsum("ij,ij->i", left, right))
        return np.concatenate(batches)

    @property
    def baseline(self) -> float:
        return float(self.left.mean @ self.right.mean)

    def expected_scores(self, parsed: Parsed) -> Mapping[tuple[int, ...], Any]:
        left, right = self._vectors(parsed, slice(None))
        return {
            (): self.baseline,
            (0,): np.einsum("ij,j->i", left, self.right.mean),
            (1,): np.einsum("ij,j->i", right, self.left.mean),
            (0, 1): np.einsum("ij,ij->i", left, right),
        }

    def _vectors(self, parsed: Parsed, rows: slice) -> list[Floats]:
        sides = self.left, self.right
        return [side.vectors(parsed[side.transform.column][rows]) for side in sides]
