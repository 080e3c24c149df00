"""Few rows of many columns, rewritten in as many columns as there are rows.

With a plain ridge the best weights lie in the span of the centred rows. In an orthonormal basis of
that span the rows are the Cholesky factor of their Gram matrix, and the problem is the same.
"""

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from ordsvm._records import Floats
from ordsvm._solvers.linear.storage import ALWAYS_FACTORED, can_factorise, centre_of
from ordsvm._solvers.problem import Matrix, Problem

_COLUMNS_AT_ONCE = 256  # Only so many columns are ever held in a centred copy.
# Past this ratio of two columns' sums of squares, the Gram matrix would lose the smaller's digits.
_MOST_UNEVEN = 1e6


class RowSpace:
    """`rows` has the coordinates of each row less `centre`. Rows without a cost become zero.

    Unless the result `is_accurate`, the columns' scales are too uneven, and it must not be used.
    The product of two `rows` is within `error` of the original rows' product.
    """

    def __init__(self, X: Matrix, costs: Floats, centre: Floats) -> None:
        self._X, self._is_left_out, self.centre = X, costs == 0, centre
        self._strips = [
            slice(start, start + _COLUMNS_AT_ONCE)
            for start in range(0, X.shape[1], _COLUMNS_AT_ONCE)
        ]
        gram, squares = np.zeros((len(X), len(X)), order="F"), np.empty(X.shape[1])
        for strip in self._strips:
            columns = self._centred(strip)
            squares[strip] = np.einsum("ij,ij->j", columns, columns)
            gram = blas.dsyrk(1.0, columns.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)
        if not np.isfinite(squares.sum()):
            raise FloatingPointError("a column's length is not finite")
        varying = squares[squares > 0]
        self.is_accurate = len(varying) > 0 and varying.max() <= _MOST_UNEVEN * varying.min()
        self.error = 2 * sum(X.shape) * float(np.finfo(float).eps * gram.diagonal().max())
        factor, order, rank, _ = lapack.dpstrf(gram, lower=1, overwrite_a=1)
        factor = np.tril(factor[:, :rank])
        # The pivots are rows that span all the others, and the basis is made from them.
        self._pivots, self._triangle = order[:rank] - 1, factor[:rank]
        self.rows = np.ascontiguousarray(factor[np.argsort(order)])

    def coordinates(self, coef: Floats) -> Floats:
        """Return the weights for `rows` that give the centred rows the same scores as `coef`."""
        scores = self.scores(coef)[self._pivots]
        return np.asarray(solve_triangular(self._triangle, scores, lower=True))

    def scores(self, coef: Floats) -> Floats:
        """Return the centred rows times weights for the original columns."""
        parts = [self._centred(strip) @ coef[strip] for strip in self._strips]
        return np.asarray(np.sum(parts, axis=0))

    def restore(self, coordinates: Floats) -> Floats:
        """Return weights for the original columns, with the same scores and the same length."""
        by_row = np.zeros(len(self._X))
        by_row[self._pivots] = solve_triangular(self._triangle, coordinates, lower=True, trans=1)
        return np.concatenate([by_row @ self._centred(strip) for strip in self._strips])

    def _centred(self, strip: slice) -> Floats:
        columns: Floats = self._X[:, strip] - self.centre[strip]
        columns[self._is_left_out] = 0
        return columns


def row_space_of(X: Matrix, problem: Problem, centre: Floats | None = None) -> RowSpace | None:
    """Return the row space where it lets a Hessian be factorised, and the penalty allows it."""
    n_rows, n_columns = X.shape
    if (
        not isinstance(X, np.ndarray)
        or n_rows > ALWAYS_FACTORED
        or can_factorise(n_rows, n_columns)
    ):
        return None
    if problem.has_signs or np.ndim(problem.penalty.strength) > 0:
        return None
    space = RowSpace(X, problem.costs, centre_of(X, problem.costs) if centre is None else centre)
    return space if space.is_accurate else None
