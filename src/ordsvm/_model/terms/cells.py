"""A sparse table over exact values of some columns, such as the intercept of each school:class."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from ordsvm._columns.blocks import MOST_FACTORS
from ordsvm._columns.transforms import Missing, OneHot, Transform, require_knots
from ordsvm._columns.values import Parsed
from ordsvm._io.text import listed
from ordsvm._model.terms.joint import indices_in
from ordsvm._model.terms.term import JointTerm
from ordsvm._records import Floats, Indices, Record, require

MOST_CELLS = 2**53  # listed or not; files and exports hold a cell's code in a double


class CellAxis(Record, frozen=True, omit_defaults=True):
    """The known values of a column: the transform's categories, or else these rising `numbers`."""

    transform: OneHot | Missing
    numbers: Floats | None = None

    def __post_init__(self) -> None:
        is_sound = isinstance(self.transform, OneHot) == (self.numbers is None)
        require(is_sound, f"column {self.column!r} must list either categories or numbers")
        if self.numbers is not None:
            require_knots(self.column, self.numbers, self.numbers)

    @property
    def column(self) -> str:
        return self.transform.column

    @property
    def size(self) -> int:
        """The number of positions. The first is for any value that is unknown or missing."""
        return 1 + (self.transform.width if self.numbers is None else len(self.numbers))

    def positions(self, parsed: Parsed) -> Indices:
        values: Any = parsed[self.column]
        if isinstance(self.transform, OneHot):
            return 1 + self.transform.codes(values)
        assert self.numbers is not None
        return 1 + indices_in(self.numbers, values.values)


class CellTable(JointTerm, frozen=True, tag="cells"):
    """A value for each listed combination of the columns' values. Any other scores 0.

    `cells` holds the combinations' codes in rising order. A code is the flat index of the positions
    on the `axes`. `shares` are the cells' shares of the training rows.
    """

    linear_fields = ("values",)

    axes: Annotated[tuple[CellAxis, ...], Meta(min_length=1, max_length=MOST_FACTORS)]
    cells: Floats
    values: Floats
    shares: Floats

    def __post_init__(self) -> None:
        cells, n_possible = self.cells, math.prod(self._shape)
        is_sound = (
            0 < len(cells) == len(self.values) == len(self.shares)
            and len(self.columns) == len(self.axes)
            and not (cells % 1).any()
            and (np.diff(cells) > 0).all()
            and 0 <= cells[0] <= cells[-1] < n_possible <= MOST_CELLS
        )
        require(is_sound, f"the cells of {listed(self.columns)} do not rise, each with a value")

    @classmethod
    def of_rows(
        cls, axes: Sequence[CellAxis], parsed: Parsed, weights: Floats
    ) -> tuple[Self, Indices]:
        """A table of zeros that lists the cells of these rows, and the index of each row's cell."""
        codes = _codes([axis.positions(parsed) for axis in axes], [axis.size for axis in axes])
        cells, indices = np.unique(codes, return_inverse=True)
        shares = np.bincount(indices, weights) / weights.sum()
        return cls(tuple(axes), cells.astype(np.float64), np.zeros(len(cells)), shares), indices

    @property
    def transforms(self) -> Sequence[Transform]:
        return [axis.transform for axis in self.axes]

    @property
    def description(self) -> str:
        return f"a value for each group of {listed(self.columns)}"

    @property
    def strides(self) -> list[int]:
        """What one position on each axis adds to a cell's code."""
        return [math.prod(self._shape[index + 1 :]) for index in range(len(self.axes))]

    @property
    def cell_positions(self) -> tuple[Indices, ...]:
        """For each axis, the position of each listed cell."""
        return np.unravel_index(self.cells.astype(np.intp), self._shape)

    def scores(self, parsed: Parsed) -> Floats:
        codes = _codes([axis.positions(parsed) for axis in self.axes], self._shape)
        return np.append(self.values, 0.0)[indices_in(self.cells, codes)]

    @property
    def baseline(self) -> float:
        return float(self._weighted_values(known=()).sum())

    def expected_scores(self, parsed: Parsed) -> Mapping[tuple[int, ...], Any]:
        of_rows, of_cells = [axis.positions(parsed) for axis in self.axes], self.cell_positions
        expected: dict[tuple[int, ...], Any] = {(): self.baseline}
        for n_known in range(1, len(self.axes) + 1):
            for known in combinations(range(len(self.axes)), n_known):
                shape = [self._shape[axis] for axis in known]
                cell_codes = _codes([of_cells[axis] for axis in known], shape)
                distinct, indices = np.unique(cell_codes, return_inverse=True)
                means = np.append(np.bincount(indices, self._weighted_values(known)), 0.0)
                row_codes = _codes([of_rows[axis] for axis in known], shape)
                expected[known] = means[indices_in(distinct, row_codes)]
        return expected

    @property
    def _shape(self) -> list[int]:
        return [axis.size for axis in self.axes]

    def _weighted_values(self, known: Sequence[int]) -> Floats:
        """Each cell's value times the chance of drawing its positions on the other axes."""
        values = self.values
        for axis, positions in enumerate(self.cell_positions):
            if axis not in known:
                values = values * np.bincount(positions, self.shares)[positions]
        return values


def _codes(positions: Sequence[Indices], shape: Sequence[int]) -> Any:
    return np.ravel_multi_index(tuple(positions), tuple(shape))
