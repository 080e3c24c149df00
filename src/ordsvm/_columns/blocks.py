"""The features of a formula's terms: polynomials of a number, and products of several factors."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from ordsvm._columns.transforms import (
    AnyTransform,
    Coordinates,
    Entries,
    Missing,
    OneHot,
    SparseFeatures,
    Standardize,
    Transform,
)
from ordsvm._columns.values import Numbers, Parsed, count_rows
from ordsvm._records import Finite, Floats, Indices, Record, require

MOST_FACTORS = 8  # in one interaction
MOST_DENSE = 1000  # features in a dense matrix, as a fit by maximum likelihood needs

# An operation, and its second operand if it has one.
Step = tuple[Literal["+", "*", "^", "log", "sqrt", "exp", "abs"], Finite]


def stepped(steps: tuple[Step, ...], x: Any, call: Callable[[str, Any, float], Any]) -> Any:
    """Take x through the steps.

    `call` does those that are no sum or product, so an export can spell them in its own language.
    """
    for operation, operand in steps:
        if operation == "+":
            x = x + operand
        elif operation == "*":
            x = x * operand
        else:
            x = call(operation, x, operand)
    return x


def stepped_numbers(steps: tuple[Step, ...], x: Floats) -> Floats:
    """Take numbers through the steps. The result is NaN where x is missing or a step undefined."""
    with np.errstate(all="ignore"):
        for step in steps:
            x = stepped((step,), x, _in_numpy)
            x = np.where(np.isfinite(x), x, np.nan)
    return x


def _in_numpy(operation: str, x: Floats, operand: float) -> Any:
    return x**operand if operation == "^" else getattr(np, operation)(x)


def is_undefined(steps: Any, values: Numbers) -> Any:
    """Whether each row has a number for which the steps give none, as log does for 0."""
    return np.isnan(stepped_numbers(steps, values.values)) & ~np.isnan(values.values)


class Polynomials(Transform, frozen=True, tag="polynomials"):
    """The features of a number in a formula: a function of it, its powers, or a spline basis.

    Each feature is a piecewise polynomial in u − origin, where u is x after the `steps`. A piece
    runs from its origin to the next, and the first and last go on without end. `powers` holds the
    coefficients by piece, then power from 0, then feature. `missing` has the features of a NaN.
    """

    label: str
    steps: Annotated[tuple[Step, ...], Meta(max_length=50)]
    origins: Floats
    powers: Floats
    missing: Floats

    def __post_init__(self) -> None:
        size = len(self.origins) * self.width
        is_sound = 0 < size < len(self.powers) <= 21 * size and not len(self.powers) % size
        fault = f"the pieces of {self.label!r} do not rise, each with its polynomials"
        require(is_sound and (self.origins[1:] >= self.origins[:-1]).all(), fault)

    @property
    def width(self) -> int:
        return len(self.missing)

    @property
    def n_filled(self) -> float:
        return self.width

    @cached_property
    def table(self) -> Floats:
        """The coefficients, shape (pieces, powers, features)."""
        return self.powers.reshape(len(self.origins), -1, self.width)

    def features(self, x: Floats) -> list[Any]:
        u = stepped_numbers(self.steps, x)
        pieces = self.origins[1:].searchsorted(u, "right") if len(self.origins) > 1 else 0
        distances, features = u - self.origins[pieces], []
        for by_power, missing in zip(self.table.T, self.missing, strict=True):
            total = by_power[-1][pieces]  # Horner's rule starts from the highest power.
            for coefficients in by_power[-2::-1]:
                total = total * distances + coefficients[pieces]
            features.append(np.where(np.isnan(x), missing, total))
        return features

    def combined(self, coef: Floats) -> "Polynomials":
        """The one feature that is these times `coef`."""
        sums = (self.table @ coef).ravel(), np.array([self.missing @ coef])
        return Polynomials(self.column, self.label, self.steps, self.origins, *sums)


Factor = OneHot | Missing | Polynomials  # the transforms that can be crossed


def crossed(factors: Sequence[Any], parsed: Parsed) -> tuple[Indices, Floats]:
    """The indices and values of the products that each row may set.

    Both arrays have one line for each row. In the indices, the last factor runs fastest.
    """
    n_rows = count_rows(parsed)
    indices, products = np.zeros((n_rows, 1), np.intp), np.ones((n_rows, 1))
    for factor in factors:
        factor_indices, factor_values = _features_of_factor(factor, parsed[factor.column])
        shape = n_rows, indices.shape[1] * factor_indices.shape[1]
        indices = (indices[:, :, None] * factor.width + factor_indices[:, None]).reshape(shape)
        products = (products[:, :, None] * factor_values[:, None]).reshape(shape)
    return indices, products


def _features_of_factor(factor: Any, values: Any) -> tuple[Indices, Any]:
    """A category sets one feature in each row, and a number may set all of its features."""
    if isinstance(factor, OneHot):
        codes = factor.codes(values)[:, None]
        return np.maximum(codes, 0), codes >= 0
    numbers = values.values
    features = [np.isnan(numbers)] if isinstance(factor, Missing) else factor.features(numbers)
    return np.arange(factor.width)[None], np.column_stack(features)


class Block(Record, frozen=True):
    """Every product of the features of some transforms, as part of one of a formula's terms.

    `labels` names the term's variables. `references` has the index of each transform's reference
    category, or -1 if all its features count.
    """

    part: Literal["score", "offset", "nominal", "scale"]
    labels: tuple[str, ...]
    transforms: tuple[AnyTransform | Polynomials, ...]
    references: tuple[int, ...]

    def __post_init__(self) -> None:
        is_whole = 0 < len(self.transforms) == len(self.labels) == len(self.references)
        is_crossable = all(isinstance(transform, Factor) for transform in self.transforms)
        require(is_whole and (is_crossable or len(self.labels) == 1), "a stated term is not whole")

    @property
    def term(self) -> str:
        return ":".join(self.labels)

    @property
    def width(self) -> int:
        return math.prod(transform.width for transform in self.transforms)

    @property
    def is_transform(self) -> bool:
        """Whether its features are those that a model with no formula has."""
        return len(self.transforms) == 1 and not isinstance(self.transforms[0], Polynomials)

    def entries(self, parsed: Any) -> Entries:
        if self.is_transform:
            return self.transforms[0].entries(parsed[self.transforms[0].column])
        indices, products = crossed(self.transforms, parsed)
        return Entries(
            np.arange(len(products)).repeat(products.shape[1]), indices.ravel(), products.ravel()
        )

    def fill(self, parsed: Any, zeros: Floats) -> None:
        if self.is_transform:
            self.transforms[0].fill(parsed[self.transforms[0].column], zeros)
        else:
            np.put_along_axis(zeros, *crossed(self.transforms, parsed), axis=1)

    @property
    def units(self) -> Floats:
        """Each feature's scale and centre, shape (2, width), which restore its column's units."""
        units, first = np.array([[1.0], [0.0]]).repeat(self.width, axis=1), self.transforms[0]
        if isinstance(first, SparseFeatures):
            units[0] = first.scales
        elif isinstance(first, Standardize | Coordinates):
            units[0], units[1] = first.scale, first.center
        return units


def spans_of(blocks: Sequence[Block]) -> list[tuple[Block, slice]]:
    """Each block, and where its features lie when the blocks stand side by side."""
    edges = [0, *accumulate(block.width for block in blocks)]
    return list(zip(blocks, map(slice, edges, edges[1:]), strict=True))


def dense_features(blocks: Sequence[Block], parsed: Parsed) -> Floats:
    X = np.zeros((count_rows(parsed), sum(block.width for block in blocks)))
    for block, span in spans_of(blocks):
        block.fill(parsed, X[:, span])
    return X


def features_in_own_units(blocks: Sequence[Block], parsed: Parsed) -> Floats:
    scales, centres = np.hstack([np.empty((2, 0)), *(block.units for block in blocks)])
    return np.asarray(dense_features(blocks, parsed) * scales + centres)
