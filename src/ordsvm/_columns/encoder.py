"""From parsed columns to a matrix of features."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np

from ordsvm._columns.cores import LONG_TABLE_ROWS, map_on_cores
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import Entries, Transform
from ordsvm._columns.values import Categories, Numbers, Parsed, Values, Vectors
from ordsvm._records import Floats

_DENSE_FEATURES_PER_COLUMN = 8
_ALWAYS_DENSE_WIDTH = 64
_BLOCK_ROWS = 16_384
_MOST_NAMES_IN_BLOCKS = 500


def summarise(
    columns: Sequence[Column], parsed: Parsed, weights: Floats, scaling: str
) -> dict[str, Any]:
    """Each column's summary. Those of a table's partitions can be added."""

    def summary(column: Column) -> tuple[str, Any]:
        return column.name, column.role.summarise(parsed[column.name], weights, scaling)

    return dict(map_on_cores(summary, columns, len(weights)))


@dataclass(frozen=True, eq=False)
class Encoder:
    """Transforms whose features lie side by side. Those of one column stand together."""

    transforms: tuple[Transform, ...]

    @classmethod
    def of(cls, columns: Iterable[Column], summaries: Mapping[str, Any], scaling: str) -> Self:
        by_column = (
            column.role.transforms(column, summaries[column.name], scaling) for column in columns
        )
        return cls(tuple(transform for transforms in by_column for transform in transforms))

    @cached_property
    def by_column(self) -> dict[str, list[Transform]]:
        result: dict[str, list[Transform]] = {}
        for transform in self.transforms:
            result.setdefault(transform.column, []).append(transform)
        return result

    @cached_property
    def widths(self) -> dict[str, int]:
        """Each column's number of features."""
        return {
            name: sum(transform.width for transform in transforms)
            for name, transforms in self.by_column.items()
        }

    @cached_property
    def spans(self) -> list[tuple[Transform, slice]]:
        """Each transform, and where its features lie."""
        edges = [0, *accumulate(transform.width for transform in self.transforms)]
        return list(zip(self.transforms, map(slice, edges, edges[1:]), strict=True))

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    def describe(self, columns: Iterable[Column]) -> tuple[Column, ...]:
        """Those of the columns that have features, as a model remembers them."""
        used = self.by_column
        return tuple(
            column.encoded_by(used[column.name]) for column in columns if column.name in used
        )

    def feature_weights(self, by_column: Mapping[str, float]) -> Floats:
        """Give each feature the weight of its column, or 1 if the column has none."""
        return np.repeat(
            [by_column.get(name, 1.0) for name in self.widths], [*self.widths.values()]
        )

    def entries(self, parsed: Parsed) -> Iterator[Entries]:
        """For each transform, the features that it sets, numbered across all transforms."""
        for transform, span in self.spans:
            rows, features, values = transform.entries(parsed[transform.column])
            yield Entries(rows, span.start + features, values)

    def matrix(self, parsed: Parsed) -> Any:
        """The features, shape (rows, width): sparse if words or categories make them wide."""
        shape = len(parsed[self.transforms[0].column]), self.width
        n_filled = sum(
            max(transform.n_filled for transform in transforms)
            for transforms in self.by_column.values()
        )
        if self.width <= max(_ALWAYS_DENSE_WIDTH, _DENSE_FEATURES_PER_COLUMN * n_filled):
            return self._dense_matrix(parsed, shape)

        from scipy.sparse import csr_array  # slow to import, and linear scoring does without

        rows, features, values = map(np.concatenate, zip(*self.entries(parsed), strict=True))
        sparse = csr_array((values, (rows, features)), shape)
        sparse.eliminate_zeros()
        return sparse

    def _dense_matrix(self, parsed: Parsed, shape: tuple[int, int]) -> Floats:
        """A long table is filled a block of rows at a time, on all cores.

        Filling one feature of all the rows would fetch the whole matrix from memory each time.
        """
        dense, in_blocks = np.zeros(shape), []
        is_long = len(dense) >= LONG_TABLE_ROWS
        for transform, span in self.spans:
            if is_long and _is_cheap_to_slice(parsed[transform.column]):
                in_blocks.append((transform, span))
            else:
                transform.fill(parsed[transform.column], dense[:, span])

        def fill_block(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            for transform, span in in_blocks:
                transform.fill(parsed[transform.column][rows], dense[rows, span])

        if in_blocks:
            map_on_cores(fill_block, range(0, len(dense), _BLOCK_ROWS), len(dense))
        return dense


def _is_cheap_to_slice(values: Values) -> bool:
    """Each slice of categories or terms has all of the column's names to look up again."""
    if isinstance(values, Categories):
        return len(values.names) <= _MOST_NAMES_IN_BLOCKS
    return isinstance(values, Numbers | Vectors)


def weighted(X: Any, feature_weights: Floats) -> Any:
    """A dense or CSR array with each feature times its weight."""
    if isinstance(X, np.ndarray):
        return X * feature_weights
    return type(X)((X.data * feature_weights[X.indices], X.indices, X.indptr), X.shape)
