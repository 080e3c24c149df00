"""The learned kernel: a sum of three parts, each with its own weight for each feature.

    K(x, x′) = a₀ exp(−Σ_j w₀ⱼ |Δu_j|) + a₁ exp(−Σ_j w₁ⱼ Δz_j²) + Σ_j w₂ⱼ (reach − |Δu_j|)

u is a number's rank and z its value, both standardised. Two categories are 0 or 1 apart, and ½ from
an unknown one. The last part is Brownian motion in each rank, so it gives a sum of curves.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ordsvm import _native
from ordsvm._records import Floats, Indices

LAPLACIAN, RBF, ADDITIVE = range(3)
REACH = 2.0  # over half the range of the ranks, which makes the additive part positive definite
_LEAST_NOISE = 0.01  # as a share of the target's variance


class Points(NamedTuple):
    """Rows as the kernel reads them. Both arrays have shape (rows, features).

    The first `n_numbers` features are numbers, and the rest are categories. A category's rank is
    its code, and its value is ½, or 0 if it is unknown.
    """

    ranks: Floats
    values: Floats
    n_numbers: int

    def take(self, rows: Indices | slice) -> "Points":
        return Points(self.ranks[rows], self.values[rows], self.n_numbers)

    def in_float32(self) -> "Points":
        ranks, values = np.asarray(self.ranks, np.float32), np.asarray(self.values, np.float32)
        return Points(ranks, values, self.n_numbers)  # type: ignore[arg-type]


class Mixture(NamedTuple):
    """`weights` has shape (3, features). A row of weight 1 has an error of variance `noise`."""

    weights: Floats
    amplitudes: Floats
    noise: float

    def scaled(self, log_weights: Floats, log_others: Floats) -> "Mixture":
        """With the weights, and the amplitudes and noise, multiplied by the exponentials."""
        weights, others = self.weights * np.exp(log_weights), np.exp(log_others)
        return Mixture(weights, self.amplitudes * others[:2], _LEAST_NOISE + self.noise * others[2])

    @property
    def diagonal(self) -> float:
        """K(x, x), which is the same for every row."""
        return float(self.amplitudes.sum() + REACH * self.weights[ADDITIVE].sum())

    @property
    def sizes(self) -> Floats:
        """The two amplitudes, and the constant of the additive part."""
        return np.append(self.amplitudes, REACH * self.weights[ADDITIVE].sum())

    def between(self, rows: Points, columns: Points, dtype: Any) -> NDArray[Any]:
        """The kernel's values, of shape (rows, columns)."""
        width = len(columns.ranks)
        both = Points(
            np.concatenate([columns.ranks, rows.ranks], dtype=dtype),
            np.concatenate([columns.values, rows.values], dtype=dtype),
            rows.n_numbers,
        )
        after_columns = range(width, len(both.ranks))
        return block_of(self.on(both, dtype), after_columns, width, dtype)

    def on(self, points: Points, dtype: Any) -> Any:
        """The native matrix among these points, which computes its blocks on request."""
        kind = _native.Mixture32 if dtype is np.float32 else _native.Mixture64
        arrays = points.ranks, points.values, self.weights, self.sizes
        ranks, values, weights, sizes = (np.ascontiguousarray(array, dtype) for array in arrays)
        return kind(ranks, values, points.n_numbers, weights, sizes)


def block_of(matrix: Any, rows: range, width: int, dtype: Any, n_threads: int = 1) -> NDArray[Any]:
    """Some rows of a native matrix, up to the column `width`."""
    block = np.empty((len(rows), width), dtype)
    matrix.fill(rows.start, block, n_threads)
    return block
