"""The forms in which a linear solver reads its rows, and the choice among them.

Rows are read as they lie, or from a packed copy that keeps dense and sparse columns apart. A wide
sparse matrix has its rare columns merged, and a kernel model reads kernel values at landmarks.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ordsvm import _native
from ordsvm._native.kernel_rows import KernelSpace, aligned_empty
from ordsvm._native.kernels import Kernel, call_kernel
from ordsvm._records import Floats, Indices
from ordsvm._solvers.problem import Matrix, Problem

LARGEST_FACTOR = 3000  # One core factorises a matrix of this order in a fraction of a second.
ALWAYS_FACTORED = 512  # A factor of this order is cheap, however few the rows are.

_LARGEST_COPY = 32e6  # A packed copy may take so many bytes.
_MOST_SPARSE_SHARE = 0.2  # An entry of a sparse column costs about five of a dense one.

_STRIP_ENTRIES = 2**16


def can_factorise(n_rows: int, n_columns: int) -> bool:
    return n_columns <= min(LARGEST_FACTOR, max(ALWAYS_FACTORED, 2 * n_rows))


class EntryCounts(NamedTuple):
    """The numbers of dense and of sparse entries in a typical row."""

    dense: float
    sparse: float


class Timings(NamedTuple):
    """What the steps of Newton's method take, in rough nanoseconds. Only ratios decide anything.

    Passes read the rows as they are `stored`, and Hessians as they are `packed`.
    """

    n_rows: int
    n_columns: int
    n_boundaries: int
    stored: EntryCounts
    packed: EntryCounts

    def of_pass(self) -> float:
        dense, sparse = self.stored
        return 15_000 + self.n_rows * (0.2 * dense + 1.5 * sparse + 0.6 * self.n_boundaries)

    def of_hessian(self, n_curved: float) -> float:
        """Estimate the time to form a Hessian from `n_curved` rows, and to factorise it."""
        dense, sparse = self.packed
        height = dense + self.n_boundaries + 8
        order = self.n_columns + self.n_boundaries
        by_row = height * (0.7 + 0.02 * dense + 0.1 * sparse) + 0.4 * sparse**2
        return 30_000 + n_curved * by_row + order * order * (2 + order / 120)

    def hessian_passes(self, n_curved: float) -> float:
        """Express that time as a number of passes over the rows."""
        return self.of_hessian(n_curved) / self.of_pass()

    def favours_iteration(self) -> bool:
        """Return whether methods that need only passes should beat those with a Hessian."""
        return self.of_hessian(self.n_rows) > 30 * (self.of_pass() + 15_000)


class Layout(NamedTuple):
    """How to pack the rows, once they are less their `centre`.

    `dense` lists the columns that are stored whole, and `sparse_per_row` estimates a row's other
    entries. Unless a packed copy `is_kept`, a block is packed only while it adds to a Hessian.
    """

    centre: Floats
    dense: Indices
    sparse_per_row: float
    is_kept: bool


def layout_of(X: Matrix, problem: Problem) -> Layout | None:
    """Plan the packing. Return None unless the rows are in memory and a factor would fit."""
    n, d = X.shape
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)) or not can_factorise(n, d):
        return None
    if isinstance(X, np.ndarray):
        centre, dense, sparse_per_row = _native.dense_layout(X, problem.costs, _MOST_SPARSE_SHARE)
        centre = _native.robust_centre(centre, X[:: 1 + n // 24].astype(np.float64))
    else:
        shares = np.bincount(X.indices, minlength=d) / n
        is_dense = shares > _MOST_SPARSE_SHARE
        centre = np.where(is_dense, problem.costs @ X / problem.costs.sum(), 0.0)
        dense = np.flatnonzero(is_dense)
        sparse_per_row = float(shares[~is_dense].sum())
        sample = X[:: 1 + n // 24][:, dense].toarray()
        centre[dense] = _native.robust_centre(centre[dense], sample)
    entries = EntryCounts(len(dense), sparse_per_row)
    is_small = n * (8 * entries.dense + 16 * entries.sparse) <= _LARGEST_COPY
    timings = Timings(n, d, problem.n_boundaries, entries, entries)
    # With signs, conjugate gradients would have to run again for each constraint.
    prefers_factors = problem.has_signs or not timings.favours_iteration()
    return Layout(centre, dense, sparse_per_row, is_kept=is_small and prefers_factors)


def rows_of(
    X: Matrix,
    centre: Floats,
    start: int,
    stop: int,
    layout: Layout | None = None,
    n_threads: int = 1,
) -> _native.Rows:
    """Wrap a run of rows of a C-ordered or CSR matrix for the native loops.

    They are centred, unless they are sparse and are not packed.
    """
    if isinstance(X, np.ndarray):
        view = _native.Rows(X[start:stop], centre)
    else:
        starts = X.indptr[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        view = _native.Rows(X.data[entries], X.indices[entries], starts - starts[0], X.shape[1])
    return (
        _native.Rows(view, centre, layout.dense, n_threads) if layout and layout.is_kept else view
    )


def centre_of(X: Matrix, costs: Floats) -> Floats:
    """Return a point amid dense rows, or the origin for sparse ones.

    Any centre gives the same optimum, but one near the rows keeps the sums' digits.
    """
    if sparse.issparse(X):
        return np.zeros(X.shape[1])
    counted = np.arange(len(costs)) if costs.all() else np.flatnonzero(costs)
    sampled = counted[:: 1 + len(counted) // 2048]
    # Measured from one of the rows, a constant column centres to exactly zero.
    first = X[sampled[0]].astype(np.float64)
    means = first + np.einsum("i,ij->j", costs[sampled] / costs[sampled].sum(), X[sampled] - first)
    return _native.robust_centre(means, X[sampled[:: 1 + len(sampled) // 24]])


def far_columns_centred(X: Matrix, costs: Floats) -> tuple[Matrix, Floats]:
    """Centre the sparse columns that are mostly filled and lie far from zero.

    Return the new matrix and the centre, which is zero for every other column.
    """
    sample = X[:: 1 + X.shape[0] // 256]
    n_sampled, n_columns = sample.shape
    counts = np.bincount(sample.indices, minlength=n_columns)
    sums = np.bincount(sample.indices, sample.data, n_columns)
    squares = np.bincount(sample.indices, sample.data**2, n_columns)
    far = np.flatnonzero((counts > n_sampled / 2) & (sums * sums > 0.9 * n_sampled * squares))
    centre = np.zeros(n_columns)
    # Centring copies the matrix. The commonest words of a text are steady too, but they are so
    # small a part of each row that they do no harm.
    if squares[far].sum() > squares.sum() / 4:
        centre[far] = costs @ X[:, far] / costs.sum()
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    return X, centre


def aligned(value: Any) -> Any:
    """Copy whatever is not aligned in an array, a CSR matrix, or lists and tuples of them.

    The native loops need aligned arrays, and one from a message or a file may start at any byte.
    """
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if type(value) in (list, tuple):
        return type(value)(map(aligned, value))
    if sparse.issparse(value):
        parts = value.data, value.indices, value.indptr
        return value if all(part.flags.aligned for part in parts) else value.copy()
    return value


class MergedColumns:
    """A narrower sparse matrix, in which the product of any two rows is unchanged.

    Most columns of text features occur in one row only. All such columns of a row act as a single
    one, so they are merged, and unused columns are dropped. The weights then stay in cache. `X` has
    the columns that rows share, and then one for each row that has any to itself.
    """

    def __init__(self, X: Matrix) -> None:
        n = X.shape[0]
        rows = rows_of(X, np.empty(0), 0, n)
        values, columns, starts, self._new_columns, self._shares, width = _native.merged_columns(
            rows
        )
        index_type = X.indices.dtype
        parts = (values, columns.astype(index_type, copy=False), starts.astype(index_type))
        self.X = sparse.csr_array(parts, shape=(n, max(width, 1)))

    def restore(self, coef: Floats) -> Floats:
        """Return weights for the original columns, with the same scores and the same length."""
        return coef[self._new_columns] * self._shares


class Landmarks:
    """Nyström's approximation (Williams and Seeger 2001), which makes a kernel model linear.

    With K the kernel among the landmarks, the features are k(x, landmarks) × K^(−½). Calling this
    object on rows gives the first factor, in `width` columns of which the last may be padding. The
    second factor, the *basis*, is applied to sums over the rows and never to the rows themselves.
    """

    def __init__(self, kernel: Kernel | Callable[[Any, Any], Any], rows: Matrix) -> None:
        self._kernel, self.rows, self.width = kernel, rows, rows.shape[0]
        self._function = None if isinstance(kernel, Kernel) else kernel
        self._scratch = threading.local()
        if isinstance(kernel, Kernel):
            self._space = KernelSpace(kernel, rows)
            prepared = self._space.rows(rows)
            if prepared.loses_digits:
                self._function = kernel.from_differences
            else:
                self._targets = prepared.targets(np.arange(self.width))
                self.width = self._targets.n_padded

    def __reduce__(self) -> Any:
        return Landmarks, (self._kernel, self.rows)

    def __call__(self, X: Matrix, n_threads: int = 1) -> Floats:
        if self._function:
            return call_kernel(self._function, X, self.rows)
        return self._filled(aligned_empty((X.shape[0], self.width), np.float64), X, n_threads)

    def transient_rows(self, X: Matrix, n_threads: int) -> _native.Rows:
        """Return the kernel values, in memory that this thread's next call writes over.

        Fresh pages for every block would take longer than computing the values.
        """
        n, centre = X.shape[0], np.zeros(self.width)
        if self._function:
            return _native.Rows(self(X), centre)
        if len(getattr(self._scratch, "values", ())) < n:
            self._scratch.values = None  # Free the old array before the new one is made.
            self._scratch.values = aligned_empty((n, self.width), np.float64)
        return _native.Rows(self._filled(self._scratch.values[:n], X, n_threads), centre)

    def _filled(self, values: Floats, X: Matrix, n_threads: int) -> Floats:
        """Tiles write a few columns at a time, so they get strips of rows that stay in cache."""
        rows, indices = self._space.rows(X), np.arange(len(values))
        step = len(values) if rows.is_sparse else n_threads * (1 + _STRIP_ENTRIES // self.width)
        for start in range(0, len(values), step):
            strip = slice(start, start + step)
            rows.fill(indices[strip], self._targets, values[strip], n_threads)
        return values

    def basis(self) -> Floats:
        """Return K^(−½), shape (width, rank), without the directions that rounding would swamp."""
        count = self.rows.shape[0]
        gram = self(self.rows)[:, :count]
        if not np.isfinite(gram).all():
            raise FloatingPointError("a kernel value is not finite")
        values, vectors = np.linalg.eigh(gram)
        kept = values > 1e-8 * np.abs(values).max()
        result = np.zeros((self.width, max(1, kept.sum())))
        result[:count, : kept.sum()] = vectors[:, kept] / np.sqrt(values[kept])
        return result


def landmark_places(n_rows: int, count: int, seed: Any) -> Any:
    """Draw distinct row numbers at random, and return them in rising order."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(count, n_rows), replace=False))
